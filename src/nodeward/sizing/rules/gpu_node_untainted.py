"""Pods without GPUs use up a GPU node's CPU or memory."""

from collections.abc import Iterator

from nodeward.kube.quantity import CPU, MEMORY, amount
from nodeward.sizing.rules.rule import Case, Input, Problem, Severity
from nodeward.words import counted, some_of

NAME, NEEDS = "gpu-node-untainted", (Input.ALL_WORKLOADS,)
_MUCH = 0.25


def check(case: Case) -> Iterator[Problem]:
    state = case.state
    for number, node in enumerate(state.nodes):
        if not (gpus := node.gpus) or any(
            t.effect != "PreferNoSchedule" and not t.key.startswith("node.kubernetes.io/")
            for t in node.spec.taints
        ):
            continue
        guests = [
            r for r in state.residents[number] if not r.demand.gpus and not r.pod.belongs_to_node
        ]
        held = {
            name: sum(guest.demand.units.get(name, 0) for guest in guests) for name in (CPU, MEMORY)
        }
        shares = {name: held[name] / max(state.allocatable[name][number], 1) for name in held}
        if shares[name := max(shares, key=shares.__getitem__)] < _MUCH:
            continue
        free = int(
            sum(max(0, state.allocatable[k][number] - state.requested[k][number]) for k in gpus)
        )
        left = max(0, state.allocatable[name][number] - state.requested[name][number])
        # A free GPU is in danger if less than half of its fair share is left for it.
        starved = left < free * state.allocatable[name][number] / sum(gpus.values()) / 2
        largest = [r.pod.key for r in sorted(guests, key=lambda r: -r.demand.units.get(name, 0))]
        yield Problem(
            Severity.WARNING if starved else Severity.INFO,
            node.reference,
            None,
            f"It has no taint, and pods without GPUs ({some_of(largest, 2)}) hold {amount(name, held[name])}, "
            f"{shares[name]:.0%} of it. That leaves {amount(name, left)} for {counted(free, 'free GPU')}.",
            f"Taint it {next(iter(gpus))}=present:NoSchedule, once GPU pods tolerate that.",
        )
