"""Requests and limits against allocatable, with the figures of `kubectl describe node`."""

from collections import Counter
from collections.abc import Sequence

from msgspec import UNSET, Struct, UnsetType

from nodeward.kube.objects import Node
from nodeward.kube.pods import MIRROR
from nodeward.kube.quantity import CPU, MEMORY, PODS, STORAGE, in_units, is_gpu
from nodeward.kube.requests import Demand, qos_of
from nodeward.scheduler.state import Resident, State
from nodeward.scheduler.whatif import nodes_named

LEAST_FOR_A_GPU = {CPU: 1000, MEMORY: 1 << 30, PODS: 1}
"""With less than this free, a node's free GPUs count as stranded."""

_CRITICAL = 2_000_000_000
_QOS_ORDER = ("BestEffort", "Burstable", "Guaranteed")


class Evictee(Struct, frozen=True):
    pod: str
    qos: str
    priority: int
    requests: dict[str, int]
    evictable: bool
    """The kubelet never evicts a static or a system-critical pod."""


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


class Allocation(Struct, frozen=True):
    nodes: list[NodeAllocation]
    warnings: list[str]


def allocation(state: State, name: str | None = None) -> Allocation:
    numbers: Sequence[int] = nodes_named(state, name) if name else range(len(state.nodes))
    nodes = [_of(state.nodes[n], list(state.residents[n]), name is not None) for n in numbers]
    return Allocation(nodes, state.cluster.warnings)


def _of(node: Node, residents: list[Resident], detailed: bool) -> NodeAllocation:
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
        _eviction_order(residents) if detailed else UNSET,
    )


def _eviction_order(residents: list[Resident]) -> list[Evictee]:
    """An approximation: the kubelet ranks by use above request, which no dump shows."""
    pods = [
        Evictee(
            r.pod.key,
            qos_of(r.pod),
            r.pod.priority,
            r.demand.units,
            r.pod.priority < _CRITICAL and MIRROR not in r.pod.metadata.annotations,
        )
        for r in residents
    ]
    rank = {qos: place for place, qos in enumerate(_QOS_ORDER)}
    return sorted(pods, key=lambda p: (not p.evictable, rank.get(p.qos, 0), p.priority, p.pod))
