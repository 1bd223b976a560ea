"""From the released version to this one and back, with Helm and a real API server."""

import pytest

from tests import objects
from tests.e2e.api import url
from tests.e2e.repair.rig import OURS, wait
from tests.released import versions
from tests.released.upgrade import CAPS, FLEET_SIZE, ROLES, Upgrade, each_change

ENABLED = ["cordon", "drain", "repair"]


class Kubernetes:
    """The story's `Cluster`. Each process has the arguments that its version's chart gives it."""

    def __init__(self, fleet):
        self._fleet, self._bed, self._api = fleet, fleet.bed, fleet.api
        self._nodes = dict(zip(ROLES, fleet.add(len(ROLES), start=False), strict=True))
        self._sound = [f"sound-{number}" for number in range(FLEET_SIZE - len(ROLES))]
        self._identities = {}
        self.names = {role: node.name for role, node in self._nodes.items()}
        self.machines = {role: node.machine for role, node in self._nodes.items()}
        self.flags = [f"--kubeconfig={self._bed.folder / 'kubeconfig'}"]

    def close(self):
        for name in self._sound:
            self._api.call("DELETE", url("Node", name=name), allow=(404,))

    def install(self, version):
        self._bed.install(ENABLED, version.chart)
        for role, name in self.names.items():
            self._identities[role, version] = self._bed.identity("agent", name, outlasts_pod=True)

    def add_sound_nodes(self):
        status = self.health(ROLES[0])
        for name in self._sound:
            self._bed.create(objects.node(name, 4))
            made = {"apiVersion": "nodeward.io/v1", "kind": "NodeHealth"}
            self._api.call("POST", f"{OURS}/nodehealths", made | {"metadata": {"name": name}})
            self._api.call("PATCH", f"{OURS}/nodehealths/{name}/status", {"status": status})

    def start_controller(self, version):
        self._fleet.controller(*CAPS, outlasts_pod=True, environment=version.environment)

    def start_agent(self, role, version):
        node = self._nodes[role]
        node.identity = self._identities[role, version]
        node.environment |= version.environment
        node.machine.has_released_agent = version.is_released
        node.start()

    def process(self, role):
        if role == "controller":
            return self._fleet.controllers[-1].child
        return self._nodes[role].agent.child

    def _part(self, plural, role, part):
        found = self._api.call("GET", f"{OURS}/{plural}/{self.names[role]}", allow=(404,))
        return (found or {}).get(part, {})

    def record(self, role):
        return self._part("noderepairs", role, "status")

    def health(self, role):
        return self._part("nodehealths", role, "status")

    def request(self, role):
        return self._part("nodehealths", role, "spec").get("order")

    def in_service(self, role):
        return not self._nodes[role].cordoned

    def return_by_hand(self, role):
        self._bed.tool("kubectl", "uncordon", self.names[role])

    def start_work(self, roles):
        pods = {role: objects.pod(f"{role}-1", on=self.names[role], owner=None) for role in roles}
        pods["draining"]["metadata"]["annotations"] = {"lingers": "3600"}
        self._fleet.run(*pods.values())

    def begin_drain(self, role, version):
        """A person accepts the loss of the pod, which is evicted and takes long to stop."""
        self._nodes[role].until("waiting")
        version.nodeward("repairs", "approve", self.names[role], *self.flags)
        self._nodes[role].until("draining")
        pod = url("Pod", "ml", f"{role}-1")
        wait(lambda: "deletionTimestamp" in self._api.call("GET", pod)["metadata"], "the eviction")

    def end_work(self, role):
        self._api.call("DELETE", url("Pod", "ml", f"{role}-1"), {"gracePeriodSeconds": 0})


@pytest.fixture(scope="module")
def version(bed, tmp_path_factory):
    released = versions.released(tmp_path_factory.mktemp("released"))
    yield {"released": released, "present": versions.present()}
    bed.install(ENABLED)  # for the tests that follow


@pytest.fixture
def cluster(fleet):
    cluster = Kubernetes(fleet)
    yield cluster
    cluster.close()


@each_change
def test_no_fault_is_lost_no_action_is_repeated_and_every_repair_ends(
    version, cluster, first, controller, agents
):
    Upgrade(cluster).run(version[first], version[controller], version[agents])
