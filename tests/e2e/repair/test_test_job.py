"""The site's Job, under the real Job controller and scheduler. The test plays its container."""

import pytest

from tests.e2e.api import url
from tests.e2e.repair.rig import CHART, JOBS, wait

EXAMPLE = (CHART.parent / "examples/test-job.yaml").read_text()
ENABLE = ["cordon", "drain", "repair"]


@pytest.fixture
def node(fleet):
    (file := fleet.folder / "job.yaml").write_text(EXAMPLE.replace("nodeward-tests", "ml"))
    fleet.bed.install(ENABLE, CHART, f"--set-file=controller.testJob={file}")
    node, _ = fleet.add(2)
    fleet.controller(f"--test-job={file}", "--relapse=0")
    yield node
    fleet.bed.install(ENABLE)


def end_the_test(fleet, node, code, reason="Error"):
    (name,) = wait(lambda: node.work, "the test runs")
    pod = fleet.pods()[name]
    assert (node.cordoned, pod["spec"]["containers"][0]["resources"]["limits"]) == (
        True,
        {"nvidia.com/gpu": "4"},
    )
    ended = {"name": "test", "state": {"terminated": {"exitCode": code, "reason": reason}}}
    status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [ended]}
    wait(lambda: fleet.pods()[name]["status"]["phase"] == "Running", "the kubelet has started it")
    fleet.api.call("PATCH", f"{url('Pod', *name.split('/'))}/status", {"status": status})


def test_a_failure_escalates_a_broken_run_waits_and_a_pass_returns_the_node(fleet, node):
    node.machine.fault("hang")
    end_the_test(fleet, node, 1)
    wait(lambda: node.machine.did("reboot"), "it is rebooted")
    end_the_test(fleet, node, 137, "OOMKilled")
    node.until("stuck", "did not run to its end")
    fleet.nodeward("repairs", "approve", node.name)
    end_the_test(fleet, node, 0, "Completed")
    repair = node.until("done")
    results = [test["result"] for test in repair["tests"] if test["name"].startswith("Job")]
    assert (results, node.machine.did("reset", "reboot")) == (
        ["failed", "broke", "passed"],
        ["reset", "reboot"],
    )


def test_a_cancel_ends_the_job(fleet, node):
    fleet.nodeward("repairs", "start", node.name, "--test")
    wait(lambda: node.work, "the test runs")
    fleet.nodeward("repairs", "cancel", node.name)
    node.until("done")
    assert (fleet.api.items(JOBS), node.machine.did("reset", "reboot")) == ([], [])


def test_the_chart_refuses_a_job_in_its_own_namespace(bed, tmp_path):
    (file := tmp_path / "job.yaml").write_text(EXAMPLE.replace("nodeward-tests", "nodeward"))
    with pytest.raises(AssertionError, match="namespace of its own"):
        bed.install(ENABLE, CHART, f"--set-file=controller.testJob={file}")
