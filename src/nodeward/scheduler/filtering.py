"""Applies the filters to all nodes at once, and to one node as its pods change."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from nodeward.scheduler.cache.arrays import Mask, union
from nodeward.scheduler.framework import FilterResult, Incoming
from nodeward.scheduler.plugins.order import FILTERS
from nodeward.scheduler.state import PodInfo

_Refusal = tuple[list[str], FilterResult]


class NodeProbe:
    """All the rulings for one node, as pods are taken off it or put on it in thought."""

    def __init__(self, rulings: list[FilterResult], node: int, nominated: list[PodInfo]) -> None:
        self._nominated = nominated
        self._checks = [
            (ruling, ruling.probe(node) if ruling.probe else None, fixed)
            for ruling in rulings
            if (fixed := [why for why, nodes in ruling.refused.items() if nodes[node]])
            or ruling.probe
        ]

    def change(self, residents: Iterable[PodInfo], sign: int) -> None:
        for resident in residents:
            for _, probe, _ in self._checks:
                if probe:
                    probe.change(resident, sign)

    def refusal(self) -> _Refusal | None:
        """The pod must fit both with the nominated pods and, as they may never come, without."""
        if not self._nominated:
            return self._first_refusal()
        self.change(self._nominated, 1)
        with_them = self._first_refusal()
        self.change(self._nominated, -1)
        return with_them or self._first_refusal()

    def _first_refusal(self) -> _Refusal | None:
        for ruling, probe, fixed in self._checks:
            if reasons := probe.reasons() if probe else fixed:
                return reasons, ruling
        return None


class Filtering:
    """Raises `UnschedulableError` for a pod that fails before any node is looked at."""

    def __init__(self, incoming: Incoming) -> None:
        self.incoming, state, pod = incoming, incoming.state, incoming.pod
        self.rulings = [ruling for rule in FILTERS for ruling in rule(incoming)]
        self.nominated: dict[int, list[PodInfo]] = defaultdict(list)
        """The pods for which room is held against this one, by node."""
        for key, other in state.nominated.items():
            if other.pod.priority >= pod.priority and key != pod.key:
                self.nominated[other.node].append(other)
        self._held = {node: self.probe(node).refusal() for node in self.nominated}

        refused = ~state.everywhere
        for ruling in self.rulings:
            for nodes in ruling.refused.values():
                refused |= nodes
        for node, refusal in self._held.items():
            refused[node] = refusal is not None
        self.feasible: Mask = ~refused

    def probe(self, node: int) -> NodeProbe:
        return NodeProbe(self.rulings, node, self.nominated.get(node, []))

    def diagnose(self) -> tuple[Counter[str], Mask]:
        """How many nodes report each reason, and the nodes where preemption is worth a try."""
        tally: Counter[str] = Counter()
        unreported, hopeful = ~self.feasible, ~self.incoming.state.everywhere
        unreported[list(self._held)] = False
        for ruling in self.rulings:
            failing = unreported & union(ruling.refused.values())
            if failing.any():
                tally.update({why: int((n & failing).sum()) for why, n in ruling.refused.items()})
                hopeful |= failing & ~_hopeless(ruling)
                unreported &= ~failing
        for node, refusal in self._held.items():
            if refusal:
                tally.update(refusal[0])
                hopeful[node] = not np.broadcast_to(_hopeless(refusal[1]), hopeful.shape)[node]
        return +tally, hopeful


def _hopeless(ruling: FilterResult) -> Mask | np.bool_:
    return ruling.unresolvable() if callable(ruling.unresolvable) else np.bool_(ruling.unresolvable)


def summary(node_count: int, tally: Counter[str]) -> str:
    """`0/3 nodes are available: 1 Too many pods, 2 Insufficient cpu.`"""
    reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in tally.items() if count))
    return f"0/{node_count} nodes are available: {reasons}."
