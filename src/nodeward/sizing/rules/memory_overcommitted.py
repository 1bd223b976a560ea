"""A node's pods have memory limits that it cannot honour together."""

from collections.abc import Iterator

from nodeward.kube.quantity import MEMORY, in_units
from nodeward.scheduler.allocation import eviction_order
from nodeward.sizing.rules.rule import Case, Input, Problem, Severity, size
from nodeward.words import some_of

NAME, NEEDS = "memory-overcommitted", (Input.ALL_WORKLOADS,)
_FAR = 1.5


def check(case: Case) -> Iterator[Problem]:
    state = case.state
    for node, residents, whole in zip(
        state.nodes, state.residents, state.allocatable[MEMORY], strict=True
    ):
        limits = in_units(
            MEMORY, sum(resident.demand.limited.get(MEMORY, 0) for resident in residents)
        )
        if not whole or limits <= whole:
            continue
        order = [
            pod.pod
            for pod in eviction_order(node, residents, case.usage.working_sets)
            if pod.evictable
        ]
        yield Problem(
            Severity.WARNING if limits >= _FAR * whole else Severity.INFO,
            node.reference,
            None,
            f"Memory limits add up to {size(limits)}, {limits / whole:.0%} of its {size(whole)}. If its pods "
            f"use that, the kubelet evicts {some_of(order[:3]) or 'none, and the kernel kills one'} first.",
            f"Bring memory requests closer to limits; `nodeward nodes {node.name}` shows the whole order.",
        )
