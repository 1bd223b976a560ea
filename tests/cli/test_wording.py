"""What an operator reads: the answer comes first, and a list to act on is whole."""

from pathlib import Path

import pytest

from nodeward.protocol.repairs import Cost, Hold
from nodeward.repair.holds import reason_of
from nodeward.views.page import Page
from tests.lines import at, xid
from tests.objects import node, pod, workload
from tests.workloads.builders import volcano_job, volcano_pods

SLURM = Path(__file__).parents[1] / "slurm/samples"
MANY = [f"n{number:02}" for number in range(30)]


@pytest.fixture
def ask(nodeward, write):
    """Runs a command on a saved cluster."""
    return lambda objects, *words: nodeward(*words, "--cluster", write("c.json", objects))


def test_a_shortened_list_says_how_to_see_the_rest():
    assert Page().listed("abcd", 2) == "a, b and 2 more (--all shows them)"
    assert Page(full=True).listed("abcd", 2) == "a, b, c and d"


def test_scan_names_every_device_that_needs_attention(nodeward, write):
    out = nodeward("scan", write("k.log", [at(0, xid(79), host=name) for name in MANY])).out
    assert out.startswith("30 devices on 30 of 30 hosts need attention: reboot node (30).")
    assert all(f"{name}  GPU 0000:3b:00  reboot node, now" in out for name in MANY)
    assert "--all adds their evidence" in out


def test_scan_names_every_host_that_was_not_checked(nodeward, write):
    lines = [f"{name}: dmesg: read kernel buffer failed: Operation not permitted" for name in MANY]
    out = nodeward("scan", write("pdsh.log", [*lines, f"gpu-1: {at(0, xid(79))}"])).out
    assert all(name in out.partition("Hosts not checked:")[2] for name in MANY)


def test_scan_leads_with_the_action_and_gives_the_zone_of_its_time(nodeward, write):
    out = nodeward("scan", write("k.log", [at(0, xid(79))]), "--timezone", "UTC").out
    assert out.startswith("1 device on gpu-1 needs attention: reboot node, now.")
    assert ":00 UTC, " in out


def test_only_a_gpus_reboot_speaks_of_a_gpu_reset(nodeward):
    assert "GPU reset is not enough" in nodeward("explain", "79").out
    assert "GPU reset" not in nodeward("explain", "nic_failed").out


def test_explain_spells_out_nvidias_keyword(nodeward):
    assert "restart the machine (RESTART_BM)" in nodeward("explain", "79").out
    assert nodeward("explain", "79", "-o", "json").json["catalog"] == "RESTART_BM"


def test_every_pod_that_would_be_lost_is_named_and_the_reason_is_said_once(ask, write):
    cluster = [node("a"), *(pod(name, "a", owner=None) for name in MANY)]
    out = ask(cluster, "whatif", "--drain", "a").out
    assert out.startswith("This would hurt: 30 pods would be lost.")
    assert all(f"ml/{name}" in out for name in MANY)
    assert out.count("no controller") == 1
    log = write("k.log", [at(0, xid(63), host="a")])
    ((hold,),) = (each["holds"] for each in ask(cluster, "plan", log, "-o", "json").json["repairs"])
    assert all(f"ml/{name}" in hold["release"] for name in MANY)


def test_what_is_only_unknown_is_not_called_harm(ask):
    cluster = [node("a"), node("b"), pod("p", "a", 1, owner="Mystery")]
    out = ask(cluster, "whatif", "--drain", "a").out
    assert out.startswith("Cannot tell what becomes of 1 pod.")


def test_a_reason_of_several_long_holds_spells_out_only_the_first():
    holds = [Hold(cost, [], f"{cost} {'x' * 150}.", "") for cost in (Cost.LOSS, Cost.GANG)]
    assert reason_of(holds) == f"{holds[0].reason} Also held by a gang that would stall."
    short = [Hold(Cost.LOSS, [], "One.", ""), Hold(Cost.GANG, [], "Two.", "")]
    assert reason_of(short) == "One. Two."


@pytest.mark.parametrize("objects", [[volcano_job()], []], ids=["with its object", "without"])
def test_a_running_volcano_job_is_told_from_a_batch_job(ask, write, objects):
    cluster = [*map(node, "abc"), *objects, *volcano_pods()]
    log = write("k.log", [at(0, xid(63), host="a")])
    assert "\n  Volcano Job/ml/t\n" in ask(cluster, "whatif", "--drain", "a").out
    assert "would stall Volcano Job/ml/t" in ask(cluster, "plan", log).out
    assert ask(cluster, "why", "Job/ml/t").out.startswith("Volcano Job/ml/t ")
    (stalled,) = ask(cluster, "whatif", "--drain", "a", "-o", "json").json["stalled"]
    assert stalled["gang"] == "Job/ml/t"
    assert ask(cluster, "why", "Job/ml/t", "-o", "json").json["job"] == "Job/ml/t"


def test_a_volcano_jobs_manifest_is_told_from_a_batch_jobs(ask, write):
    job = volcano_job()
    job["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"] = {}
    volcano, batch = write("v.json", [job]), write("b.json", [workload("Job", "t")])
    for command in ("fit", "audit"):
        assert "Volcano Job/ml/t" in ask([node("a")], command, "-f", volcano).out
        assert "Volcano" not in ask([node("a")], command, "-f", batch, "-o", "json").out


@pytest.mark.parametrize("command", ["nodes", "audit", "snapshot"])
def test_slurms_output_is_named_where_only_kubernetes_will_do(nodeward, command):
    result = nodeward(command, "--cluster", SLURM / "scontrol-node.txt")
    assert (result.status, "it is Slurm's output" in result.err) == (2, True)


def test_why_says_how_to_ask_about_a_job_that_accounting_shows_as_waiting(nodeward):
    result = nodeward("why", "33", "--jobs", SLURM / "sacct-P-steps.txt")
    assert "if it still waits, give the output of" in result.err


def test_why_lists_hardware_first(nodeward):
    jobs = SLURM / "sacct-P-steps.txt"
    out = nodeward("why", "--failed", "--since", "2000-01-01", "--jobs", jobs).out
    assert out.splitlines()[2] == "hardware: 4"
