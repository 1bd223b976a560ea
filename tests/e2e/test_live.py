"""Against a real API server, scheduler and controller manager. Only the kubelet is a stand-in."""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nodeward.kube.pods import Pod
from nodeward.kube.quantity import in_units, parse_quantity
from nodeward.kubeapi.client import Client
from nodeward.kubeapi.kubeconfig import find_target
from nodeward.kubeapi.listing import list_all
from tests.e2e.api import TESTBED, Api, RefusedError, control_plane, until
from tests.lines import at, xid
from tests.objects import GPU, budget, node, template, thing, workload
from tests.sizing.samples import usage

VERSIONS = {"Deployment": "apps/v1", "PodDisruptionBudget": "policy/v1"}
SIDECAR = {
    "name": "mesh",
    "image": "mesh",
    "restartPolicy": "Always",
    "resources": {"limits": {"cpu": "250m", "memory": "2.85Gi"}},
}


class Live:
    def __init__(self, folder):
        self.folder, self.config, self.api = folder, folder / "kubeconfig", Api(folder)

    def kubectl(self, *arguments, stdin=None):
        program = Path(os.environ.get("K8S_BIN", ""), "kubectl")
        command = [
            program,
            "--kubeconfig",
            self.config,
            "--cache-dir",
            self.folder / "cache",
            *arguments,
        ]
        return subprocess.run(
            command, input=stdin, text=True, check=True, capture_output=True
        ).stdout

    def create(self, *items):
        for item in items:
            self.api.create(item | {"apiVersion": VERSIONS.get(item["kind"], "v1")})

    def settled(self):
        """Where each pod is, once all have run or been refused a node."""
        subprocess.run([TESTBED, "settle", self.folder], check=True)
        pods = self.api.list("Pod")
        decided = all(
            p["status"].get("conditions") and "deletionTimestamp" not in p["metadata"] for p in pods
        )
        running = all(p["status"]["phase"] == "Running" for p in pods if "nodeName" in p["spec"])
        return (
            decided and running and {p["metadata"]["name"]: p["spec"].get("nodeName") for p in pods}
        )

    def await_pods(self, count):
        return until(lambda: (pods := self.settled()) and len(pods) == count and pods, "pods", 90)

    def as_user(self, user):
        config = json.loads(self.config.read_text())
        config["users"][0]["user"] = user
        return config


@pytest.fixture(scope="module")
def live():
    """Three nodes of 8 GPUs. `web` has two pods of 4 on `a`, with a budget; `c` is full."""
    with control_plane() as folder:
        cluster = Live(folder)
        cluster.create(thing("Namespace", "ml", None), node("a"))
        cluster.create(
            workload("Deployment", "web", 2, gpus=4, initContainers=[SIDECAR]),
            budget("web", maxUnavailable=1),
        )
        cluster.await_pods(2)
        cluster.create(node("b", gpus=6), node("c"))
        cluster.create(thing("Pod", "hog", spec=template(8, nodeName="c")))
        cluster.await_pods(3)
        until(
            lambda: cluster.api.list("PodDisruptionBudget")[0]["status"]["disruptionsAllowed"],
            "budget",
        )
        yield cluster


def test_nodes_has_the_figures_of_kubectl_describe(nodeward, live):
    for entry in nodeward("nodes", "--kubeconfig", live.config, "-o", "json").json["nodes"]:
        table = live.kubectl("describe", "node", entry["name"]).partition("Allocated resources:")[2]
        rows = re.findall(r"^  (\S+) +(\d\S*)(?: \(\d+%\))? +(\d\S*)", table, re.M)
        assert {"cpu", "memory", GPU} <= {name for name, *_ in rows}
        for name, *figures in rows:
            ours = [entry[side].get(name, 0) for side in ("requests", "limits")]
            assert ours == [in_units(name, parse_quantity(text)) for text in figures], name


def test_a_snapshot_and_kubectls_dumps_answer_like_the_live_cluster(nodeward, live, write):
    kinds = "nodes,pods,namespaces,services,pdb,replicasets"
    dumps = [
        write(f"dump.{form}", live.kubectl("get", kinds, "-A", "-o", form))
        for form in ("json", "yaml")
    ]
    assert nodeward("snapshot", "s.json.gz", "--kubeconfig", live.config).status == 0
    ask = ("whatif", "--each", "node", "-o", "json")
    expected = nodeward(*ask, "--kubeconfig", live.config, "--context", "testbed").json
    assert [nodeward(*ask, "--cluster", dump).json for dump in [*dumps, "s.json.gz"]] == [
        expected
    ] * 3


def test_paging(live):
    client = Client(find_target(str(live.config), None))
    assert [pod.key for pod in list_all(client, Pod, page_size=1)] == sorted(
        f"ml/{name}" for name in live.settled()
    )


def test_an_exec_plugin_gives_the_token(nodeward, live, write):
    token = live.api.headers["Authorization"].split()[1]
    script = (
        "import json, os; asked = json.loads(os.environ['KUBERNETES_EXEC_INFO']);"
        "print(json.dumps(asked | {'status': {'token': os.environ['TOKEN']}}))"
    )
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", script],
    }
    config = live.as_user({"exec": plugin | {"env": [{"name": "TOKEN", "value": token}]}})
    assert (
        len(nodeward("nodes", "--kubeconfig", write("config", config), "-o", "json").json["nodes"])
        == 3
    )
    assert (
        "401"
        in nodeward(
            "nodes", "--kubeconfig", write("config", live.as_user({"token": "wrong"}))
        ).error
    )


def test_a_missing_permission_is_named(nodeward, live, write):
    live.kubectl("create", "serviceaccount", "viewer")
    config = write(
        "config", live.as_user({"token": live.kubectl("create", "token", "viewer").strip()})
    )
    assert nodeward("nodes", "--kubeconfig", config).error.startswith(
        "missing permission: `list` on nodes"
    )
    live.kubectl("create", "clusterrole", "viewer", "--verb=list", "--resource=nodes,pods")
    live.kubectl(
        "create",
        "clusterrolebinding",
        "viewer",
        "--clusterrole=viewer",
        "--serviceaccount=default:viewer",
    )
    partial = until(
        lambda: (result := nodeward("nodes", "--kubeconfig", config)).status == 0 and result, "RBAC"
    )
    assert "storageclasses.storage.k8s.io" in partial.err
    assert (
        "poddisruptionbudgets.policy"
        in nodeward("whatif", "--drain", "a", "--kubeconfig", config).error
    )


def test_the_documented_role_is_enough(nodeward, live, write):
    manual = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    live.kubectl("apply", "-f", "-", stdin=re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
    live.kubectl("create", "serviceaccount", "reader")
    live.kubectl(
        "create",
        "clusterrolebinding",
        "reader",
        "--clusterrole=nodeward-reader",
        "--serviceaccount=default:reader",
    )
    config = write(
        "config", live.as_user({"token": live.kubectl("create", "token", "reader").strip()})
    )
    result = until(
        lambda: (result := nodeward("nodes", "--kubeconfig", config)).status == 0 and result, "RBAC"
    )
    assert result.err == ""


@pytest.mark.parametrize("namespace", ["ml", "limited"])
def test_every_workloads_qos_is_the_api_servers(nodeward, live, write, namespace):
    defaults = {"limits": [{"type": "Container", "default": {"cpu": "4", "memory": "4Gi"}}]}
    if namespace == "limited":
        live.create(
            thing("Namespace", namespace, None), thing("LimitRange", "d", namespace, spec=defaults)
        )
        until(
            lambda: live.api.call(
                "GET", f"/api/v1/namespaces/{namespace}/serviceaccounts/default", allow=[404]
            ),
            "account",
        )
    both, expected, manifests = {"cpu": "1", "memory": "1Gi"}, [], []
    sizes = [
        {},
        {"limits": both},
        {"requests": both},
        {"limits": {"cpu": "1"}},
        {"limits": {GPU: 1}},
    ]
    sizes += [{"requests": {"cpu": "0"}, "limits": both}, {"requests": {"cpu": "0", "memory": "0"}}]
    wholes = [None, {"limits": {"cpu": "8", "memory": "8Gi"}}, {"requests": {"memory": "8Gi"}}]
    for number, (app, init, whole) in enumerate(
        itertools.product(sizes, [None, *sizes[:2]], wholes)
    ):
        spec = {"containers": [{"name": "app", "image": "a", "resources": app}], "resources": whole}
        spec["initContainers"] = [{"name": "init", "image": "a", "resources": init}] * (
            init is not None
        )
        name = f"w{number:03}"
        try:
            created = live.api.create(
                thing("Pod", name, namespace, spec=spec) | {"apiVersion": "v1"}, "&dryRun=All"
            )
        except RefusedError:  # the range's defaults can exceed what the pod as a whole asks for
            continue
        expected.append(created["status"]["qosClass"])
        manifests.append(thing("Deployment", name, namespace, spec={"template": {"spec": spec}}))
    result = nodeward(
        "audit", "-f", write("all.json", manifests), "--kubeconfig", live.config, "-o", "json"
    ).json
    assert [entry["qos"] for entry in result["workloads"]] == expected
    assert len(expected) > 40


def test_the_api_server_accepts_the_patches(nodeward, live, write):
    rows = usage() + usage(container="mesh")[1:]
    patch = nodeward(
        "rightsize", "--usage", write("u.csv", rows), "--kubeconfig", live.config, "-o", "patch"
    ).out
    ways = [
        ("apply", "--server-side", "--force-conflicts", "--field-manager=nodeward", "-f"),
        ("patch", "-n", "ml", "deployment/web", "--patch-file"),
    ]
    for way in ways:
        patched = json.loads(
            live.kubectl(*way, write("patch.yaml", patch), "--dry-run=server", "-o", "json")
        )
        spec = patched["spec"]["template"]["spec"]
        for container in spec["containers"] + spec["initContainers"]:
            assert container["resources"]["requests"] == {"cpu": "110m", "memory": "200Mi"}
        assert spec["containers"][0]["resources"]["limits"] == {"memory": "260Mi", GPU: "4"}


def test_a_real_drain_goes_as_planned(nodeward, live, write):
    """Last, since it changes the cluster. One pod moves; the next has no room."""
    result = nodeward(
        "plan", write("a.log", [at(0, xid(63), "a")]), "--kubeconfig", live.config, "-o", "json"
    )
    impact = result.json["repairs"][0]["impact"]
    (moved,), (pending,) = impact["moved"], impact["pending"]

    live.kubectl("cordon", "a")
    for entry in (moved, pending):
        name = entry["pod"].removeprefix("ml/")
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        until(
            lambda n=name, e=eviction: live.api.call(
                "POST", f"/api/v1/namespaces/ml/pods/{n}/eviction", e, [429]
            ),
            name,
        )
        until(
            lambda n=name: (pods := live.settled()) and n not in pods and len(pods) == 3, name, 90
        )

    assert sorted(live.settled().values(), key=str) == [None, moved["to"], "c"]
    (waiting,) = (pod for pod in live.api.list("Pod") if "nodeName" not in pod["spec"])
    (asked,) = nodeward("fit", "--pending", "--kubeconfig", live.config, "-o", "json").json["pods"]
    assert waiting["status"]["conditions"][0]["message"] == pending["message"] == asked["message"]
