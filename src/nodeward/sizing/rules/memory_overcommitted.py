"""A node's pods have memory limits that it cannot honour together."""

from collections.abc import Iterator

from nodeward.kube.quantity import MEMORY, in_units
from nodeward.scheduler.allocation import eviction_order
from nodeward.sizing.rules.rule import AuditInputs, Input, Problem, Severity, size
from nodeward.words import some_of

NAME, NEEDS = "memory-overcommitted", (Input.ALL_WORKLOADS,)
_FAR = 1.5


def check(inputs: AuditInputs) -> Iterator[Problem]:
    state = inputs.state
    for number, node in enumerate(state.nodes):
        residents, whole = state.residents[number], state.allocatable[MEMORY][number]
        limits = in_units(MEMORY, sum(r.demand.limited.get(MEMORY, 0) for r in residents))
        if not whole or limits <= whole:
            continue
        evictees = eviction_order(node, residents, inputs.usage.working_sets)
        order = [evictee.pod for evictee in evictees if evictee.evictable]
        yield Problem(
            Severity.WARNING if limits >= _FAR * whole else Severity.INFO,
            node.reference,
            None,
            f"Memory limits add up to {size(limits)}, {limits / whole:.0%} of its {size(whole)}. If its pods "
            f"use that, the kubelet evicts {some_of(order[:3]) or 'none, and the kernel kills one'} first.",
            f"Bring memory requests closer to limits; `nodeward nodes {node.name}` shows the whole order.",
        )
