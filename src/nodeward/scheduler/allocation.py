"""Requests and limits against allocatable, with the figures of `kubectl describe node`."""

from collections import Counter
from collections.abc import Mapping

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from nodeward.kube.objects import Node
from nodeward.kube.quantity import CPU, MEMORY, PODS, STORAGE, in_units, is_gpu
from nodeward.kube.requests import Demand
from nodeward.scheduler.eviction import Evictee, eviction_order
from nodeward.scheduler.naming import nodes_named
from nodeward.scheduler.state import PodInfo, State

LEAST_FOR_A_GPU = {CPU: 1000, MEMORY: 1 << 30, PODS: 1}
"""With less than this free, a node's free GPUs count as stranded."""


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
