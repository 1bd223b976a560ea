"""What one eviction does to each kind of workload."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.lines import at, xid
from tests.objects import HOST, claim, node, pod, thing
from tests.workloads.builders import (
    KUEUE,
    annotated,
    custom,
    job_spec,
    jobset,
    jobset_pods,
    owned,
    pod_group,
    pods_spec,
    ray_pods,
    ray_spec,
    training,
    training_pods,
    volcano_job,
    volcano_pods,
)

STALLS, FAILS = "moved stalled", "lost stalled"
NO_RETRY = {"backoffLimit": 0}


def rule(action, **when):
    return {"failurePolicy": {"rules": [{"action": action, **when}]}}


@pytest.mark.parametrize(
    ("given", "outcomes", "says"),
    [
        (jobset(), STALLS, "leaves 8 GPUs idle"),
        (jobset(NO_RETRY), FAILS, "has no failurePolicy"),
        (jobset(NO_RETRY, failurePolicy={}), FAILS, "no restarts left"),
        (jobset(NO_RETRY, failurePolicy={"maxRestarts": 2}), STALLS, "restart 1 of 2"),
        (
            jobset(NO_RETRY, failurePolicy={"maxRestarts": 2}, status={"restarts": 2}),
            FAILS,
            "no restarts left",
        ),
        (
            jobset(
                NO_RETRY,
                failurePolicy={"maxRestarts": 2},
                status={"restarts": 9, "restartsCountTowardsMax": 1},
            ),
            STALLS,
            "restart 2 of 2",
        ),
        (
            jobset(NO_RETRY, **rule("RestartJobSetAndIgnoreMaxRestarts")),
            STALLS,
            "restarts as a whole",
        ),
        (
            jobset(
                NO_RETRY, **rule("RestartJobSetAndIgnoreMaxRestarts", targetReplicatedJobs=["x"])
            ),
            FAILS,
            "maxRestarts",
        ),
        (
            jobset(NO_RETRY, **rule("FailJobSet", onJobFailureReasons=["BackoffLimitExceeded"])),
            FAILS,
            "FailJobSet",
        ),
        (
            jobset(NO_RETRY, **rule("FailJobSet", onJobFailureMessagePatterns=["x"])),
            "unknown stalled",
            "message",
        ),
        (
            custom("Job", "t-w-0", **job_spec(**NO_RETRY)),
            "unknown stalled",
            "The dump lacks JobSet/ml/t",
        ),
    ],
)
def test_a_jobset_restarts_while_its_policy_lets_it(drain, given, outcomes, says):
    impact = drain(given, *jobset_pods())
    assert impact["outcomes"] == outcomes
    assert says in impact["text"]


def test_one_drain_spends_one_restart_and_the_next_wave_another(nodeward, write, drain):
    objects = jobset(NO_RETRY, failurePolicy={"maxRestarts": 1}), *jobset_pods()
    assert drain(*objects, flags=("--drain", "a,b"))["outcomes"] == STALLS
    logs = [write(f"{name}.log", [at(0, xid(63), host=name)]) for name in "ab"]
    plan = nodeward("plan", *logs, "--cluster", "c.json", "--allow", "gang", "-o", "json").json
    assert [[hold["cost"] for hold in each["holds"]] for each in plan["repairs"]] == [[], ["loss"]]


def failure_rules(*rules):
    return {"podFailurePolicy": {"rules": list(rules)}}


IGNORED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}


@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        (NO_RETRY | failure_rules(IGNORED), "moved"),
        (
            failure_rules(
                {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42]}}, IGNORED
            ),
            "lost",
        ),
        (
            failure_rules({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}}),
            "moved",
        ),
        ({"backoffLimitPerIndex": 0}, "lost"),
        ({"backoffLimitPerIndex": 1}, "moved"),
    ],
)
def test_a_jobs_failure_policy_is_followed_in_its_order(drain, spec, outcome):
    job = custom("Job", **job_spec(**spec), status={"failed": 0})
    assert drain(job, pod("t-0", "a", owner="Job"))["outcomes"] == outcome


@pytest.mark.parametrize(
    ("job", "outcomes"),
    [
        (training(), STALLS),
        (training(policy="Never"), FAILS),
        (training(policy="ExitCode"), STALLS),
        (training(runPolicy=NO_RETRY), FAILS),
        (training(elasticPolicy={"minReplicas": 1}), "moved"),
        (training(elasticPolicy={"minReplicas": 2}), STALLS),
        (training(status={"conditions": [{"type": "Failed", "status": "True"}]}), ""),
        (training("JAXJob"), FAILS),
        (training("XGBoostJob", "OnFailure"), FAILS),
        (training("TFJob", "OnFailure"), "unknown stalled"),
        (training("TFJob", enableDynamicWorker=True), "moved"),
        (training("MPIJob"), STALLS),
        (training("MPIJob", runPolicy=NO_RETRY), FAILS),
        (training("MPIJob") | {"apiVersion": "kubeflow.org/v1"}, FAILS),
    ],
)
def test_a_kubeflow_job_survives_by_its_restart_policy(drain, job, outcomes):
    assert drain(job, *training_pods(job["kind"]))["outcomes"] == outcomes


def test_an_elastic_job_stops_with_the_host_of_its_rendezvous(drain):
    job = training(elasticPolicy={"minReplicas": 1})
    assert drain(job, *training_pods(nodes="ab"))["outcomes"] == STALLS


@pytest.mark.parametrize(
    ("pods", "outcomes"),
    [
        (training_pods(), STALLS),
        (training_pods(restartPolicy="Never"), "unknown stalled"),
        (training_pods(nodes="a"), "unknown"),
        (volcano_pods("a"), "unknown"),
        (jobset_pods("a"), "unknown"),
    ],
)
def test_a_workload_that_the_dump_lacks_is_never_safe(drain, pods, outcomes):
    impact = drain(*pods)
    assert (impact["outcomes"], "he dump lacks" in impact["text"]) == (outcomes, True)


TOLERANT = ray_spec(gcsFaultToleranceOptions={"redisAddress": "redis:6379"})


def ray(spec=None, under=None, **top):
    cluster = custom("RayCluster", **(spec or ray_spec()))
    return [owned(cluster, under, "top"), custom(under, "top", **top)] if under else [cluster]


@pytest.mark.parametrize(
    ("objects", "outcomes"),
    [
        ([], FAILS),
        (ray(), FAILS),
        (ray(TOLERANT), "unknown"),
        (ray(TOLERANT, "RayJob"), FAILS),
        (ray(None, "RayJob", backoffLimit=1), STALLS),
        (ray(None, "RayJob", backoffLimit=1, status={"failed": 1}), FAILS),
        (ray(None, "RayJob", status={"jobDeploymentStatus": "Complete"}), "moved"),
        (ray(None, "RayService"), STALLS),
        (ray(TOLERANT, "RayService"), "moved"),
    ],
)
def test_rays_head_takes_its_jobs_along_even_with_fault_tolerance(drain, objects, outcomes):
    impact = drain(*objects, *ray_pods())
    assert impact["outcomes"] == outcomes
    assert [gang["idle_gpus"] for gang in impact["stalled"]] in ([], [16])


@pytest.mark.parametrize(
    ("objects", "labels", "idle"),
    [
        (ray(), {}, []),
        (ray(None, "RayService"), {}, []),
        (ray(None, "RayJob"), {}, [8]),
        (ray(ray_spec(enableInTreeAutoscaling=True), "RayJob"), {}, [8]),
        ([*ray(), custom("RayJob", "guest", clusterSelector={"ray.io/cluster": "t"})], {}, [8]),
        (ray(), {"worker_group_replica_name": "one"}, [8]),
    ],
)
def test_a_ray_worker_is_replaced(drain, objects, labels, idle):
    impact = drain(*objects, *ray_pods("c", "ab", **labels))
    assert (len(impact["moved"]), [gang["idle_gpus"] for gang in impact["stalled"]]) == (1, idle)


def on(event, action, **more):
    return {"policies": [{"event": event, "action": action}], **more}


@pytest.mark.parametrize(
    ("spec", "outcomes"),
    [
        ({}, STALLS),
        ({"minAvailable": 1}, "moved"),
        (on("PodEvicted", "RestartJob", minAvailable=1), STALLS),
        (on("PodEvicted", "RestartJob", status={"retryCount": 1}), STALLS),
        (on("PodEvicted", "RestartJob", status={"retryCount": 2}), FAILS),
        (on("PodFailed", "AbortJob"), FAILS),
        (on("*", "TerminateJob"), FAILS),
        (on("TaskCompleted", "CompleteJob"), STALLS),
    ],
)
def test_a_volcano_job_does_as_its_policies_say(drain, spec, outcomes):
    assert drain(volcano_job(**spec), *volcano_pods())["outcomes"] == outcomes


def test_a_fault_kills_no_more_of_an_elastic_gang_than_it_hits(nodeward, write, saved):
    dump, _ = saved([volcano_job(minAvailable=1), pod_group(1), *volcano_pods("ab", 8)])
    logs = [
        write(f"{name}.log", [at(0, xid(code), host=name)]) for name, code in (("a", 79), ("b", 63))
    ]
    plan = nodeward("plan", *logs, "--cluster", dump, "-o", "json").json
    assert [each["killed"] for each in plan["repairs"]] == [["ml/t-a0"], []]


NOTEBOOK = pod("t-0", "a", 1, owner="StatefulSet", labels={"notebook-name": "t"})


@pytest.mark.parametrize(
    "objects",
    [
        [NOTEBOOK],
        [pod("t-0", "a", 1, owner="StatefulSet"), owned(custom("StatefulSet"), "Notebook")],
        [pod("jupyter-x", "a", owner=None, labels={"component": "singleuser-server"})],
    ],
)
def test_a_notebook_loses_its_unsaved_state(drain, objects):
    impact = drain(*objects)
    assert (impact["outcomes"], "unsaved state" in impact["text"]) == ("lost", True)


def test_a_placeholder_needs_no_room(drain):
    holder = pod("p-0", "a", 8, owner="StatefulSet", labels={"component": "user-placeholder"})
    assert drain(node("a"), holder)["outcomes"] == ""


def test_a_pod_with_a_local_volume_waits_for_its_node_and_not_for_room(drain):
    only_a = {
        "nodeSelectorTerms": [
            {"matchExpressions": [{"key": HOST, "operator": "In", "values": ["a"]}]}
        ]
    }
    volume = thing("PersistentVolume", "pv", None, spec={"nodeAffinity": {"required": only_a}})
    bound = thing(
        "PersistentVolumeClaim", "data", spec={"volumeName": "pv"}, status={"phase": "Bound"}
    )
    annotated(bound, {"pv.kubernetes.io/bind-completed": "yes"})
    (pending,) = drain(volume, bound, pod("db-0", "a", volumes=claim("data")))["pending"]
    assert (pending["tied_to"], "Room elsewhere would not help" in pending["reason"]) == ("a", True)


@pytest.mark.parametrize(
    ("part", "outcomes"), [({}, "moved"), ({"multinode/role": "worker"}, STALLS)]
)
def test_a_model_on_several_nodes_is_a_gang(drain, part, outcomes):
    labels = {"serving.kserve.io/inferenceservice": "t"} | part
    assert drain(*(pod(f"t-{n}", n, 8, labels=labels) for n in "ab"))["outcomes"] == outcomes


def test_a_kueue_pod_group_is_a_gang(drain):
    labels = {f"{KUEUE}pod-group-name": "g"}
    impact = drain(*(pod(f"t-{n}", n, 8, owner="StatefulSet", labels=labels) for n in "ab"))
    assert impact["stalled"] == [{"gang": "Workload/ml/g", "pods": ["ml/t-a"], "idle_gpus": 8}]


def under_operator(gpus=8, through=None):
    members = [pod(f"t-{n}", n, gpus, owner=through) for n in "ab"]
    tops = [custom(through, version="apps/v1", template=pods_spec())] if through else members
    return [*members, *(owned(top, "Trainer", version="example.com/v1") for top in tops)]


@pytest.mark.parametrize(
    ("objects", "outcomes"),
    [
        (under_operator(), "unknown"),
        (under_operator(0), "unknown"),
        (under_operator(8, "StatefulSet"), "unknown"),
        (under_operator(0, "StatefulSet"), "unknown"),
        (under_operator(8, "ReplicaSet"), "unknown"),
        (under_operator(0, "ReplicaSet"), "moved"),
        (
            [
                pod("t-a", "a", 8),
                owned(custom("ReplicaSet", version="apps/v1"), "Rollout", version="argoproj.io/v1"),
            ],
            "moved",
        ),
        ([owned(pod("t-a", "a"), "StatefulSet", version="apps.example.com/v1")], "unknown"),
    ],
)
def test_an_owner_that_is_not_known_is_not_safe(drain, objects, outcomes):
    assert drain(*objects)["outcomes"] == outcomes


@pytest.mark.parametrize("through", [None, "StatefulSet", "ReplicaSet"])
@pytest.mark.parametrize(
    ("description", "outcomes"),
    [
        ('eviction = "nothing"', ""),
        ('eviction = "moves"', "moved"),
        ('eviction = "moves"\ngang = true', STALLS),
        ('eviction = "restarts"', STALLS),
        ('eviction = "lost"', "lost"),
    ],
)
def test_a_site_can_describe_its_own_kind(drain, write, through, description, outcomes):
    config = write("site.toml", f'[workloads."Trainer.example.com"]\n{description}')
    impact = drain(*under_operator(8, through), flags=("--drain", "a", "--config", config))
    assert impact["outcomes"] == outcomes


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("workloads = 1", "workloads: expected a table"),
        (
            '[workloads.Trainer.example]\neviction = "lost"',
            "name the kind and its API group, in quotes",
        ),
        (
            '[workloads."T.example.com"]\neviction = "dies"',
            "must be nothing, moves, restarts or lost",
        ),
        ('[workloads."T.example.com"]\neviction = "lost"\ngangs = true', "unknown field `gangs`"),
    ],
)
def test_a_bad_description_names_its_place(nodeward, write, text, error):
    assert error in nodeward("config", "--config", write("site.toml", text)).error


def asking(key, value, hours=1, **more):
    made = annotated(pod("web-0", "a", **more), {key: value})
    made["status"]["startTime"] = f"{datetime.now(UTC) - timedelta(hours=hours):%FT%TZ}"
    return made


KARPENTER, AUTOSCALER = (
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
)


@pytest.mark.parametrize(
    ("member", "outcomes"),
    [
        (asking(KARPENTER, "true"), "lost"),
        (asking(KARPENTER, "1h30m"), "lost"),
        (asking(KARPENTER, "1h30m", hours=2), "moved"),
        (asking(KARPENTER, "2d"), "moved"),
        (asking(KARPENTER, "false"), "moved"),
        (asking(AUTOSCALER, "false"), "lost"),
        (asking(AUTOSCALER, "true", owner=None), ""),
    ],
)
def test_a_pod_can_ask_to_be_left_alone(drain, member, outcomes):
    assert drain(member)["outcomes"] == outcomes
    assert drain(member, flags=("--lose", "a"))["lost"] == []


def test_a_worker_of_what_may_be_a_ray_jobs_cluster_is_not_safe_without_it(drain):
    pods = [owned(each, "RayCluster", "rlhf-x7k2p") for each in ray_pods("c", "ab")]
    assert drain(*pods)["outcomes"] == "unknown"


def test_an_elastic_gang_stops_without_a_task_that_it_needs(drain):
    job = volcano_job(3, minAvailable=3)
    job["spec"]["tasks"][0]["minAvailable"] = 2
    job["spec"]["tasks"].append({"name": "master", "replicas": 1})
    pods = volcano_pods("abcd")
    pods[0]["metadata"]["labels"]["volcano.sh/task-spec"] = "master"
    assert drain(job, *pods)["outcomes"] == STALLS
    assert drain(job, *pods, flags=("--drain", "b"))["outcomes"] == "moved"


def test_a_queues_group_does_not_die_with_one_member(nodeward, write, saved):
    labels = {f"{KUEUE}pod-group-name": "g"}
    dump, _ = saved([pod(f"t-{n}", n, 8, owner="StatefulSet", labels=labels) for n in "ab"])
    logs = [write(f"{n}.log", [at(0, xid(code), host=n)]) for n, code in (("a", 79), ("b", 63))]
    plan = nodeward("plan", *logs, "--cluster", dump, "-o", "json").json
    assert [(each["killed"], each["status"]) for each in plan["repairs"]] == [
        (["ml/t-a"], "ready"),
        ([], "held"),
    ]


def test_a_member_that_is_safe_to_evict_still_stalls_its_gang(drain):
    member = asking(AUTOSCALER, "true", owner=None, labels={f"{KUEUE}pod-group-name": "g"})
    assert (
        drain(member, pod("t-b", "b", labels={f"{KUEUE}pod-group-name": "g"}))["outcomes"] == FAILS
    )
