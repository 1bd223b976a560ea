"""What the chart's accounts may not do."""

import msgspec
import pytest

from nodeward.errors import NodewardError
from nodeward.kubeapi.client import ApiError, Client
from nodeward.kubeapi.kubeconfig import find_target
from nodeward.kubeapi.node_health import NodeHealth, Orders
from nodeward.kubeapi.resources import MERGE_PATCH, STRATEGIC_PATCH, node_path
from nodeward.live.kubernetes.cluster_backend import KubernetesBackend
from nodeward.protocol.health import NodeHealth as Health
from nodeward.repair.flow import Phase, Record
from nodeward.scheduler.profile import DEFAULT_PROFILES
from tests.e2e.repair.rig import PLUGIN, wait
from tests.objects import pod


def client_of(identity):
    return Client(find_target(identity[-2].partition("=")[2], None))


def refusal(call, *arguments):
    with pytest.raises(ApiError) as caught:
        call(*arguments)
    assert caught.value.status in (403, 422)
    return str(caught.value)


def test_an_agent_is_confined_to_its_own_nodes_objects(fleet):
    own, other = fleet.add(2)
    agent = client_of(own.identity)

    def patch_status(node, body):
        return agent.send("PATCH", f"{node_path(node.name)}/status", body, STRATEGIC_PATCH)

    def event(name):
        about = {"kind": "Node", "name": name}
        body = {"metadata": {"generateName": "e-"}, "involvedObject": about}
        return agent.send("POST", "/api/v1/namespaces/default/events", body)

    condition = {"status": {"conditions": [{"type": "GPURepairNeeded", "status": "True"}]}}
    parked = {"metadata": {"labels": {PLUGIN: "paused"}}}
    assert all([patch_status(own, condition), patch_status(own, parked), event(own.name)])

    for attempt in [
        (NodeHealth.put, agent, other.name, "status", Health("boot")),
        (NodeHealth.create, agent, "control"),
        (patch_status, other, condition),
        (patch_status, other, parked),
        (event, other.name),
    ]:
        assert "only about its own node" in refusal(*attempt)
    for change in [
        {"metadata": {"labels": {"tier": "secure"}}},
        {"metadata": {"annotations": {"nodeward.io/repair": "x"}}},
        {"status": {"allocatable": {"nvidia.com/gpu": "99"}}},
        {"status": {"conditions": [{"type": "Ready", "status": "False"}]}},
    ]:
        assert "only its own condition" in refusal(patch_status, own, change)
    assert "cannot patch" in refusal(NodeHealth.put, agent, own.name, "spec", Orders())
    assert "cannot list" in refusal(agent.get, "/api/v1/pods")


def test_the_controller_can_only_cordon_and_evict(fleet):
    (node,) = fleet.add(1, start=False)
    fleet.run(pod("job-1", owner=None))
    controller = client_of(fleet.bed.identity("controller"))
    for change in [
        {"metadata": {"labels": {"a": "b"}}},
        {"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}},
    ]:
        assert "only a node's cordon" in refusal(
            controller.send, "PATCH", node_path(node.name), change, MERGE_PATCH
        )
    assert "cannot delete" in refusal(controller.send, "DELETE", "/api/v1/namespaces/ml/pods/job-1")
    assert "cannot list" in refusal(controller.get, "/api/v1/secrets")


def test_a_leader_that_has_been_replaced_can_write_nothing(fleet):
    (node,) = fleet.add(1)
    node.machine.fault("hang")
    fleet.nodeward("repairs", "pause")
    observer = fleet.controller()
    node.until("noticed")
    observer.stop()
    old = KubernetesBackend(
        client_of(fleet.bed.identity("controller")), DEFAULT_PROFILES, "nodeward", 300, 300
    )
    old.start(lambda: None)
    state = wait(old.snapshot, "it leads").records[node.name].repair
    old.fence()  # and here it sleeps, while its Lease is given to another
    lease = "/apis/coordination.k8s.io/v1/namespaces/nodeward/leases/nodeward"
    fleet.api.call("PATCH", lease, {"spec": {"holderIdentity": ""}})
    new = fleet.controller()
    wait(lambda: "controller_leading 1.0" in new.get("/metrics")[1], "another leads")

    with pytest.raises(NodewardError, match="409"):
        old.save(node.name, Record(msgspec.structs.replace(state, phase=Phase.DRAINING)))
    with pytest.raises(NodewardError):
        old.fence()
    old.close()
