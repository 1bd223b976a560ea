import pytest

from tests.objects import claim, node, pod
from tests.scheduler.states import state_of

FULL = "0/1 nodes are available: 1 Insufficient cpu."
NO_CLAIM = '0/1 nodes are available: persistentvolumeclaim "gone" not found.'
NO_HELP = "preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."


def node_of(version, name="a"):
    made = node(name)
    made["status"]["nodeInfo"] = {"kubeletVersion": version}
    return made


@pytest.mark.parametrize(
    ("kubelets", "version"),
    [
        (["v1.34.3"], (1, 34)),
        (["v1.9.1", "v1.33.4-eks-99d6cc0", "v1.32.0+k3s1"], (1, 33)),
        (["", "unknown"], (1, 34)),
    ],
)
def test_the_newest_kubelet_gives_the_version(kubelets, version):
    state = state_of(*(node_of(text, f"n{number}") for number, text in enumerate(kubelets)))
    assert state.features.version == version


@pytest.mark.parametrize(
    ("version", "messages"),
    [
        ("v1.34.3", [f"{FULL} no new claims to deallocate, {NO_HELP}", f"{NO_CLAIM} not found"]),
        ("v1.33.4", [f"{FULL} {NO_HELP}", f"{NO_CLAIM} {NO_HELP}"]),
    ],
)
def test_messages_follow_the_version(nodeward, write, version, messages):
    cluster = [node_of(version), pod("big-0", cpu="100"), pod("db-0", volumes=claim("gone"))]
    result = nodeward("fit", "--pending", "--cluster", write("c.json", cluster), "-o", "json")
    assert [each["message"] for each in result.json["pods"]] == messages


@pytest.mark.parametrize("command", ["fit", "whatif --drain a", "whatif --each node", "audit"])
@pytest.mark.parametrize(("version", "told"), [("1.34", 0), ("1.37", 1), ("1.30", 0)])
def test_a_later_version_is_told_that_it_was_not_checked(nodeward, write, command, version, told):
    dump = write("c.json", [node_of(f"v{version}.0"), pod("web-0", "a")])
    nodeward("snapshot", "saved.json", "--cluster", dump)
    for cluster in (dump, "saved.json"):
        warnings = nodeward(*command.split(), "--cluster", cluster, "-o", "json").json["warnings"]
        assert sum(f"Kubernetes {version}, and nodeward was" in each for each in warnings) == told
