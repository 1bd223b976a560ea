"""The order in which the kubelet evicts a node's pods, and in which the kernel kills them."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from nodeward.kube.objects import Node
from nodeward.kube.pods import MIRROR, Pod
from nodeward.kube.quantity import MEMORY, in_units
from nodeward.kube.requests import qos_of
from nodeward.scheduler.state import PodInfo

_CRITICAL = 2_000_000_000
_QOS_RANK = {"BestEffort": 0, "Burstable": 1, "Guaranteed": 2}
_SAFEST, _RISKIEST = -997, 1000


class Evictee(Struct, frozen=True):
    pod: str
    qos: str
    priority: int
    requests: dict[str, int]
    working_set: int | None
    oom_score_adj: dict[str, int]
    """By container."""
    evictable: bool
    """The kubelet never evicts a static or a system-critical pod."""


def eviction_order(
    node: Node, residents: Iterable[PodInfo], working_sets: Mapping[str, int]
) -> list[Evictee]:
    """Under memory pressure. The kubelet does not rank by QoS; that only stands in for usage."""
    capacity = node.capacity.units().get(MEMORY, 0)
    pods = [
        Evictee(
            pod.key,
            qos_of(pod),
            pod.priority,
            resident.demand.units,
            working_sets.get(pod.key),
            oom_score_adjustments(pod, capacity),
            pod.priority < _CRITICAL and MIRROR not in pod.metadata.annotations,
        )
        for resident in residents
        for pod in [resident.pod]
    ]
    if all(pod.working_set is None for pod in pods):
        return sorted(
            pods, key=lambda p: (not p.evictable, _QOS_RANK.get(p.qos, 0), p.priority, p.pod)
        )
    return sorted(pods, key=_kubelets_rank)


def _kubelets_rank(pod: Evictee) -> tuple[bool, bool, int, int, str]:
    excess = (pod.working_set or 0) - pod.requests.get(MEMORY, 0)
    over = pod.qos == "BestEffort" if pod.working_set is None else excess > 0
    return not pod.evictable, not over, pod.priority, -excess, pod.pod


def oom_score_adjustments(pod: Pod, capacity: int) -> dict[str, int]:
    spec, qos = pod.spec, qos_of(pod)
    lasting = [*(c for c in spec.init_containers if c.is_sidecar), *spec.containers]
    if qos == "Guaranteed" or spec.priority_class_name == "system-node-critical":
        return {container.name: _SAFEST for container in lasting}
    if qos == "BestEffort":
        return {container.name: _RISKIEST for container in lasting}
    asked = {
        c.name: in_units(
            MEMORY, c.resources.requests.get(MEMORY, c.resources.limits.get(MEMORY, 0))
        )
        for c in spec.all_containers
    }
    whole = in_units(MEMORY, spec.resources.requests.get(MEMORY, 0)) if spec.resources else 0
    shared = max(0, whole - sum(asked[c.name] for c in lasting)) // max(len(asked), 1)
    # A sidecar must not be killed before the containers that depend on it.
    smallest_app = min((asked[container.name] for container in spec.containers), default=0)
    return {
        c.name: min(
            999,
            max(3, 1000 - 1000 * (max(asked[c.name], smallest_app) + shared) // max(capacity, 1)),
        )
        for c in lasting
    }
