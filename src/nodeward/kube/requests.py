"""What a pod asks for, by the scheduler's formula, and its QoS class."""

import functools
from collections.abc import Iterable, Mapping

from msgspec import Struct

from nodeward.kube.pods import Container, Pod, PodSpec, Requirements
from nodeward.kube.quantity import CPU, MEMORY, Resources, in_units, is_gpu

Amounts = dict[str, int]

_UNSTATED = {CPU: 100, MEMORY: (200 << 20) * 1000}
"""What scoring takes a container to want if it does not say."""


def is_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith("hugepages-")


def combine(
    apps: Iterable[Mapping[str, int]], inits: Iterable[tuple[Mapping[str, int], bool]]
) -> Amounts:
    """The most that runs at once: the apps with every sidecar, or one init container with the
    sidecars that started before it. Each of `inits` comes with whether it is a sidecar."""
    sidecars: Amounts = {}
    peak: Amounts = {}
    for amounts, is_sidecar in inits:
        running = _sum([sidecars, amounts])
        sidecars, peak = running if is_sidecar else sidecars, _max([peak, running])
    return _max([peak, _sum([sidecars, *apps])])


def _sum(parts: Iterable[Mapping[str, int]]) -> Amounts:
    total: Amounts = {}
    for part in parts:
        for resource, amount in part.items():
            total[resource] = total.get(resource, 0) + amount
    return total


def _max(parts: Iterable[Mapping[str, int]]) -> Amounts:
    most: Amounts = {}
    for part in parts:
        for resource, amount in part.items():
            most[resource] = max(most.get(resource, 0), amount)
    return most


class Demand(Struct, frozen=True, eq=False):
    """One pod's needs. Pods that ask alike share one, so it compares by identity."""

    __hash__ = object.__hash__

    requested: Resources
    limited: Resources
    units: Amounts
    """`requested` as the scheduler counts it, without zeros."""
    scored_resident: Amounts
    """CPU and memory as scoring counts them for a pod on a node."""
    scored_incoming: Amounts
    """All resources as scoring counts them for the pod being placed."""
    gpus: int


# What each container may hold: its spec, and during a resize, what the kubelet has given it.
_Holding = tuple[Requirements, ...]


def demand_of(pod: Pod) -> Demand:
    spec, status = pod.spec, pod.status
    given: dict[str, _Holding] = {
        s.name: (s.resources, Requirements(s.allocated_resources))
        for s in status.container_statuses + status.init_container_statuses
        if s.resources is not None
    }
    infeasible = bool(given) and "Infeasible" in [
        c.reason for c in status.conditions if c.type == "PodResizePending"
    ]

    def holding(container: Container) -> _Holding:
        held = given.get(container.name, ())
        return held if held and infeasible else (*held, container.resources)

    inits = [
        (holding(c), True) if c.is_sidecar else ((c.resources,), False)
        for c in spec.init_containers
    ]
    apps = tuple(map(holding, spec.containers))
    return _demand(apps, tuple(inits), spec.resources, spec.overhead)


@functools.lru_cache(maxsize=1 << 16)
def _demand(
    apps: tuple[_Holding, ...],
    inits: tuple[tuple[_Holding, bool], ...],
    whole: Requirements | None,
    overhead: Resources,
) -> Demand:
    def total(side: str, unstated: Amounts, pod_level: Mapping[str, int]) -> Amounts:
        def of(holding: _Holding) -> Amounts:
            amounts = _max(getattr(part, side) for part in holding)
            if side == "requests":
                # The API server copies a missing request from the limit; a typed file may not.
                amounts = {**holding[-1].limits, **amounts}
            return unstated | amounts

        amounts = combine(map(of, apps), [(of(holding), sidecar) for holding, sidecar in inits])
        return amounts | {name: n for name, n in pod_level.items() if is_pod_level(name)}

    whole = whole or Requirements()
    requests = _sum([total("requests", {}, whole.requests), overhead])
    limits = total("limits", {}, whole.limits)
    limits = _sum([limits, {name: n for name, n in overhead.items() if limits.get(name)}])
    # With pod-level requests, only a resource that nothing at all asks for gets the stand-in.
    missing = {k: v for k, v in _UNSTATED.items() if not whole.requests or k not in requests}
    resident = _units(_sum([total("requests", missing, whole.requests), overhead]))
    units = {name: count for name, count in _units(requests).items() if count}
    return Demand(
        Resources(requests),
        Resources(limits),
        units,
        {name: resident.get(name, 0) for name in _UNSTATED},
        _units(_sum([total("requests", _UNSTATED, {}), overhead])),
        sum(count for name, count in units.items() if is_gpu(name)),
    )


def _units(amounts: Amounts) -> Amounts:
    return {name: in_units(name, amount) for name, amount in amounts.items()}


def container_totals(spec: PodSpec, side: str) -> Amounts:
    """Total the containers' stated `requests` or `limits`, without the pod's own or its overhead."""
    return combine(
        [getattr(container.resources, side) for container in spec.containers],
        [(getattr(c.resources, side), c.is_sidecar) for c in spec.init_containers],
    )


def qos_of(pod: Pod) -> str:
    """Return the QoS class of a pod that has its defaults."""
    if pod.status.qos_class:
        return pod.status.qos_class
    whole = pod.spec.resources
    parts = [whole] if whole else [container.resources for container in pod.spec.all_containers]
    pairs = [
        (part.requests.get(name, part.limits.get(name, 0)), part.limits.get(name, 0))
        for part in parts
        for name in (CPU, MEMORY)
    ]
    if not any(map(any, pairs)):
        return "BestEffort"
    return "Guaranteed" if all(request == limit > 0 for request, limit in pairs) else "Burstable"
