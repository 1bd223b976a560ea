"""Which pods a selector matches and which selectors match a pod, without trying them all."""

from collections import defaultdict
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from nodeward.kube.cluster import Cluster
from nodeward.kube.meta import Expression, Labels, Selector
from nodeward.kube.pods import Pod
from nodeward.scheduler.cache.arrays import Counts
from nodeward.scheduler.state import PodInfo, State

T = TypeVar("T")
_FEW = 500


class PodSet(NamedTuple):
    """The pods with certain labels in certain namespaces."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None
    with_terminating: bool = True

    def has(self, pod: Pod, cluster: Cluster) -> bool:
        if not self.selector.matches(pod.metadata.labels):
            return False
        if not self.with_terminating and pod.terminating:
            return False
        if pod.namespace in self.namespaces:
            return True
        selector = self.namespace_selector
        return selector is not None and selector.matches(cluster.namespace_labels(pod.namespace))


class SelectorIndex(Generic[T]):
    """Files each item under one label that its selector insists on."""

    def __init__(self) -> None:
        self._by_label: dict[tuple[str, str], list[T]] = {}
        self._others: list[T] = []

    def add(self, selector: Selector, item: T) -> None:
        if not (anchors := _insisted_on(selector)):
            self._others.append(item)
            return
        # The least used so far, so that a label which every workload has is soon avoided.
        anchor = min(
            anchors, key=lambda e: sum(len(self._by_label.get((e.key, v), ())) for v in e.values)
        )
        for value in set(anchor.values):
            self._by_label.setdefault((anchor.key, value), []).append(item)

    def candidates(self, labels: Labels) -> list[T]:
        """Every item whose selector matches, and a few more."""
        found = self._others.copy()
        for items in map(self._by_label.get, labels.items()):
            if items:
                found += items
        return found


def _insisted_on(selector: Selector) -> list[Expression]:
    return [expression for expression in selector.expressions if expression.operator == "In"]


class PodCounts:
    """For each set of pods that was asked about, how many of them are on each node."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._counts: dict[tuple[PodSet, ...], Counts] = {}
        self._watched: SelectorIndex[tuple[tuple[PodSet, ...], Counts]] = SelectorIndex()
        self._by_label: dict[str, dict[str, set[PodInfo]]] = {}

    def count(self, *sets: PodSet) -> Counts:
        """Count, by node, the pods that are in all of the sets. The array stays up to date."""
        if (counts := self._counts.get(sets)) is None:
            nodes = [resident.node for resident in self.members(*sets)]
            counts = np.bincount(nodes, minlength=len(self._state.nodes)).astype(np.int32)
            self._counts[sets] = counts
            self._watched.add(sets[0].selector, (sets, counts))
        return counts

    def members(self, *sets: PodSet) -> list[PodInfo]:
        found: list[PodInfo] | None = None
        for e in sorted(_insisted_on(sets[0].selector), key=lambda e: e.key not in self._by_label):
            group = [r for value in set(e.values) for r in self._with_key(e.key).get(value, ())]
            found = group if found is None else min(found, group, key=len)
            if len(found) <= _FEW:  # not worth a pass over all pods to index another label
                break
        if found is None:
            found = list(self._state.all_residents())
        return [resident for resident in found if self._in_all(sets, resident.pod)]

    def _with_key(self, key: str) -> dict[str, set[PodInfo]]:
        if key not in self._by_label:
            by_value = self._by_label[key] = defaultdict(set)
            for resident in self._state.in_dump_order:
                if (value := resident.pod.metadata.labels.get(key)) is not None:
                    by_value[value].add(resident)
        return self._by_label[key]

    def _in_all(self, sets: tuple[PodSet, ...], pod: Pod) -> bool:
        cluster = self._state.cluster
        if len(sets) == 1:
            return sets[0].has(pod, cluster)
        return all(each.has(pod, cluster) for each in sets)

    def update(self, resident: PodInfo, sign: int) -> None:
        labels = resident.pod.metadata.labels
        for key, by_value in self._by_label.items():
            if (value := labels.get(key)) is not None:
                (by_value[value].add if sign > 0 else by_value[value].remove)(resident)
        for sets, counts in self._watched.candidates(labels):
            if self._in_all(sets, resident.pod):
                counts[resident.node] += sign
