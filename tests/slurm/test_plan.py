import pytest

from nodeward.protocol.health import NodeHealth
from nodeward.slurm.client import messages
from nodeward.slurm.parse.gres import GpuOrder, GresConf
from tests.lines import BANNER, at, card, xid
from tests.slurm.output import job, node
from tests.slurm.samples import FOLDER

NOW, IDLE, REPLACE = [xid(79)], [xid(63)], [xid(64), BANNER, xid(64)]
BUSES = ["07", "3b", "85", "c7"]
MANY = ("--max-unavailable", "9")


@pytest.fixture
def plan(nodeward, write):
    def of(cluster, faults, *flags):
        lines = [
            at(n, text, host) for host, texts in faults.items() for n, text in enumerate(texts)
        ]
        saved = write("slurm.txt", "".join(cluster) + "No jobs in the system\n")
        command = ("plan", write("fleet.log", lines), "--cluster", saved, "--timezone", "UTC")
        result = nodeward(*command, *flags, "-o", "json")
        assert nodeward(*command, *flags).status == result.status == bool(result.json["repairs"])
        return result.json

    return of


def waves(result):
    return {repair["node"]: repair["wave"] for repair in result["repairs"]}


def holders(result):
    return {job["job"]: job["holds_sick_gpu"] for job in result["repairs"][0]["impact"]["jobs"]}


@pytest.mark.parametrize("nodes", ["scontrol-node-o.txt", "24.11/scontrol-node.json"])
def test_the_sample_cluster(nodeward, write, nodes):
    log = write("fleet.log", [at(0, xid(79), "gpua001")])
    saved = ["--cluster", FOLDER / nodes, "--cluster", FOLDER / "scontrol-job-d.txt.gz"]
    (repair,) = nodeward("plan", log, "--slurm", *saved, "--timezone=UTC", "-o", "json").json[
        "repairs"
    ]
    impact = repair["impact"]
    assert (repair["action"], repair["status"], repair["wave"]) == ("reboot_node", "ready", 1)
    assert {j["job"]: j["gpu_indices"] for j in impact["jobs"]} == {
        "30": [1],
        "31": [0, 2],
        "32": [3],
    }
    assert impact["empty_by"] == "2026-12-27T10:03:15Z"
    assert impact["requeue_gpu_hours"] == pytest.approx((63 + 4 * 59 + 3 * 58) / 3600, abs=0.002)
    assert [(s["job"], s["nodes_left"]) for s in impact["shortfalls"]] == [("34_[1-5,8%2]", 0)]


SHARED = [node("a"), job(1, {"a": [0]}), job(2, {"a": [1, 2]}), job(3, {"a": []})]
EVERY_CARD = [card(n, bus) for n, bus in enumerate(BUSES)]


def test_an_index_is_not_guessed_to_be_an_address(plan):
    result = plan(SHARED, {"a": EVERY_CARD + NOW})
    assert holders(result) == {"1": None, "2": None, "3": False}
    assert "AutoDetect=nvml" in result["notes"][-1]


@pytest.mark.parametrize(
    ("conf", "cards", "known"),
    [
        ("AutoDetect=nvml", EVERY_CARD, True),
        ("AutoDetect=nvml", EVERY_CARD[1:], False),
        ("Name=gpu File=/dev/nvidia[0-3]", EVERY_CARD, False),
    ],
)
def test_pci_order_needs_nvml_and_every_card(plan, write, conf, cards, known):
    result = plan(SHARED, {"a": cards + NOW}, "--cluster", write("gres.conf", conf))
    assert holders(result)["2"] is (True if known else None)
    assert result["repairs"][0]["killed"] == ["2"] * known


def test_an_agents_report_gives_the_order(plan):
    cards = tuple(f"0000:{bus}:00" for bus in ["3b", "07", "c7", "85"])
    extra = messages.written("", messages.AgentReport(1, NodeHealth("boot"), cards, indexed=True))
    result = plan([node("a", extra=extra), *SHARED[1:]], {"a": NOW})
    assert holders(result) == {"1": True, "2": False, "3": False}


@pytest.mark.parametrize(
    ("conf", "order"),
    [
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-3]", GpuOrder(True)),
        (
            "AutoDetect=nvml\nNodeName=g[1-2] AutoDetect=off Name=gpu File=/dev/nvidia1",
            GpuOrder(False, (1,)),
        ),
        (
            "NodeName=g9 AutoDetect=nvml\nName=gpu File=/dev/nvidia[0,2-3] # all",
            GpuOrder(False, (0, 2, 3)),
        ),
        ("Name=gpu File=/dev/nvidia0 Links=-1,2", None),
        ("Name=gpu File=/dev/nvidia1\nName=gpu File=/dev/nvidia0", None),
        ("AutoDetect=nvml\nInclude more.conf", None),
        ("", None),
    ],
)
def test_the_order_by_gres_conf(conf, order):
    assert GresConf(conf).order_on("g1") == order


def test_device_files_need_not_be_in_pci_order():
    assert GpuOrder(False, (0, 1)).addresses({"0000:07:00": 1, "0000:3b:00": 0})[0] == "0000:3b:00"


def test_the_whole_job_counts_towards_the_cost_of_a_requeue(plan):
    whole = [0, 1, 2, 3]
    cluster = [node("a"), node("b"), job(1, {"a": whole, "b": whole}, ran=3, left=5, requeue=0)]
    (repair,) = plan(cluster, {"a": NOW})["repairs"]
    assert (repair["impact"]["requeue_gpu_hours"], repair["killed"]) == (24, ["1"])
    assert repair["reason"] == (
        "Draining waits for 1 job, until 2026-03-01 17:00 UTC at the latest. "
        "Stopping would lose 24 GPU-hours of work done so far, and 1 cannot be requeued."
    )


def test_empty_nodes_go_first_and_then_the_first_to_be_empty(plan):
    cluster = [*map(node, "abcd"), job(1, {"a": [0]}, left=None), job(2, {"b": [0]}, left=9)]
    result = plan(cluster, {"a": NOW, "b": NOW, "c": IDLE, "d": NOW}, "--max-unavailable", "2")
    assert waves(result) == {"d": 1, "c": 1, "b": 2, "a": 2}
    assert list(waves(result)) == ["d", "c", "b", "a"]


def test_two_repairs_of_a_wave_never_count_on_the_same_spare_node(plan):
    def delayed(first, cap):
        result = plan(
            [*map(node, "abc"), job(1, 2)], {"a": first, "b": IDLE}, "--max-unavailable", cap
        )
        return [repair["node"] for repair in result["repairs"] if repair["impact"]["pending"]]

    assert (delayed(IDLE, "2"), delayed(IDLE, "1"), delayed(REPLACE, "1")) == (["b"], [], ["b"])


@pytest.mark.parametrize("fault", [IDLE, NOW])
def test_a_job_that_waits_for_the_node_is_shown_and_holds_no_repair(plan, fault):
    (repair,) = plan([*map(node, "ab"), job(1, 2)], {"a": fault})["repairs"]
    assert (repair["wave"], repair["impact"]["pending"][0]["pod"]) == (1, "1")
    assert "waiting job 1 needs 2 nodes with 8 GPUs" in repair["notes"][0]


@pytest.mark.parametrize(
    "waiting",
    [
        job(1, 2, reason="JobHeldUser"),
        job(1, 9),
        job(1, 2, partition="gpu,other"),
        job(1, 2, gpus=8),
    ],
)
def test_a_job_that_does_not_depend_on_the_node_is_not_shown(plan, waiting):
    others = [node(name, partitions="other") for name in "cd"]
    (repair,) = plan([*map(node, "ab"), *others, waiting], {"a": IDLE})["repairs"]
    assert repair["impact"]["pending"] == []


def test_a_log_may_use_the_nodes_host_name(plan):
    result = plan([node("a", host="r1c1")], {"r1c1.example.org": NOW, "z": NOW})
    assert (waves(result), result["unmatched_hosts"]) == ({"a": 1}, ["z"])


def test_missing_jobs_are_not_taken_for_an_empty_node(nodeward, write):
    log, saved = write("a.log", [at(0, xid(79), "a")]), write("nodes", node("a", "MIXED"))
    result = nodeward("plan", log, "--cluster", saved)
    assert "Jobs run on it" in result.out
    assert "scontrol -d show job" in result.err


def test_what_cannot_be_planned_from(nodeward, write, monkeypatch):
    def error(*flags):
        return nodeward("plan", write("a.log", [at(0, xid(79))]), "--slurm", *flags).error

    assert "has no nodes" in error("--cluster", write("jobs", job(1)))
    assert "other: expected the output of" in error("--cluster", write("other", "a,b\n"))
    assert "version 2" in error("--cluster", write("new", {"slurmSnapshotVersion": 2}))
    monkeypatch.setenv("PATH", "")
    assert error() == "scontrol is not installed here, or is not on PATH"


def test_a_node_that_slurm_has_drained_is_shown_with_its_reason(plan):
    reason = "gres/gpu count reported lower than configured (3 < 4)"
    result = plan([node("n1", "IDLE+DRAIN", reason=reason), node("n2")], {"n1": ["eth0: link up"]})
    assert [(each["node"], each["reason"]) for each in result["out_of_service"]] == [("n1", reason)]
