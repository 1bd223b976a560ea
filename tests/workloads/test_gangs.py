"""Other schedulers, extenders and shared GPUs."""

import pytest

from tests.objects import node, pod, workload
from tests.workloads.builders import (
    VOLCANO,
    annotated,
    custom,
    owned,
    pod_group,
    pods_spec,
    ray_spec,
    training,
    volcano_job,
    volcano_pods,
)

KAI, PLUGINS = "scheduling.run.ai/v2alpha2", "scheduling.x-k8s.io/v1alpha1"
TWO = [node("a"), node("b")]


def members(version, count):
    if version not in (KAI, PLUGINS):
        return volcano_pods("-" * count)
    pods = [pod(f"t-{n}", None, 8, owner="StatefulSet") for n in range(count)]
    for each in pods:
        if version == KAI:
            annotated(each, {"pod-group-name": "t"})["spec"]["schedulerName"] = "kai-scheduler"
        else:
            each["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = "t"
    return pods


def refused(member, message):
    scheduled = {"type": "PodScheduled", "status": "False", "message": message}
    return member | {"status": {"phase": "Pending", "conditions": [scheduled]}}


@pytest.mark.parametrize("version", ["scheduling.volcano.sh/v1beta1", KAI, PLUGINS])
@pytest.mark.parametrize(
    ("minimum", "verdicts", "outcome"),
    [(3, ["pending"] * 3, "moved"), (1, ["fits", "pending", "pending"], "pending")],
)
def test_a_gang_that_cannot_start_takes_no_room(fit, drain, version, minimum, verdicts, outcome):
    waiting = [
        each | {"metadata": each["metadata"] | {"creationTimestamp": "2026-01-01T00:00:00Z"}}
        for each in members(version, 3)
    ]
    cluster = [*TWO, pod("web-0", "a", 8), pod_group(minimum, version), *waiting]
    assert fit(cluster)["verdicts"] == verdicts
    assert drain(*cluster)["outcomes"] == outcome


def test_a_short_gang_says_how_short_and_what_would_help(fit):
    answer = fit(TWO, volcano_job(5))
    assert answer["verdicts"] == ["pending"] * 5
    assert "needs 5 pods placed together, and there is room for 2" in answer["text"]
    assert "add 3 nodes like a" in answer["text"]
    assert fit(TWO, volcano_job(5, minAvailable=2))["verdicts"].count("fits") == 2
    assert fit(TWO, training(workers=3, scheduler="kai-scheduler"))["verdicts"] == ["pending"] * 3
    assert fit(TWO, training(workers=3))["verdicts"] == ["fits", "fits", "pending"]


def test_the_choice_of_node_is_left_to_the_other_scheduler(fit, drain):
    answer = fit(TWO, volcano_job(1))
    (only,) = answer["pods"]
    assert (only["chosen_by"], only["scores"], only["best"]) == ("Volcano", None, ["a", "b"])
    assert "choice of node is its own" in answer["text"]
    assert "choice of node is its own" in drain(pod("web-0", "a", schedulerName="volcano"))["text"]


def test_each_task_needs_its_own_minimum(fit):
    small = volcano_pods("--", gpus=1)
    (big,) = volcano_pods("-", gpus=9, name="big")
    big["metadata"]["labels"]["volcano.sh/task-spec"] = "big"
    annotated(big, {"scheduling.k8s.io/group-name": "t"})
    assert (
        fit([*TWO, pod_group(2, minTaskMember={"big": 1}), *small, big])["verdicts"]
        == ["pending"] * 3
    )
    assert fit([*TWO, pod_group(2), *small, big])["verdicts"].count("fits") == 2


def test_members_that_run_count_towards_the_minimum(drain):
    impact = drain(*map(node, "abc"), pod_group(2), volcano_job(), *volcano_pods("ab"))
    assert impact["outcomes"] == "moved stalled"


def test_the_pods_of_a_batch_job_of_the_same_name_do_not(drain):
    batch_job = custom("Job", version="batch/v1", completionMode="Indexed", template=pods_spec())
    namesakes = [owned(pod(f"x-{n}", "d", 4), "Job", version="batch/v1") for n in range(2)]
    volcano = pod_group(2), volcano_job(), *volcano_pods("ab")
    impact = drain(*map(node, "abcd"), *volcano, batch_job, *namesakes)
    assert [(gang["gang"], gang["idle_gpus"]) for gang in impact["stalled"]] == [
        ("Job.batch.volcano.sh/ml/t", 8)
    ]


def test_displaced_members_start_together_or_leave_the_room_to_others(drain):
    pods = *volcano_pods("aa", 4), pod("web-0", "a", 4)
    impact = drain(node("a", 12), node("b", 4), pod_group(2), volcano_job(), *pods)
    assert ([each["pod"] for each in impact["moved"]], len(impact["pending"])) == (["ml/web-0"], 2)


def test_a_group_made_for_a_server_is_no_gang(drain):
    pods = [annotated(pod(f"web-{n}", n), {"scheduling.k8s.io/group-name": "t"}) for n in "ab"]
    assert drain(*pods)["outcomes"] == drain(*pods, pod_group(1))["outcomes"] == "moved"
    assert drain(*pods, pod_group(2))["outcomes"] == "moved stalled"


def test_without_its_group_a_gang_goes_by_volcanos_own_message(drain):
    waiting = [
        refused(each, "pod group is not ready, 3 Pending, 3 minAvailable")
        for each in volcano_pods("---", name="a")
    ]
    assert drain(*TWO, pod("web-0", "a", 8), *waiting)["outcomes"] == "moved"


def test_a_pod_that_has_room_and_yet_waits_is_held_by_something_else(fit):
    answer = fit([*TWO, refused(volcano_pods("-")[0], "queue resource quota insufficient")])
    assert answer["verdicts"] == ["unknown"]
    assert "Its scheduler says: queue resource quota insufficient" in answer["text"]


def test_a_required_network_topology_is_not_vouched_for(fit):
    group = pod_group(2, networkTopology={"mode": "hard"})
    assert fit([*TWO, group, *volcano_pods("--")])["verdicts"] == ["unknown"] * 2


def sharing(resource, **spec):
    made = pod("web-0", **spec)
    made["spec"]["containers"][0]["resources"]["limits"][resource] = 1000
    return made


@pytest.mark.parametrize(
    "resource", ["nvidia.com/gpumem", "aliyun.com/gpu-mem", "volcano.sh/vgpu-memory"]
)
def test_a_share_of_a_gpu_never_rules_a_node_out(fit, drain, resource):
    answer = fit([*TWO, refused(sharing(resource), "no card has enough")])
    assert (answer["verdicts"], "no card has enough" in answer["text"]) == (["unknown"], True)
    assert drain(sharing(resource, on="a"))["outcomes"] == "unknown"
    (large,) = fit([*TWO, sharing(resource, cpu="100")])["pods"]
    assert (large["verdict"], resource in large["message"]) == ("pending", False)


def test_a_share_of_a_gpu_is_not_said_never_to_fit(nodeward, write):
    flags = "--cluster", write("c.json", [*TWO, pod("x-0", "a")]), "-o", "json"
    for resource, rules in [("nvidia.com/gpucores", []), ("nvidia.com/gpus", ["never-fits"])]:
        found = nodeward("audit", "-f", write("m.json", sharing(resource)), *flags).json["findings"]
        assert [each["rule"] for each in found] == rules


def test_hami_and_kai_decide_about_their_own_shares(fit):
    hami = annotated(node("a", 80), {"hami.io/node-nvidia-register": "[]"})
    assert fit([hami], workload("Deployment", "web", gpus=1))["verdicts"] == ["unknown"]
    assert fit([hami], workload("Deployment", "web"))["verdicts"] == ["fits"]
    half = annotated(pod("web-0", schedulerName="kai-scheduler"), {"gpu-fraction": "0.5"})
    assert fit([*TWO, half])["verdicts"] == ["unknown"]


def test_an_extender_concerns_only_the_pods_that_it_manages(fit, write):
    extender = {"managedResources": [{"name": "example.com/share", "ignoredByScheduler": True}]}
    config = write("s.json", {"kind": "KubeSchedulerConfiguration", "extenders": [extender]})
    cluster = [*TWO, sharing("example.com/share"), pod("zoo-0")]
    assert fit(cluster, flags=("--scheduler-config", config))["verdicts"] == ["unknown", "fits"]


def test_a_job_that_volcano_has_made_no_pods_for_is_found(fit):
    waits = {"status": {"state": {"phase": "Pending"}}}
    group = owned(pod_group(2), "Job", version=VOLCANO)
    group["status"] = {"conditions": [{"type": "Unschedulable", "message": "queue is closed"}]}
    answer = fit([*TWO, volcano_job(**waits), group])
    assert (answer["verdicts"], "queue is closed" in answer["text"]) == (["unknown"] * 2, True)
    assert fit([*TWO, volcano_job(3, **waits)], flags=("ml/t",))["verdicts"] == ["pending"] * 3


def test_each_way_of_asking_for_a_gang_places_all_or_nothing(fit):
    ray = custom("RayCluster", labels={"ray.io/scheduler-name": "volcano"}, **ray_spec(3))
    serving = workload("Deployment", "web", 3, gpus=8, schedulerName="volcano")
    annotated(serving, {"scheduling.volcano.sh/group-min-member": "3"})
    job = volcano_job(2, minAvailable=2)
    job["spec"]["tasks"][0]["minAvailable"] = 1
    job["spec"]["tasks"].append({"name": "master", "replicas": 1, "template": pods_spec(9)})
    for answer in (fit(TWO, ray), fit(TWO, serving), fit(TWO, job), fit([*TWO, *members(KAI, 3)])):
        assert set(answer["verdicts"]) == {"pending"}
