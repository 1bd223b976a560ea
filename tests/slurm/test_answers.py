"""`fit` and `whatif` on Slurm."""

import itertools
import json
import re

import pytest

import nodeward as library
from nodeward.slurm.constraints import parse_constraint
from nodeward.slurm.parse.jobs import parse_jobs
from nodeward.slurm.parse.nodes import parse_nodes
from nodeward.slurm.queue import Queue
from tests import objects, surface
from tests.lines import HOUR, at, xid
from tests.slurm.output import NOW, job, node
from tests.slurm.samples import FOLDER, sample

DRAINED = {"state": "IDLE+DRAIN", "reason": "bad fan"}
BUSY = [node("a", "ALLOCATED"), node("b"), job(1, {"a": [0, 1, 2, 3]})]


def waiting(number=9, nodes=1, reason="Resources", more="", gpus=4, partition="gpu", **fields):
    """A waiting job with other values for some of its fields, and `more` fields."""
    text = job(number, nodes, reason=reason, gpus=gpus, partition=partition)
    if not gpus or "TresPer" in more:
        text = re.sub(r"\n   TresPerNode=\S+", "", text)
    for key, value in fields.items():
        text, count = re.subn(rf" {key}=\S*", f" {key}={value}", text)
        assert count == 1, key
    for extra in more.split():
        before = " NumNodes=" if extra.startswith("SchedNodeList") else " OverSubscribe="
        text = text.replace(before, f" {extra}{before}")
    return text


@pytest.fixture
def ask(nodeward, write):
    def of(cluster, *command):
        saved = write("slurm.txt", "".join(cluster) + "No jobs in the system\n")
        command += ("--cluster", saved, "--timezone", "UTC")
        result = nodeward(*command, "-o", "json")
        others = [nodeward(*command, "-o", form) for form in ("table", "csv")]
        assert [other.status for other in others] == [result.status] * 2
        if result.status == 2:
            return result.error
        surface.check("fit" if command[0] == "fit" else "whatif-slurm", result.json)
        return result.json | {"status": result.status, "text": others[0].out}

    return of


@pytest.fixture
def why(ask):
    def of(*cluster):
        result = ask(cluster, "fit", "9")
        assert (result["status"], result["pods"][0]["verdict"]) == (1, "pending")
        return result["pods"][0] | {"text": result["text"]}

    return of


@pytest.mark.parametrize(
    ("reason", "waits_for", "words"),
    [
        ("Resources", "resources", "job 1 ends first"),
        ("Priority", "priority", "sprio -l -j 9"),
        ("None", "slurm", "not looked at it yet"),
        ("ReqNodeNotAvail,_UnavailableNodes:c", "nodes_out", "Those in service would be enough"),
        ("ReqNodeNotAvail,_Reserved_for_maintenance", "reservation", "TimeLimit="),
        ("ReqNodeNotAvail,_May_be_reserved_for_other_job", "reservation", "show reservation"),
        ("JobHeldUser", "hold", "scontrol release 9"),
        ("JobHeldAdmin", "hold", "only an administrator"),
        ("launch_failed_requeued_held", "hold", "failed to launch"),
        ("job_requeued_in_held_state", "hold", "requeued and held"),
        ("Reservation_r_was_deleted", "hold", "ReservationName="),
        ("BeginTime", "begin_time", "StartTime=now"),
        ("Reservation", "reservation", "Its reservation has not begun"),
        ("Licenses", "licenses", "show licenses"),
        ("BadConstraints", "request", "no nodes can meet"),
        ("PartitionDown", "partition", "PartitionName=gpu State=UP"),
        ("PartitionNodeLimit", "partition", "NumNodes="),
        ("PartitionTimeLimit", "request", "longer than partition gpu allows"),
        ("InvalidAccount", "request", "user=ann"),
        ("JobArrayTaskLimit", "limit", "ArrayTaskThrottle="),
        ("QOSMaxGRESPerUser", "limit", "user ann would be over the limit of QOS normal"),
        ("QOSMaxJobsPerUserLimit", "limit", "format=Name,MaxJobsPerUser"),
        ("QOSGrpCpuLimit", "limit", "format=Name,GrpTRES"),
        ("MaxGRESRunMinsPerAccount", "limit", "account vision would be over"),
        ("QOSMaxWallDurationPerJobLimit", "request", "format=Name,MaxWall"),
        ("QOSMinGRES", "request", "less than the minimum"),
        ("AssocGrpBillingMinutes", "limit", "budget that account vision"),
        ("AssocMaxJobsLimit", "limit", "account=vision format=Account,User,MaxJobs"),
        ("AssociationResourceLimit", "limit", "over a limit of account vision"),
        ("Site_{rule}_7", "unknown", 'the reason "Site {rule} 7"'),
    ],
)
def test_reasons_in_plain_words(why, reason, waits_for, words):
    found = why(*BUSY, waiting(reason=reason))
    assert (found["reason"], found["waits_for"]) == (reason, waits_for)
    assert words in found["text"]


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (waiting(nodes=3), "it needs 3 nodes, and partition gpu has 2"),
        (waiting(gpus=8), "1 node with 8 GPUs, and partition gpu has none"),
        (waiting(TresPerNode="gres/gpu:h100:1"), "with 1 h100 GPU"),
        (waiting(Features="ib"), "with the features ib"),
        (waiting(MinCPUsNode=32, MinMemoryCPU="1M"), "with 32 CPUs"),
        (waiting(MinCPUsNode=2, MinMemoryCPU="40G"), "with 81,920 MiB of memory"),
        (waiting(nodes=2, ExcNodeList="a"), "other than a, which it excludes"),
        (waiting(gpus=8, NumNodes="1-1", more="TresPerJob=gres/gpu:8"), "1 node with 8 GPUs"),
        (waiting(gpus=9, NumNodes="1-2", more="TresPerJob=gres/gpu:9"), "8 on the best 2 nodes"),
        (waiting(NumCPUs=4, MinMemoryCPU="40G"), "163,840 MiB of memory, and there are 128,000"),
        (waiting(NumCPUs=64), "it needs 64 CPUs, and there are 32"),
    ],
)
def test_a_request_that_no_nodes_can_meet(why, request_, words):
    found = why(*BUSY, request_)
    assert (found["waits_for"], words in found["message"]) == ("request", True)


@pytest.mark.parametrize(
    "cluster",
    [
        [*BUSY, waiting(nodes=3, StartTime=NOW + HOUR)],
        [*BUSY, job(2, {"unlisted": [0]}), waiting(nodes=3)],
        [*BUSY, waiting(partition="hidden")],
        [*BUSY, waiting(Features="[ib*1&big*1]")],
    ],
)
def test_never_is_not_said_in_doubt(why, cluster):
    assert why(*cluster)["waits_for"] == "resources"


def test_the_drained_nodes_that_a_job_needs(why):
    out = node("c", **DRAINED), node("cpu", gres="(null)", **DRAINED)
    found = why(*BUSY, *out, waiting(nodes=3, reason="Priority", StartTime=NOW + HOUR))
    assert (found["waits_for"], found["expected_start"]) == ("nodes_out", None)
    assert found["nodes_out"] == [{"node": "c", "state": "IDLE+DRAIN", "reason": "bad fan"}]
    assert "NodeName=c State=RESUME" in found["next_steps"][0]
    held = why(*BUSY, *out, waiting(reason="JobHeldUser", ReqNodeList="c"))
    assert (held["waits_for"], "asks for c by name" in held["message"]) == ("hold", True)


@pytest.mark.parametrize(("reason", "shown"), [("Priority", True), ("QOSGrpGRES", False)])
def test_the_expected_start(why, reason, shown):
    found = why(*BUSY, waiting(reason=reason, StartTime="2027-01-02T03:04:00"))
    assert found["expected_start"] == ("2027-01-02T03:04:00Z" if shown else None)
    assert ("start at 2027-01-02 03:04" in found["text"]) == shown


def test_dependencies(why):
    after = "afterok:1(unfulfilled),afterany:2(unfulfilled)"
    found = why(
        *BUSY, waiting(2, reason="JobHeldUser"), waiting(reason="Dependency", Dependency=after)
    )
    assert re.search(
        r"Job 1 runs, and ends by .* Job 2 waits too \(JobHeldUser\)", found["message"]
    )
    never = waiting(reason="DependencyNeverSatisfied", Dependency="afterok:2(failed)")
    found = why(*BUSY, job(2, state="FAILED"), never)
    assert ("Job 2 ended as FAILED" in found["text"], "scancel 9" in found["text"]) == (True, True)


def test_naming_a_job(ask):
    array = waiting().replace("JobId=9 ", "JobId=9 ArrayJobId=9 ArrayTaskId=1-9:2%2 ")
    cluster = [*BUSY, array, job(3, state="COMPLETED")]
    for name in ("9", "9_3"):
        assert ask(cluster, "fit", name)["pods"][0]["name"] == "9_[1-9:2%2]"
    running = ask(cluster, "fit", "1")
    assert (running["status"], running["pods"][0]["message"]) == (0, "It is running on a.")
    assert "shows no job 9_4" in ask(cluster, "fit", "9_4")
    assert "has ended as COMPLETED" in ask(cluster, "fit", "3")
    assert "not the id of a job" in ask(cluster, "fit", "ml/web")


def test_a_queue_is_summed_up(ask):
    assert ask(BUSY, "fit", "--pending")["status"] == 0
    text = ask([*BUSY, *(waiting(n, reason="Priority") for n in range(2, 9))], "fit")["text"]
    assert text.startswith("7 jobs wait: 7 waiting in line.")
    assert text.count("are ahead of it") == 1


@pytest.mark.parametrize("version", ["", "24.11/"])
def test_the_sample_cluster(nodeward, write, version):
    jobs = sample("24.11/scontrol-job-d.txt" if version else "scontrol-job-d.txt.gz")
    saved = "--cluster", FOLDER / f"{version}scontrol-node.txt", "--cluster", write("jobs", jobs)
    found = nodeward("fit", *saved, "-o", "json").json["pods"]
    assert [each["waits_for"] for each in found] == ["nodes_out", "priority", "hold"]
    drain = nodeward("whatif", "--drain", "gpua001", *saved, "-o", "json").json
    assert [entry["pod"] for entry in drain["pending"]] == ["34_[1-5,8%2]"]


def test_json_says_the_same_as_text(nodeward, write):
    def number(value):
        return {"set": True, "infinite": False, "number": value}

    made = {"job_id": 9, "job_state": ["PENDING"], "partition": "gpu", "features": "ib"}
    made |= {"state_reason": "ReqNodeNotAvail", "node_count": number(1), "cpus": number(1)}
    jobs = [
        made,
        made | {"job_id": 10, "features": "", "state_description": "launch failed requeued held"},
    ]
    saved = (
        "--cluster",
        FOLDER / "24.11/scontrol-node.json",
        "--cluster",
        write("j", {"jobs": jobs}),
    )
    found = nodeward("fit", *saved, "-o", "json").json["pods"]
    assert [each["waits_for"] for each in found] == ["request", "hold"]


def test_jobs_that_are_missing_or_cut_off_are_not_taken_for_none(nodeward, write):
    nodes = "--cluster", write("nodes.txt", node("a"))
    assert "scontrol -d show job" in nodeward("fit", *nodes).error
    result = nodeward("whatif", "--drain", "a", *nodes)
    assert (result.status, result.out.startswith("Cannot tell")) == (1, True)
    cut = write("jobs.txt", job(1, {"a": [0]}) + waiting()[:300])
    assert "jobs.txt: job 9: it is cut off" in nodeward("fit", *nodes, "--cluster", cut).error


def test_a_drain_waits_for_running_jobs_as_in_the_plan(ask, write):
    cluster = [node("a", "MIXED"), node("b", "MIXED"), job(1, {"a": [0], "b": [0]}, left=3)]
    cluster.append(job(2, {"a": [1]}, requeue=0))
    result = ask(cluster, "whatif", "--drain", "a,b")
    assert (result["status"], result["text"].startswith("Safe")) == (0, True)
    assert ([each["job"] for each in result["jobs"]], result["requeue_gpu_hours"]) == (
        ["1", "2"],
        6,
    )
    assert "Partition gpu would have no node in service." in result["notes"]


def test_the_plan_and_whatif_agree(nodeward, ask, write):
    result = ask([*BUSY, waiting(nodes=2)], "whatif", "--drain", "a")
    log = write("a.log", [at(0, xid(63), "a")])
    plan = nodeward("plan", log, "--cluster", "slurm.txt", "--timezone=UTC", "-o", "json").json
    impact = plan["repairs"][0]["impact"]
    for field in ("empty_by", "requeue_gpu_hours", "shortfalls"):
        assert result[field] == impact[field]
    assert result["nodes"][0]["summary"] == plan["repairs"][0]["reason"]


FLEET = [
    node("big", gres="gpu:h100:8", features="ib,new").replace(
        "RealMemory=64000", "RealMemory=900000"
    ),
    node("a", features="ib,old", partitions="gpu,debug"),
    node("b", features="old"),
    node("cpu", gres="(null)", partitions="gpu,cpu"),
]


@pytest.mark.parametrize(
    ("request_", "drain", "outcome"),
    [
        (waiting(nodes=2), "a", None),
        (waiting(nodes=2), "a,b", "pending"),
        (waiting(gpus=8), "big", "pending"),
        (waiting(gpus=8), "partition=debug", None),
        (waiting(gpus=8, more="TresPerJob=gres/gpu:8"), "big", None),
        (waiting(gpus=8, NumNodes="1-1", more="TresPerJob=gres/gpu:8"), "big", "pending"),
        (waiting(gpus=0, more="TresPerTask=gres/gpu:h100=1"), "big", "pending"),
        (waiting(MinMemoryCPU="100G"), "big", "pending"),
        (waiting(gpus=0, NumCPUs=60), "cpu", "pending"),
        (waiting(ReqNodeList="b"), "b", "pending"),
        (waiting(ReqNodeList="a,b", NumNodes="1-1"), "b", None),
        (waiting(ExcNodeList="a,b"), "big", "pending"),
        (waiting(Features="ib&old"), "a", "pending"),
        (waiting(Features="new|old"), "feature=old", None),
        (waiting(nodes=2, Features="[ib|old]"), "a", "pending"),
        (waiting(partition="debug,gpu"), "b", None),
        (waiting(partition="debug,gpu"), "a", "unknown"),  # gpu may be closed to it
        (waiting(partition="debug,gpu", more="SchedNodeList=b"), "a", None),
        (waiting(NumNodes="1-1", NumCPUs=4, MinMemoryCPU="40G"), "big", "pending"),
        (waiting(NumCPUs=4, MinMemoryCPU="40G"), "big", "pending"),
        (waiting(more="MemPerTres=gres/gpu:40960"), "big", "pending"),
        (waiting(more="MemPerTres=gres/gpu:40960 MinMemoryNode=8G"), "big", None),
        (waiting(gpus=5, more="TresPerJob=gres/gpu:5 CpusPerTres=gres:gpu:8"), "a", "pending"),
        (waiting(gpus=6, more="TresPerTask=cpu=1,gres/gpu=6"), "big", "pending"),
        (waiting(MinTmpDiskNode="1T"), "b", "unknown"),
        (waiting(nodes=2, Contiguous=1), "b", "unknown"),
        (waiting(**{"Socks/Node": 2}), "b", "unknown"),
        (waiting(ReqNodeList="b", reason="JobHeldUser"), "b", None),
        (waiting(ReqNodeList="b", reason="Dependency"), "b", "pending"),
        (waiting(more="SchedNodeList=b"), "b", "delayed"),
        (waiting(more="Reservation=r"), "b", "unknown"),
        (waiting(more="Reservation=r SchedNodeList=a"), "b", None),
        (waiting(more="Reservation=r"), "cpu", None),
        (waiting(nodes=2, Features="[ib*1&old*1]"), "b", "unknown"),
        (waiting(TresPerNode="gres/gpu:1,gres/nic:1"), "b", "unknown"),
        (waiting(nodes=9, StartTime=NOW + HOUR), "b", "unknown"),
    ],
)
def test_what_a_drain_does_to_a_waiting_job(ask, request_, drain, outcome):
    result = ask([*FLEET, request_], "whatif", "--drain", drain)
    assert [key for key in ("pending", "unknown", "delayed") if result[key]] == [
        *filter(None, [outcome])
    ]
    assert result["status"] == (outcome in ("pending", "unknown"))


@pytest.mark.parametrize(
    ("state", "outcome"),
    [
        ("IDLE+NOT_RESPONDING", "pending"),
        ("DOWN", "pending"),
        ("IDLE+MAINTENANCE+RESERVED", "unknown"),
    ],
)
def test_the_node_that_is_left_must_take_jobs(ask, state, outcome):
    result = ask([node("a"), node("b", state), waiting(8), waiting(9)], "whatif", "--drain", "a")
    assert [entry["pod"] for entry in result[outcome]] == ["8", "9"]


def test_what_is_out_or_short_already_is_not_the_drains_doing(ask):
    cluster = [node("a"), node("b", **DRAINED), waiting(nodes=2)]
    result = ask(cluster, "whatif", "--drain", "a,b")
    assert (result["status"], result["shortfalls"][0]["already"]) == (0, True)
    assert "b is IDLE+DRAIN already (bad fan)" in result["text"]
    assert result["text"].startswith("No job would stop, but 1 waiting job that is short of nodes")


@pytest.mark.parametrize(("size", "unknown"), [(4, ["8+0", "8+1"]), (5, [])])
def test_the_parts_of_a_heterogeneous_job_need_nodes_at_once(ask, size, unknown):
    parts = [
        waiting(8 + n, 2).replace(" JobName=", f" HetJobId=8 HetJobOffset={n} JobName=")
        for n in (0, 1)
    ]
    result = ask([*(node(f"n{n}") for n in range(size)), *parts], "whatif", "--drain", "n0")
    assert [entry["pod"] for entry in result["unknown"]] == unknown


def test_the_other_partition_of_a_job_may_not_admit_it(why):
    cluster = node("a", partitions="short"), node("b", **DRAINED)
    message = why(*cluster, waiting(partition="short,gpu", reason="ReqNodeNotAvail"))["message"]
    assert ("may not admit it" in message, "would be enough" in message) == (True, False)


def test_an_idle_node_is_not_safe_to_drain_if_the_queue_is_hidden(ask):
    result = ask([node("a", "ALLOCATED"), node("b")], "whatif", "--drain", "b")
    assert (result["status"], "may be hidden" in result["unknown"][0]["reason"]) == (1, True)


def test_a_list_that_lacks_nodes_strands_no_job(ask):
    result = ask([node("b"), job(1, {"a": [0]}), waiting()], "whatif", "--drain", "b")
    assert (result["pending"], "lack some of the nodes" in result["text"]) == ([], True)


def test_a_job_fits_whichever_nodes_of_its_surplus_are_out():
    nodes = parse_nodes("", "".join(FLEET).encode())
    requests = [
        waiting(nodes=count, gpus=gpus, more=f"TresPerJob=gres/gpu:{gpus * count}", **more)
        for count, gpus in itertools.product((1, 2), (1, 5))
        for more in ({}, {"NumCPUs": 20}, {"NumCPUs": 2, "MinMemoryCPU": "40G"})
    ]
    queue = Queue(nodes, jobs := parse_jobs("", "".join(requests).encode(), None))
    for each, present in itertools.product(jobs, range(1 << len(nodes))):
        out = len(nodes) - present.bit_count()
        if any(queue.index.surplus(each, pool.nodes) >= out for pool in queue.pools(each)):
            assert queue.fits(each, present)


def test_jobs_that_cannot_be_seen(ask):
    result = ask([node("a", "ALLOCATED")], "whatif", "--drain", "a")
    assert (result["status"], result["unknown"][0]["pod"], result["empty_by"]) == (1, "a", None)


@pytest.mark.parametrize("columns", ["STATE GRES\na idle", "PARTITION STATE GRES\na gpu idle"])
def test_sinfo_says_too_little_for_a_promise(nodeward, write, columns):
    row = columns.partition("\na")[2]
    nodes = write("sinfo.txt", f"NODELIST {columns} gpu:4\nb{row} gpu:4\n")
    saved = "--cluster", nodes, "--cluster", write("jobs.txt", waiting())
    assert (
        "scontrol"
        in nodeward("whatif", "--drain=a", *saved, "-o", "json").json["unknown"][0]["reason"]
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit -f app.yaml", "--filename is for Kubernetes"),
        ("fit -n ml", "--namespace is for Kubernetes"),
        ("fit -A", "--all-namespaces is for Kubernetes"),
        ("fit -l a=b", "--selector is for Kubernetes"),
        ("fit --context x", "--context is for Kubernetes"),
        ("whatif --drain a --scheduler-config x", "--scheduler-config is for Kubernetes"),
        ("whatif --lose a", "--lose is for Kubernetes"),
        ("whatif --lose-gpu a", "--lose-gpu is for Kubernetes"),
        ("whatif --each node", "--each is for Kubernetes"),
        ("whatif", "with --drain"),
        ("whatif --drain bigg", "there is no node bigg; did you mean big?"),
        ("whatif --drain a[1-", "is not a list of hosts"),
        ("whatif --drain rack=r1", "use partition=NAME or feature=NAME"),
        ("whatif --drain partition=gpus", "did you mean gpu?"),
    ],
)
def test_bad_flags(nodeward, write, command, words):
    result = nodeward(*command.split(), "--cluster", write("slurm.txt", "".join(FLEET)))
    assert (result.status, words in result.err) == (2, True)


def test_a_configuration_for_both_kinds_of_cluster(nodeward, write):
    config = write(
        "site.toml", '[defaults]\nscheduler-config = "x"\n[defaults.fit]\nnamespace = "ml"'
    )
    saved = write("slurm.txt", "".join(BUSY))
    assert nodeward("fit", "--cluster", saved, "--config", config).status == 0


def test_a_dump_of_kubernetes_that_quotes_slurm(nodeward, write):
    text = "apiVersion: v1\nkind: ConfigMap\ndata:\n  slurm.conf: |\n    NodeName=a CPUs=4\n---\n"
    saved = write("dump.yaml", text + json.dumps(objects.node("a")))
    assert "has no Pod" in nodeward("whatif", "--drain", "a", "--cluster", saved).out


def test_the_library(ask, tmp_path):
    printed = [ask([*BUSY, waiting(nodes=2)], *c) for c in (["fit"], ["whatif", "--drain=b"])]
    cluster = library.load_cluster(tmp_path / "slurm.txt", timezone="UTC")
    fit, drain = library.fit(cluster), library.whatif(cluster, drain="b")
    assert (isinstance(fit, library.Fit), isinstance(drain, library.WhatIf)) == (True, True)
    assert (fit.actionable, drain.harmful) == (True, True)
    for result, command in zip((fit, drain), printed, strict=True):
        assert library.to_dict(result).items() <= command.items()
    with pytest.raises(library.NodewardError, match="namespace is for Kubernetes"):
        library.fit(cluster, namespace="ml")


def test_a_snapshot_of_the_first_release(nodeward):
    saved = FOLDER.parents[1] / "released/ebc24a1/slurm-snapshot.json"
    name = json.loads(saved.read_text())["nodes"][0]["name"]
    for command in (["fit"], ["whatif", "--drain", name]):
        assert nodeward(*command, "--cluster", saved).status in (0, 1)


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("a,b", [["ab"]]),
        ("a&b|c", [["ab", "c"]]),
        ("a|b&c", [["ac", "bc"]]),
        ("a&(b|c)", [["ab", "ac"]]),
        ("[a|b]", [["a"], ["b"]]),
        *((text, None) for text in ["a*2", "a&", "(a", "!a", "a&[b|c]"]),
    ],
)
def test_constraints(text, choices):
    found = parse_constraint(text)
    assert (found and [["".join(sorted(each)) for each in choice] for choice in found]) == choices
