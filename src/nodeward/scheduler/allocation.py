"""Each node's requests and limits, as `kubectl describe node` has them, and its eviction order."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from nodeward.kube.objects import Node
from nodeward.kube.pods import MIRROR, Pod
from nodeward.kube.quantity import CPU, MEMORY, PODS, STORAGE, in_units, is_gpu
from nodeward.kube.requests import Demand, qos_of
from nodeward.scheduler.naming import nodes_named
from nodeward.scheduler.state import PodInfo, State

LEAST_FOR_A_GPU = {CPU: 1000, MEMORY: 1 << 30, PODS: 1}
"""With less than this free, a node's free GPUs count as stranded."""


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


class NodeAllocation(Struct, frozen=True):
    name: str
    pods: int
    allocatable: dict[str, int]
    requests: dict[str, int]
    limits: dict[str, int]
    ready: bool
    cordoned: bool
    withdrawn: dict[str, int]
    """GPUs that the device plugin has marked unhealthy: capacity above allocatable."""
    stranded: dict[str, int]
    stranded_by: list[str]
    eviction_order: list[Evictee] | UnsetType = UNSET
    eviction_order_by_usage: bool | UnsetType = UNSET
    """False if the order is only an approximation."""


class Allocation(Struct, frozen=True):
    nodes: list[NodeAllocation]
    warnings: list[str]


def allocation(
    state: State, name: str | None = None, working_sets: Mapping[str, int] | None = None
) -> Allocation:
    """`working_sets` is the memory in use, by pod."""
    nodes = []
    for number in nodes_named(state, name) if name else range(len(state.nodes)):
        node, residents = state.nodes[number], list(state.residents[number])
        entry = _of(node, residents)
        if name:
            order = eviction_order(node, residents, working_sets or {})
            by_usage = any(pod.working_set is not None for pod in order)
            entry = replace(entry, eviction_order=order, eviction_order_by_usage=by_usage)
        nodes.append(entry)
    return Allocation(nodes, state.cluster.warnings)


def _of(node: Node, residents: list[PodInfo]) -> NodeAllocation:
    allocatable = node.allocatable.units()
    shown = [CPU, MEMORY, STORAGE, *sorted(k for k in allocatable if k != PODS)]
    requests, limits = dict.fromkeys(shown, 0), dict.fromkeys(shown, 0)
    alike: Counter[Demand] = Counter(resident.demand for resident in residents)
    for demand, count in alike.items():
        for totals, amounts in [(requests, demand.requested), (limits, demand.limited)]:
            for resource, amount in amounts.items():
                totals[resource] = totals.get(resource, 0) + count * amount
    requests, limits = (
        {k: in_units(k, n) for k, n in totals.items()} for totals in (requests, limits)
    )
    free = {k: n - (len(residents) if k == PODS else requests[k]) for k, n in allocatable.items()}
    idle = {k: n for k, n in free.items() if n > 0 and is_gpu(k)}
    short = [k for k, least in LEAST_FOR_A_GPU.items() if idle and free.get(k, 0) < least]
    return NodeAllocation(
        node.name,
        len(residents),
        allocatable,
        requests,
        limits,
        node.ready,
        node.spec.unschedulable,
        {k: n - allocatable.get(k, 0) for k, n in node.gpus.items() if n > allocatable.get(k, 0)},
        idle if short else {},
        short,
    )
