"""`nodeward doctor` and the chart's values for each platform, on the real control plane."""

import json

import pytest
import yaml

from nodeward.cli import agent
from nodeward.live.kubernetes.doctor import GPU_LABELS
from tests import objects
from tests.e2e.api import url
from tests.e2e.repair.clock import DAY, WrongClock
from tests.e2e.repair.rig import CHART, wait

PLATFORMS = {
    "gpu-operator": {"nvidia.com/gpu.present": "true"},
    "host-driver": {"nvidia.com/gpu.present": "true"},
    "talos": {"nvidia.com/gpu.present": "true"},
    "gke": {"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"},
    "eks": {"karpenter.k8s.aws/instance-gpu-name": "h100"},
    "bottlerocket": {"eks.amazonaws.com/instance-gpu-name": "h100"},
    "aks": {"kubernetes.azure.com/accelerator": "nvidia"},
    "amd": {"feature.node.kubernetes.io/amd-gpu": "true"},
}


def troubles(fleet):
    asked = fleet.nodeward("doctor", "-o", "json")
    found = [check for check in json.loads(asked.stdout)["checks"] if check["status"] != "ok"]
    assert all(check["fix"] for check in found)
    assert asked.returncode == any(check["status"] != "warning" for check in found)
    return {check["topic"]: check for check in found}


def test_it_finds_nothing_on_a_sound_cluster_and_each_trouble_with_its_nodes(fleet):
    assert troubles(fleet).keys() == {"controller", "agents"}
    fleet.add(1, knows_holders=True)
    fleet.controller()
    wait(lambda: not troubles(fleet), "all is well")

    (bare,) = fleet.add(1, start=False)
    (odd,) = fleet.add(
        1, "--reset-command=chroot /nowhere nvidia-smi", "--check-command=", start=False
    )
    (clock := WrongClock(fleet.folder / "clock")).shift(DAY)
    odd.environment |= clock.environment
    odd.machine.set(None, unloaded=1)
    odd.start()
    wait(lambda: "holders" in odd.health.get("setup", ()), "its agent speaks")
    kured = objects.thing("Deployment", "kured", "ml")
    template = {
        "metadata": {"labels": {"a": "b"}},
        "spec": {"containers": [{"name": "a", "image": "a"}]},
    }
    fleet.bed.create(
        kured
        | {"spec": {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": template}}
    )
    found = troubles(fleet)
    print(fleet.nodeward("doctor").stdout)
    assert {topic: (check["status"], check["nodes"]) for topic, check in found.items()} == {
        "agents": ("failed", [bare.name]),
        "driver": ("failed", [odd.name]),
        "reset": ("failed", [odd.name]),
        "test": ("warning", [odd.name]),
        "kubelet": ("warning", [odd.name]),
        "clocks": ("warning", [odd.name]),
        "other tools": ("warning", []),
    }


def test_it_sees_an_old_definition_and_a_step_that_the_account_may_not_take(fleet):
    schema = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/setup"
    fleet.controller()
    wait(lambda: fleet.status, "the controller speaks")
    try:
        fleet.bed.install([])
        removal = json.dumps([{"op": "remove", "path": schema}])
        fleet.bed.tool(
            "kubectl",
            "patch",
            "crd",
            "nodehealths.nodeward.io",
            "--type=json",
            "--field-manager=helm",
            "-p",
            removal,
        )
        found = troubles(fleet)
        assert found["permissions"]["message"].endswith(
            "nodes, create pods/eviction or patch pods."
        )
        assert "too old for NodeHealth" in found["resources"]["message"]
    finally:
        fleet.bed.install(["cordon", "drain", "repair"], CHART, "--force-conflicts")
    assert "resources" not in troubles(fleet)


def test_the_charts_own_account_may_ask_and_another_is_told_what_it_lacks(fleet):
    def asked_as(account):
        config = json.loads((fleet.bed.folder / "kubeconfig").read_text())
        config["users"][0]["user"]["token"] = fleet.bed.tool(
            "kubectl", "create", "token", account, "-n", "nodeward"
        ).strip()
        (file := fleet.folder / "kubeconfig").write_text(json.dumps(config))
        checks = json.loads(fleet.nodeward("doctor", "-o", "json", kubeconfig=file).stdout)[
            "checks"
        ]
        return [check["topic"] for check in checks if "ClusterRole" in (check["fix"] or "")]

    assert asked_as("nodeward-doctor") == []
    assert asked_as("default") == [
        "resources",
        "permissions",
        "controller",
        "agents",
        "other tools",
    ]


def agents_on(fleet):
    """The nodes with an agent's pod. That of a deleted Node stays for up to 80 s, and is left out."""
    nodes = {node["metadata"]["name"] for node in fleet.api.items(url("Node"))}
    pods = fleet.api.items(
        f"{url('Pod', 'nodeward')}?labelSelector=app.kubernetes.io/component=agent"
    )
    return nodes & {
        pod["spec"].get("nodeName") for pod in pods if "deletionTimestamp" not in pod["metadata"]
    }


def test_the_agent_lands_on_each_platforms_gpu_nodes_and_a_sites_selector_narrows_that(fleet):
    others = {"cpu": {"pool": "a"}, "emptied": {"nvidia.com/gpu.present": "false"}}
    labels = PLATFORMS | others | {"gke": PLATFORMS["gke"] | {"pool": "a"}}
    enable = ["cordon", "drain", "repair"]
    fleet.bed.create(*(objects.node(name, 0, labels=own) for name, own in labels.items()))
    try:
        wait(lambda: agents_on(fleet) == PLATFORMS.keys(), "each has an agent")
        assert troubles(fleet)["agents"]["nodes"] == sorted(PLATFORMS)
        fleet.bed.install(enable, CHART, "--set=agent.nodeSelector.pool=a")
        wait(lambda: agents_on(fleet) == {"gke"}, "only one has")
    finally:
        for name in labels:
            fleet.api.call("DELETE", url("Node", name=name))
        fleet.bed.install(enable)
    assert yaml.safe_load((CHART / "values.yaml").read_text())["agent"]["gpuLabels"] == [
        *GPU_LABELS
    ]


@pytest.mark.parametrize(
    "platform", sorted(path.stem for path in CHART.parent.glob("values/*.yaml"))
)
def test_each_platforms_values_make_a_pod_that_the_server_and_the_agent_accept(bed, platform):
    flags = (
        "--set=image.repository=n",
        "--set=enable={cordon,drain,repair}",
        "--set=monitoring.dashboard=true",
    )
    values = CHART.parent / "values" / f"{platform}.yaml"
    text = bed.tool(
        "helm",
        "template",
        "nodeward",
        CHART,
        "-n",
        "nodeward",
        "--kube-version=1.34.3",
        "-f",
        values,
        *flags,
    )
    items = {
        (item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(text) if item
    }
    agents = items["DaemonSet", "nodeward-agent"]
    agents["metadata"]["name"] = platform
    bed.api.call(
        "POST",
        "/apis/apps/v1/namespaces/nodeward/daemonsets?dryRun=All&fieldValidation=Strict",
        agents,
    )
    _, *arguments = agents["spec"]["template"]["spec"]["containers"][0]["args"]
    assert agent.command.make_context("agent", arguments).params["reboot_command"]
    assert json.loads(items["ConfigMap", "nodeward-dashboard"]["data"]["nodeward.json"])["panels"]
    assert platform in PLATFORMS
