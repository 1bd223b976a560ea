"""An answer says what its input leaves out, and claims nothing about that."""

from pathlib import Path

import pytest

from nodeward.errors import nearest
from tests.lines import at, time, xid
from tests.objects import claim, node, pod, thing, workload

SLURM = Path(__file__).parents[1] / "slurm/samples"
NODES = [node(f"gpu-{number}") for number in (1, 2, 3)]
FAULT_THEN_QUIET = [at(0, xid(79)), at(7200, "usb 1-1: new device")]


@pytest.fixture
def ask(nodeward, write):
    return lambda objects, *words: nodeward(*words, "--cluster", write("c.json", objects))


def test_since_says_that_it_may_hide_a_fault(nodeward, write, ask):
    log = write("k.log", FAULT_THEN_QUIET)
    late, early = (f"--since={time(seconds).isoformat()}" for seconds in (3600, -3600))
    assert "even those that were never repaired" in nodeward("scan", log, late).out
    assert "even those that were never repaired" in ask(NODES, "plan", log, late).out
    assert "never repaired" not in nodeward("scan", log, early).out


def test_a_repair_in_the_future_is_named_beside_the_answer(nodeward, write):
    shown = nodeward("scan", write("k.log", FAULT_THEN_QUIET), "--repaired=gpu-1@2999-01-01T00:00")
    assert "hides every fault until then" in shown.out


@pytest.mark.parametrize("flag", ["--drain=gpu-1", "--lose=gpu-1", "--each=node"])
def test_a_dump_without_pods_is_not_safe_unless_it_is_whole(ask, flag):
    assert ask(NODES, "whatif", flag).status == 1
    whole = [*NODES, thing("Namespace", "ml", None), thing("Service", "api")]
    assert ask(whole, "whatif", flag).status == 0


def test_a_dump_of_one_nodes_pods_is_pointed_out(ask):
    shown = ask([*NODES, pod("web-0", "gpu-1", 8)], "whatif", "--drain=gpu-1").out
    assert "no pod on 2 of 3 nodes" in shown


def test_a_drain_that_would_hurt_ends_with_what_to_do(ask):
    full = [pod(f"web-{n}", f"gpu-{n}", 8) for n in (1, 2, 3)]
    assert "Before you drain: make room" in ask([*NODES, *full], "whatif", "--drain=gpu-1").out
    assert "Before you drain" not in ask([*NODES, *full], "whatif", "--lose=gpu-1").out
    lacking = [*NODES, pod("db-0", "gpu-1", volumes=claim("data"))]
    assert "Before you drain: ask again" in ask(lacking, "whatif", "--drain=gpu-1").out


def test_data_in_a_host_path_is_said_to_stay_behind(ask):
    volumes = [{"name": "v", "hostPath": {"path": path}} for path in ("/mnt/data", "/dev/shm")]
    shown = ask([*NODES, pod("web-0", "gpu-1", volumes=volumes)], "whatif", "--drain=gpu-1").out
    assert ("hostPath /mnt/data stays behind" in shown, "/dev/shm" in shown) == (True, False)


@pytest.mark.parametrize(
    ("hosts", "answer"),
    [
        (["stranger"], "Cannot tell which nodes need repair"),
        (["gpu-1"], "No repair is needed on 1 GPU node, by these logs; 2 were not checked."),
        (["gpu-1", "gpu-2", "gpu-3"], "None of 3 nodes needs repair"),
    ],
)
def test_a_plan_clears_only_the_nodes_that_it_checked(ask, write, hosts, answer):
    log = write("k.log", [at(0, "usb 1-1: new device", host) for host in hosts])
    assert ask(NODES, "plan", log).out.startswith(answer)


def test_a_plan_does_not_resume_a_node_that_someone_has_drained(nodeward, write):
    log = write("k.log", [at(0, xid(79), "gpua003")])
    files = [f"--cluster={SLURM}/scontrol-{name}" for name in ("node-d.txt", "job-d.txt.gz")]
    shown = nodeward("plan", log, *files).out
    assert "Slurm has gpua003 out of service already: keep the reason" in shown
    assert ("Drain gpua003" in shown, "then resume" in shown) == (False, False)
    assert "bad DIMM" in nodeward("plan", log, *files, "-o", "script").out


def with_container(**fields):
    made = workload("Deployment", "web")
    made["spec"]["template"]["spec"]["containers"] = [{"name": "app", "image": "app", **fields}]
    return made


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"resources": {"limit": {"nvidia.com/gpu": 8}}}, "resources.limit"),
        ({"limits": {"nvidia.com/gpu": 8}}, "limits"),
    ],
)
@pytest.mark.parametrize("command", ["fit", "audit"])
def test_amounts_in_the_wrong_field_are_pointed_out(ask, write, command, fields, named):
    answer = ask(NODES, command, "-f", write("m.json", [with_container(**fields)]), "-o", "json")
    assert any(f"app has the unknown field {named}," in text for text in answer.json["warnings"])


@pytest.mark.parametrize(
    ("field", "memory", "severities"),
    [
        ("limits", "512m", ["error"]),
        ("limits", "512", ["error"]),
        ("requests", "512m", ["warning"]),
        ("limits", "1073741824000m", []),
    ],
)
def test_memory_without_its_unit_is_a_finding(nodeward, write, field, memory, severities):
    manifest = write("m.json", [with_container(resources={field: {"memory": memory}})])
    findings = nodeward("audit", "-f", manifest, "-o", "json").json["findings"]
    assert [each["severity"] for each in findings if each["rule"] == "memory-unit"] == severities


def test_a_name_without_its_zeros_suggests_the_same_node():
    assert nearest("gpu-3", ["gpu-03", "gpu-23", "gpu-30"]) == "gpu-03"
