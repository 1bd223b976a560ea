"""The agent runs `dcgmi diag` and reads it. dcgmi is a script that prints synthetic answers."""

import json

import pytest

from nodeward.live.agent.node_tests import Bench, run_tests
from nodeward.live.agent.site_commands import SiteCommands
from nodeward.protocol.health import Task, TaskRequest
from nodeward.sources.nvidia.readings import GpuReading

A, B = "0000:10:00", "0000:11:00"
GPUS = [GpuReading(pci=A, model="H100"), GpuReading(pci=B, model="H100")]
LISTING = """2 GPUs found (Active).
+--------+----------------------------------+
| GPU ID | Device Information               |
+--------+----------------------------------+
| 0      | Name: NVIDIA H100                |
|        | PCI Bus ID: 00000000:11:00.0     |
|        | Device UUID: GPU-b               |
+--------+----------------------------------+
| 1      | Name: NVIDIA H100                |
|        | PCI Bus ID: 00000000:10:00.0     |
|        | Device UUID: GPU-a               |
+--------+----------------------------------+
1 CPU found.
| 0      | Name: Grace TH500                |
|        | Cores: 0-71                      |
"""


def result(gpu, status):
    """A status that is a number is a failure with that error."""
    said = {"status": status}
    if isinstance(status, int):
        said = {"status": "Fail", "warnings": [{"warning": f"Error {status}", "error_id": status}]}
    return {"entity_group": "GPU", "entity_id": gpu} | said


def report(software=("Pass", "Pass"), memory=("Pass", "Pass"), **more):
    tests = {"Deployment": ("software", software), "Hardware": ("memory", memory)}
    categories = [
        {
            "category": category,
            "tests": [{"name": name, "results": [*map(result, (0, 1), results)]}],
        }
        for category, (name, results) in tests.items()
    ]
    return json.dumps({"DCGM Diagnostic": {"test_categories": categories, **more}}, indent=1)


def version_3(status):
    results = [{"gpu_id": str(gpu), "status": status} for gpu in (0, 1)]
    categories = [
        {
            "category": "Deployment",
            "tests": [{"name": "Denylist", "results": [{"status": "Pass"}]}],
        },
        {"category": "Hardware", "tests": [{"name": "GPU Memory", "results": results}]},
    ]
    return json.dumps({"DCGM GPU Diagnostic": {"test_categories": categories}})


@pytest.fixture
def run(tmp_path):
    def run(
        output,
        status=0,
        *,
        gpus=GPUS,
        among=(),
        discovery="cat listing",
        before="",
        bench=None,
        **commands,
    ):
        (tmp_path / "listing").write_text(LISTING)
        (tmp_path / "output").write_text(output)
        script = f"""cd {tmp_path}; if [ $0 = discovery ]; then {discovery}; exit; fi
            echo "$*" >>asked; {before}
            cat output; exit {status}"""
        order = TaskRequest("o", "r", Task.VERIFY, "boot", among, level=2)
        given = SiteCommands(dcgmi=("sh", "-c", script))._replace(**commands)
        return list(run_tests(order, given, Bench(gpus, [A, B])._replace(**bench or {})))

    run.asked = lambda: (tmp_path / "asked").read_text().splitlines()
    return run


@pytest.mark.parametrize(
    ("output", "status", "expected", "says"),
    [
        (report(), 0, "passed", ""),
        (version_3("Pass"), 0, "passed", ""),
        (f"Error: unable to establish a connection\n{report()}", 0, "passed", ""),
        (
            report(software=(29, 29)),
            226,
            "passed",
            "fault with the configuration: GPU 0000:11:00, software",
        ),
        (report(memory=("Pass", 4)), 205, "failed", "GPU 0000:10:00, memory test: Error 4"),
        (report(software=(29, 29), memory=(9999, "Pass")), 226, "failed", "Error 9999"),
        (report(memory=(4, "Skip"), runtime_error="it died"), 226, "failed", "Error 4"),
        (version_3("Fail"), 226, "failed", "no reason is given"),
        (report(software=(29, 29), memory=("Skip", "Skip")), 226, "skipped", "Error 29"),
        (report(memory=("Pass", "Skip")), 0, "skipped", "computed nothing on 0000:10:00"),
        (version_3("Skip"), 0, "skipped", "computed nothing"),
        ("", 204, "skipped", "nvvs is not installed"),
        (report(runtime_error="it died"), 0, "broke", "it died"),
        (report(memory=("Pass", 47)), 226, "broke", "Error 47"),
        (report(software=(108, 108)), 226, "broke", "Error 108"),
        (report(), 226, "broke", "status 226"),
        (report(software=(29, 29)), 205, "broke", "status 205"),
        (report()[:-40], 0, "broke", "status 0"),
        ("", 0, "broke", "status 0"),
        (
            '{"DCGM Diagnostic": {"runtime_error": "already running"}}',
            217,
            "broke",
            "already running",
        ),
    ],
    ids=range(20),
)
def test_only_a_whole_run_that_computed_on_every_gpu_is_a_pass(run, output, status, expected, says):
    (test,) = run(output, status)
    assert (test.result, says in test.detail) == (expected, True), test


def test_a_gpu_is_named_by_dcgms_own_id_and_without_its_daemon_by_nvmls(run):
    run(report(), among=(A,))
    run(report(), among=(A,), discovery="echo 'Error: Unable to connect to host engine.'; false")
    assert run.asked() == ["-r 2 -j -i 1", "-r 2 -j -i 0"]
    (test,) = run(report(), discovery="head -7 listing")
    assert (test.result, test.detail) == ("broke", f"DCGM does not list {A}")


def test_each_model_gets_a_run_of_its_own(run):
    (test,) = run(report(memory=("Skip", "Pass")), gpus=[GPUS[0], GpuReading(pci=B, model="L4")])
    assert (test.result, run.asked()) == ("skipped", ["-r 2 -j -i 1", "-r 2 -j -i 0"])


def test_a_run_that_hangs_is_asked_to_stop(run):
    (test,) = run(
        report(), before="trap 'echo stopped >>asked; exit' TERM; sleep 9", test_timeout=0.5
    )
    assert (test.result, run.asked()[-1]) == ("broke", "stopped")


def test_a_run_stops_when_its_order_is_withdrawn_and_none_begins_on_a_gpu_in_use(run, tmp_path):
    began = {"is_withdrawn": (tmp_path / "began").exists}
    (stopped,) = run(report(), before="touch began; sleep 20", bench=began)
    (skipped,) = run(report(), bench={"users": ["ml/train-0"]})
    assert (stopped.detail, skipped.result, len(run.asked())) == ("sh was stopped", "skipped", 1)


def test_what_dcgm_cannot_test_is_skipped_and_says_why(run):
    (mig,) = run(report(), gpus=[GpuReading(pci=A, mig=True)])
    (absent,) = run(report(), dcgmi=("no-such-dcgmi",))
    assert (mig.result, "MIG" in mig.detail) == ("skipped", True)
    assert absent.story == "dcgmi diag -r 2 cannot run: there is no no-such-dcgmi here"


@pytest.mark.parametrize(
    ("check", "results"),
    [
        ("true", ["passed"] * 2),
        ("false", ["failed"]),
        ("no-such-check", ["broke"]),
        ("true dcgmi", ["passed"]),
    ],
)
def test_the_sites_check_comes_first(run, check, results):
    assert [test.result for test in run(report(), check=tuple(check.split()))] == results
