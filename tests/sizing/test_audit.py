import json
import re
from pathlib import Path

import pytest
import yaml

from nodeward.sizing.audit import RULES
from tests.claims import claim_template, claiming, device_class, gpu_node, holder, wish
from tests.lines import at
from tests.objects import GPU, HOST, apart, budget, claim, node, pod, thing, workload
from tests.sizing.samples import ended, env, sized, usage

SOUND = {"cpu": "100m", "memory": "256Mi"}
ONE_GIB = {"memory": "1Gi"}


@pytest.fixture
def audit(nodeward, write):
    """The severity of each finding of one rule, with the findings themselves in `.found`."""

    def of(rule, manifests=(), cluster=(), *flags):
        flags += ("-f", write("app.yaml", yaml.dump_all(manifests))) if manifests else ()
        flags += ("--cluster", write("c.json", list(cluster))) if cluster else ()
        result = nodeward("audit", *flags, "-o", "json")
        assert (
            result.status
            == nodeward("audit", *flags).status
            == any(f["severity"] == "error" for f in result.json["findings"])
        )
        assert rule not in [entry["rule"] for entry in result.json["not_run"]]
        of.found = [finding for finding in result.json["findings"] if finding["rule"] == rule]
        return [finding["severity"] for finding in of.found]

    return of


DEFAULTS = thing("LimitRange", "d", spec={"limits": [{"type": "Container", "default": SOUND}]})


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        ([sized(replicas=3)], ["warning"]),
        ([sized(requests={"cpu": "1"})], ["warning"]),
        ([sized(limits={GPU: 1})], ["error"]),
        ([sized(spec={"priorityClassName": "system-node-critical"})], ["info"]),
        ([sized(limits=SOUND)], []),
        ([sized(), DEFAULTS], []),
        ([sized(spec={"resources": {"limits": SOUND}})], []),
        ([sized(replicas=0)], []),
    ],
)
def test_no_requests(audit, manifests, expected):
    assert audit("no-requests", manifests) == expected


@pytest.mark.parametrize(
    ("manifest", "found"),
    [
        (sized("StatefulSet"), True),
        (sized(spec={"volumes": claim("x")}), True),
        (sized(image="docker.example.com/library/postgres:16"), True),
        (sized(image="postgres-exporter:1"), False),
        (sized("Job", image="postgres:16"), False),
        (sized("StatefulSet", requests=SOUND), False),
    ],
)
def test_best_effort_stateful(audit, manifest, found):
    assert audit("best-effort-stateful", [manifest]) == ["error"] * found


@pytest.mark.parametrize(
    ("container", "expected"),
    [
        ({"env": env(JAVA_TOOL_OPTIONS="-Xmx1g")}, ["error"]),
        ({"env": env(JAVA_TOOL_OPTIONS="-Xmx900m")}, ["warning"]),
        ({"env": env(JAVA_TOOL_OPTIONS="-Xmx768m")}, []),
        (
            {"env": env(JAVA_TOOL_OPTIONS="-Xmx2g"), "command": ["java", "-Xmx512m", "-jar", "a"]},
            [],
        ),
        (
            {"env": env(_JAVA_OPTIONS="-Xmx2g"), "command": ["java", "-Xmx512m", "-jar", "a"]},
            ["error"],
        ),
        (
            {"env": env(JAVA_TOOL_OPTIONS="-Xmx512m", JDK_JAVA_OPTIONS="-XX:MaxRAMPercentage=100")},
            [],
        ),
        ({"args": ["-XX:MaxRAMPercentage=90.0"]}, ["warning"]),
        ({"args": ["-XX:MaxRAMPercentage=75"]}, []),
        ({"args": ["-Xms2G"]}, ["error"]),
        ({"args": ["-Xms2G", "-XX:MaxRAMPercentage=50"]}, ["error"]),
        ({"env": env(HEAP="2g", JAVA_TOOL_OPTIONS="-Xmx$(HEAP)")}, ["error"]),
        *(
            ({"env": env(**{name: value})}, ["warning"])
            for name, value in [
                ("ELASTICSEARCH_HEAP_SIZE", "1024m"),
                ("MAX_HEAP_SIZE", "2G"),
                ("ZOO_HEAP_SIZE", "1024"),
                ("ZK_SERVER_HEAP", "1000"),
                ("HBASE_HEAPSIZE", "1.5G"),
                ("HADOOP_HEAPSIZE_MAX", "2147483648"),
                ("SOLR_HEAP", "2g"),
                ("NIFI_JVM_HEAP_MAX", "2g"),
                ("DRUID_XMX", "2g"),
                ("JAVA_HEAP_MAX_SIZE", "2g"),
                ("JAVA_MAX_MEM", "2g"),
                ("ES_MAX_MEM", "2g"),
                ("SONAR_WEB_JAVAOPTS", "-Xmx2g"),
                ("JAVA_OPT_EXT", "-Xmx2g"),
                ("INSTALL4J_ADD_VM_PARAMS", "-Xmx2703m"),
                ("MAVEN_OPTS", "-Xmx2g"),
                ("JVM_MAXIMUM_MEMORY", "2048m"),
                ("SPARK_DAEMON_MEMORY", "2g"),
                ("NEO4J_server_memory_heap_max__size", "2G"),
                ("ES_JAVA_OPTS", "-Xms2g -Xmx2g"),
                ("KAFKA_HEAP_OPTS", "-Xmx2G"),
                ("SERVER_JVMFLAGS", "-Xmx2g"),
                ("SOLR_JAVA_MEM", "-Xmx2g"),
                ("PULSAR_MEM", "-Xmx2g"),
                ("JAVA_OPTS_KC_HEAP", "-XX:MaxRAMPercentage=95"),
            ]
        ),
        ({"env": env(ZOO_HEAP_SIZE="512", MAX_HEAP_SIZE="auto")}, []),
        ({"env": env(MIN_HEAP_SIZE="2g", OFF_HEAP_SIZE="2g", HEAP_NEWSIZE="2g", CHEAP="2g")}, []),
        ({"env": env(MAX_HEAP_SIZE="2g"), "command": ["java", "-jar", "a.jar"]}, []),
        ({"env": env(HEAP_SIZE="2g", NODE_OPTIONS="--max-old-space-size=512")}, []),
        ({"env": env(OPENSEARCH_JAVA_OPTS="-Xmx2g")}, ["warning"]),
        ({"command": ["java", "-Xmx512m", "-jar", "launcher.jar", "--child", "-Xmx4g"]}, []),
        ({"command": ["java", "-jar", "-Xmx4g", "a.jar"]}, ["error"]),
        ({"command": ["sh", "-c", "# was: -Xmx4g\nexec java -jar a.jar"]}, []),
        ({"env": env(JAVA_OPTS="-Xmx2g")}, ["warning"]),
        ({"env": env(JAVA_OPTS="-Xmx2g"), "command": ["java", "-jar", "a"]}, []),
        (
            {
                "env": env(JAVA_OPTS="-Xmx2g"),
                "command": ["sh", "-c", "exec java $JAVA_OPTS -jar a"],
            },
            ["error"],
        ),
        ({"env": env(NODE_OPTIONS="--max-old-space-size=4096")}, ["error"]),
        (
            {
                "env": env(NODE_OPTIONS="--max-old-space-size=4096"),
                "args": ["--max-old-space-size=700"],
            },
            [],
        ),
        ({"env": env(GOMEMLIMIT="2GiB")}, ["error"]),
        ({"env": env(GOMEMLIMIT="900MiB")}, []),
    ],
)
def test_heap_too_large(audit, container, expected):
    assert audit("heap-too-large", [sized(limits=ONE_GIB, **container)]) == expected


@pytest.mark.parametrize("limit", ["256Mi", "400Mi", "3Gi"])
@pytest.mark.parametrize(("flag", "too_much"), [("-Xmx{}m", 4000), ("-XX:MaxRAMPercentage={}", 90)])
def test_the_advised_heap_clears_the_finding(audit, limit, flag, too_much):
    def found(number):
        init = {
            "name": "init",
            "args": [flag.format(number)],
            "resources": {"limits": {"memory": limit}},
        }
        return audit("heap-too-large", [sized(spec={"initContainers": [init]})])

    assert found(too_much)
    assert not found(re.search(r"\d+", audit.found[0]["fix"])[0])


@pytest.mark.parametrize(
    ("container", "found"),
    [
        ({"envFrom": [{"configMapRef": {"name": "jvm"}, "prefix": "JAVA_"}]}, True),
        ({"envFrom": [{"configMapRef": {"name": "other"}, "prefix": "JAVA_"}, None]}, False),
        (
            {
                "envFrom": [{"configMapRef": {"name": "jvm"}, "prefix": "JAVA_"}],
                "env": env(JAVA_TOOL_OPTIONS="-Xmx512m"),
            },
            False,
        ),
        (
            {
                "env": [
                    {
                        "name": "_JAVA_OPTIONS",
                        "valueFrom": {"configMapKeyRef": {"name": "jvm", "key": "TOOL_OPTIONS"}},
                    }
                ]
            },
            True,
        ),
    ],
)
def test_a_heap_that_a_config_map_sets(audit, container, found):
    options = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "jvm", "namespace": "ml"},
    }
    manifests = [sized(limits=ONE_GIB, **container), options | {"data": {"TOOL_OPTIONS": "-Xmx2g"}}]
    assert audit("heap-too-large", manifests) == ["error"] * found


def test_a_percentage_has_no_effect_in_a_small_container(audit):
    assert (
        audit(
            "heap-too-large", [sized(limits={"memory": "200Mi"}, args=["-XX:MaxRAMPercentage=95"])]
        )
        == []
    )


@pytest.mark.parametrize(
    ("replicas", "budgets", "found"),
    [
        (3, [budget("web", maxUnavailable=0)], True),
        (1, [budget("web", minAvailable=1)], True),
        (3, [budget("web", minAvailable="70%")], True),
        (3, [budget("web", minAvailable=2)], False),
        (1, [budget("web", maxUnavailable="1%")], False),
        (3, [budget("web", maxUnavailable=1), budget("web", "again", maxUnavailable=1)], True),
        (1, [budget("other", minAvailable=1)], False),
    ],
)
def test_budget_blocks_drain(audit, replicas, budgets, found):
    assert audit("budget-blocks-drain", [sized(replicas=replicas), *budgets]) == ["error"] * found


def deployed(nodes, strategy=None, **spec):
    replica_set = workload("ReplicaSet", "web", len(nodes), **spec)
    replica_set["metadata"]["ownerReferences"] = [
        {"kind": "Deployment", "name": "web", "controller": True}
    ]
    pods = [pod(f"web-{n}", on, **spec) for n, on in enumerate(nodes)]
    return [
        workload("Deployment", "web", len(nodes), {"strategy": strategy or {}}, **spec),
        replica_set,
        *pods,
    ]


QUOTA = thing("ResourceQuota", "q", spec={"hard": {"requests.cpu": "2"}})


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        (deployed("ab", gpus=8), "Insufficient nvidia.com/gpu"),
        (deployed("ab", affinity=apart("web")), "anti-affinity"),
        ([*deployed("ab"), QUOTA], "exceeded quota"),
        ([*deployed("ab", gpus=8), node("c")], None),
        (deployed("aabb", gpus=4), None),
        (deployed("ab", {"type": "Recreate"}, gpus=8), None),
        (deployed("ab", {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "1%"}}, gpus=8), None),
        (deployed("ab", volumes=claim("absent")), None),
    ],
)
def test_rollout_blocked(audit, objects, cause):
    assert audit("rollout-blocked", (), [node("a"), node("b"), *objects]) == ["error"] * bool(cause)
    assert all(cause in finding["message"] for finding in audit.found)


@pytest.mark.parametrize(("template", "expected"), [("gpus", []), ("two", ["error"])])
def test_a_rollout_to_a_larger_claim_stalls(audit, template, expected):
    strategy = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    owners = deployed("aa", strategy, resourceClaims=claiming(template))[:2]
    templates = [claim_template(), claim_template(wish(2), name="two")]
    pods = [*holder("web-0", "a", 0), *holder("web-1", "a", 1)]
    cluster = [device_class(), *templates, *gpu_node("a"), *owners, *pods]
    assert audit("rollout-blocked", (), cluster) == expected


def test_a_rollout_to_larger_pods_stalls_midway(audit):
    cluster = [node("a"), node("b"), node("c"), *deployed("aabb", gpus=4)]
    assert audit("rollout-blocked", [workload("Deployment", "web", 4, gpus=8)], cluster) == [
        "error"
    ]
    assert audit("rollout-blocked", [workload("Deployment", "web", 4, gpus=2)], cluster) == []


@pytest.mark.parametrize(("cores", "stalled"), [("4", 2), ("5", 0)])
def test_new_workloads_share_a_quota(audit, cores, stalled):
    manifests = [sized(name=name, replicas=2, requests={"cpu": "1"}) for name in "ab"]
    quota = thing("ResourceQuota", "q", spec={"hard": {"requests.cpu": cores}})
    assert audit("rollout-blocked", [*manifests, quota]) == ["error"] * stalled


@pytest.mark.parametrize(("selector", "expected"), [({}, ["error"]), ({"pool": "none"}, [])])
def test_a_daemon_that_is_larger_than_its_nodes(audit, selector, expected):
    daemon = sized("DaemonSet", requests={"cpu": "640"}, spec={"nodeSelector": selector})
    assert audit("never-fits", [daemon], [node("a")]) == expected


def test_a_bare_pod_has_no_count_for_a_budget(audit):
    selector = {"matchLabels": {"app": "bare"}}
    bare = thing("Pod", "bare", spec={"containers": [{"name": "main"}]})
    bare["metadata"]["labels"] = selector["matchLabels"]
    guard = thing("PodDisruptionBudget", "b", spec={"selector": selector, "maxUnavailable": 1})
    assert audit("budget-blocks-drain", [bare, guard]) == ["error"]


def test_pods_that_would_be_rejected_get_a_warning(nodeward, write):
    manifest = sized(requests={"memory": "2Gi"}, limits=ONE_GIB)
    assert (
        "would reject the pods of Deployment/ml/web"
        in nodeward("audit", write("a.json", manifest)).err
    )


def test_an_eviction_is_no_unexplained_kill(audit):
    evicted = ended(pod("web-1", "a"), "ContainerStatusUnknown", "state")
    evicted["status"] |= {"phase": "Failed", "reason": "Evicted"}
    assert audit("oom-killed", (), [node("a"), evicted]) == []


@pytest.mark.parametrize(("limit", "severity"), [("1100Mi", "error"), ("4Gi", "info")])
def test_the_manifest_that_fixes_a_kill_passes(audit, limit, severity):
    cluster = [node("a"), *deployed("a")]
    ended(cluster[-1], "OOMKilled")
    assert audit("oom-killed", [sized(limits={"memory": limit})], cluster) == [severity]


def test_a_quota_among_the_manifests_is_enough_to_see_a_stall(audit):
    assert audit("rollout-blocked", [workload("Deployment", "web", 2), QUOTA]) == ["error"]


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"gpus": 9}, "the most on a node that it may use is 8 GPUs"),
        ({"gpus": 1, "cpu": "100"}, "no one node has"),
        ({"nodeSelector": {"a": "b"}}, "no node matches"),
        ({"nodeSelector": {HOST: "c"}}, "taint"),
        ({"gpus": 8}, None),
    ],
)
def test_never_fits(audit, spec, why):
    cluster = [
        node("a", unschedulable=True),
        pod("x-1", "a", 8),
        node("b", 0, 128),
        node("c", taints=[{"key": "k", "effect": "NoSchedule"}]),
    ]
    assert audit("never-fits", [workload("Job", "j", **spec)], cluster) == ["error"] * bool(why)
    assert all(why in finding["message"] for finding in audit.found)


@pytest.mark.parametrize(
    ("wanted", "lacking", "why"),
    [
        (wish(3), "", "has the devices that its claims ask for"),
        (wish(of="typo.io"), "", "device class typo.io does not exist"),
        (wish(2), "", None),
        (wish(1, "unheard_of()"), "", None),
        (wish(3), "ResourceSlice", None),
        (wish(3), "DeviceClass", None),
    ],
)
def test_never_fits_by_its_claims(audit, wanted, lacking, why):
    objects = [device_class(), claim_template(), *gpu_node("a"), *holder("x-1", "a", 0, 1)]
    cluster = [each for each in objects if each["kind"] != lacking]
    job = workload("Job", "j", resourceClaims=claiming("own"))
    found = audit("never-fits", [claim_template(wanted, name="own"), job], cluster)
    assert found == (["error"] if why else [])
    assert all(why in finding["message"] for finding in audit.found)


@pytest.mark.parametrize(
    ("nodes", "expected"), [("aa", ["warning"]), ("aab", ["info"]), ("aabb", []), ("a", [])]
)
def test_replicas_share_node(audit, nodes, expected):
    assert audit("replicas-share-node", (), [node("a"), node("b"), *deployed(nodes)]) == expected


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([node("a"), pod("x-1", "a", cpu="60")], ["warning"]),
        ([node("a"), pod("x-1", "a", cpu="20")], ["info"]),
        ([node("a"), pod("x-1", "a", cpu="2")], []),
        ([node("a"), pod("x-1", "a", cpu="60", owner="DaemonSet")], []),
        ([node("a", taints=[{"key": GPU, "effect": "NoSchedule"}]), pod("x-1", "a", cpu="60")], []),
    ],
)
def test_gpu_node_untainted(audit, objects, expected):
    assert audit("gpu-node-untainted", (), objects) == expected


def test_memory_overcommitted_names_who_goes_first(audit):
    pods = [pod("high-1", "a", priority=9), pod("low-1", "a")]
    for made in pods:
        made["spec"]["containers"][0]["resources"]["limits"] = {"memory": "400Gi"}
    assert audit("memory-overcommitted", (), [node("a"), *pods]) == ["warning"]
    assert "evicts ml/low-1 and ml/high-1 first" in audit.found[0]["message"]


@pytest.mark.parametrize("state", ["state", "lastState"])
@pytest.mark.parametrize(
    ("reason", "severity", "words"),
    [("OOMKilled", "error", "limit of 1Gi"), ("Error", "warning", "cause unknown")],
)
def test_oom_killed_is_one_finding_for_all_replicas(audit, state, reason, severity, words):
    pods = [ended(pod(f"web-{n}", "a"), reason, state) for n in range(3)]
    assert audit("oom-killed", (), [node("a"), *pods]) == [severity]
    assert words in audit.found[0]["message"]


@pytest.mark.parametrize("restarted", [True, False])
def test_a_kernel_log_settles_a_kill(audit, write, restarted):
    uid, victim = "acfa3d53-2068-4b61-a754-fa21968b4201", pod("web-1", "a")
    victim["metadata"]["uid"] = uid
    messages = [
        f"oom-kill:constraint=CONSTRAINT_NONE,global_oom,task_memcg=/kubepods/pod{uid}/c,task=a,pid=4,uid=0",
        "Out of memory: Killed process 4 (a) total-vm:1kB",
    ]
    log = write("a.log", [at(0, message) for message in messages])
    assert audit(
        "oom-killed",
        (),
        [node("a"), ended(victim, "Error") if restarted else victim],
        "--logs",
        log,
    ) == ["error"]
    assert "node ran out" in audit.found[0]["message"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [(usage(peak=1100), ["error"]), (usage(mib=900), ["warning"]), (usage(peak=700), [])],
)
def test_memory_limit_too_tight(audit, write, rows, expected):
    assert (
        audit(
            "memory-limit-too-tight", [sized(limits=ONE_GIB)], (), "--usage", write("u.csv", rows)
        )
        == expected
    )


@pytest.mark.parametrize(
    ("rows", "found"), [(usage(cores=0.5), True), (usage(cores=3), False), (usage(hours=2), False)]
)
def test_over_requested(audit, write, rows, found):
    manifest = sized(requests={"cpu": "4", "memory": "256Mi"})
    assert (
        audit("over-requested", [manifest], (), "--usage", write("u.csv", rows))
        == ["warning"] * found
    )


def test_a_node_that_is_full_on_paper(audit, write):
    audit(
        "over-requested",
        (),
        [node("a"), *deployed("a", cpu="60")],
        "--usage",
        write("u.csv", usage(mib=1000)),
    )
    assert [finding["object"] for finding in audit.found] == ["Deployment/ml/web", "Node/a"]


def test_rules_that_lack_an_input_are_listed_and_no_cluster_is_sought(nodeward, write):
    result = nodeward("audit", write("app.json", sized(limits=SOUND)), "-o", "json").json
    ran = RULES.keys() - {entry["rule"] for entry in result["not_run"]}
    assert ran == {
        "no-requests",
        "best-effort-stateful",
        "heap-too-large",
        "memory-unit",
        "budget-blocks-drain",
    }
    assert result["workloads"] == [
        {"object": "Deployment/ml/web", "qos": "Guaranteed", "replicas": 1}
    ]


def test_flags_and_annotations_for_ci(nodeward, write):
    exempt = sized(name="exempt")
    exempt["metadata"]["annotations"] = {"nodeward.io/ignore": "no-requests, no-request"}
    command = (
        "audit",
        "-f",
        write("my app.yaml", yaml.dump(exempt) + "---\n" + yaml.dump(sized())),
    )
    statuses = [
        nodeward(*command, *flags).status
        for flags in [
            (),
            ("--fail-on", "warning"),
            ("--fail-on", "warning", "--ignore", "no-requests"),
        ]
    ]
    assert statuses == [0, 1, 0]
    assert "did you mean no-requests?" in nodeward(*command, "--ignore", "no-request").error
    result = nodeward(*command, "-o", "sarif")
    (finding,) = json.loads(result.out)["runs"][0]["results"]
    line = yaml.dump(exempt).count("\n") + 2
    assert finding["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20app.yaml"},
        "region": {"startLine": line},
    }
    assert "ignores no-request, which is no rule" in result.err


def test_the_manual_has_every_rule():
    manual = (Path(__file__).parents[2] / "docs/sizing.md").read_text()
    assert set(re.findall(r"^\| `([a-z]+(?:-[a-z]+)+)` \|", manual, re.M)) == RULES.keys()


def test_sound_real_manifests_give_no_finding(nodeward, shared):
    folder = shared / "datasets/k8s-manifests"
    result = nodeward(
        "audit", folder / "microservices-demo", folder / "kube-prometheus", "-o", "json"
    ).json
    assert (result["findings"], len(result["workloads"])) == ([], 18)
