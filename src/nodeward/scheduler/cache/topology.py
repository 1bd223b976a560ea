"""The nodes' labels, as arrays."""

import bisect
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nodeward.kube.meta import Expression, NodeSelector, NodeSelectorTerm
from nodeward.kube.objects import Node
from nodeward.scheduler.cache.arrays import Counts, Indices, Mask, Numbers


class Domains(NamedTuple):
    """The nodes by their value of one label. Those without it share the last domain."""

    values: list[str]
    of_node: Indices
    labelled: Mask
    single: bool
    """Whether no two nodes share a value, as with host names."""
    complete: bool
    """Whether every node has the label."""

    def totals(self, counts: Counts | Numbers, among: Mask | None = None) -> Numbers:
        """Sum the counts by domain, with zero for the last."""
        occupied = (counts != 0).nonzero()[0]
        if among is not None:
            occupied = occupied[among.take(occupied)]
        totals = np.bincount(self.of_node[occupied], counts[occupied], len(self.values) + 1)
        totals[-1] = 0
        return totals.astype(np.float64, copy=False)

    def around(self, counts: Counts | Numbers) -> Numbers:
        """Return, for each node, the total of its domain."""
        if self.single:
            return np.multiply(counts, self.labelled, dtype=np.float64)
        return self.totals(counts).take(self.of_node)


class Topology:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._domains: dict[str, Domains] = {}
        self._names = np.array([node.name for node in nodes], dtype=object)

    def domains(self, key: str) -> Domains:
        if (found := self._domains.get(key)) is None:
            labels = [node.labels.get(key) for node in self._nodes]
            values = sorted({value for value in labels if value is not None})
            number = {value: place for place, value in enumerate([*values, None])}
            of_node = np.array([number[value] for value in labels], np.intp)
            labelled = of_node < len(values)
            single, complete = len(values) == labelled.sum(), bool(labelled.all())
            found = self._domains[key] = Domains(values, of_node, labelled, single, complete)
        return found

    def labelled(self, keys: Iterable[str]) -> Mask:
        return self._all(self.domains(key).labelled for key in keys)

    def having(self, expressions: Iterable[Expression]) -> Mask:
        return self._all(map(self._accepted, expressions))

    def in_term(self, term: NodeSelectorTerm) -> Mask:
        """Return the nodes that match a term. An empty term matches none."""
        if not term.match_expressions and not term.match_fields:
            return np.zeros(len(self._nodes), np.bool_)
        return self.having(term.match_expressions) & self._all(map(self._named, term.match_fields))

    def selected(self, selector: NodeSelector | None) -> Mask:
        mask = np.full(len(self._nodes), selector is None)
        for term in selector.node_selector_terms if selector else ():
            mask |= self.in_term(term)
        return mask

    def _accepted(self, expression: Expression) -> Mask:
        domains = self.domains(expression.key)
        if expression.operator in ("In", "NotIn"):  # without a call for each of 5,000 host names
            accepted = np.full(len(domains.values) + 1, expression.operator == "NotIn")
            for value in expression.values:
                place = bisect.bisect_left(domains.values, value)
                if domains.values[place : place + 1] == [value]:
                    accepted[place] = expression.operator == "In"
        else:
            accepted = np.array([expression.accepts(value) for value in [*domains.values, None]])
        return accepted.take(domains.of_node)

    def _named(self, field: Expression) -> Mask:
        named = np.zeros(len(self._nodes), np.bool_)
        for name in field.values if field.key == "metadata.name" else ():
            named |= self._names == name
        return ~named if field.operator == "NotIn" else named

    def _all(self, masks: Iterable[Mask]) -> Mask:
        every = np.ones(len(self._nodes), np.bool_)
        for mask in masks:
            every &= mask
        return every
