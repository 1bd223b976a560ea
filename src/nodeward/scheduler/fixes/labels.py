"""Corrects a node selector or required node affinity so that a given node matches."""

import difflib
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from nodeward.errors import nearest
from nodeward.kube.meta import Expression, NodeSelector, NodeSelectorTerm, equalities
from nodeward.kube.objects import Node
from nodeward.kube.pods import PodSpec
from nodeward.scheduler.arrays import Numbers
from nodeward.scheduler.plugins.ruling import Incoming
from nodeward.scheduler.state import State

_UNLIKE = 0.01


def closeness(incoming: Incoming) -> Numbers:
    """1 for a node that matches, and the less the more its labels differ."""
    state, required = incoming.state, incoming.spec.affinity.node_affinity.required
    close = _closeness(state, equalities(incoming.spec.node_selector))
    if required and required.node_selector_terms:
        terms = required.node_selector_terms
        close *= np.max([_closeness(state, term.match_expressions) for term in terms], axis=0)
    return close


def _closeness(state: State, expressions: Iterable[Expression]) -> Numbers:
    close = state.zeros() + 1
    for expression in expressions:
        key = expression.key
        if expression.operator == "In" and not state.topology.domains(key).values:
            key = nearest(key, {known for node in state.nodes for known in node.labels}) or key
        domains = state.topology.domains(key)
        likeness = [_likeness(expression, value) for value in [*domains.values, None]]
        close *= np.array(likeness).take(domains.of_node)
    return close


def _likeness(expression: Expression, value: str | None) -> float:
    if expression.accepts(value):
        return 1
    if value is None or expression.operator != "In":
        return _UNLIKE
    ratios = (
        difflib.SequenceMatcher(None, w.casefold(), value.casefold()).ratio()
        for w in expression.values
    )
    return _UNLIKE + 0.9 * max(ratios, default=0)


def corrected(spec: PodSpec, node: Node) -> tuple[PodSpec, list[str]]:
    kept, changes = _correct(equalities(spec.node_selector), node, "the node selector")
    spec = replace(
        spec, node_selector={expression.key: expression.values[0] for expression in kept}
    )
    if (required := spec.affinity.node_affinity.required) and required.node_selector_terms:
        options = [
            (_correct(term.match_expressions, node, "the node affinity"), term.match_fields)
            for term in required.node_selector_terms
        ]
        (kept, more), fields = min(options, key=lambda option: len(option[0][1]))
        if more:
            term = NodeSelector((NodeSelectorTerm(kept, fields),)) if kept or fields else None
            affinity = replace(spec.affinity.node_affinity, required=term)
            spec = replace(spec, affinity=replace(spec.affinity, node_affinity=affinity))
            changes += more
    return spec, changes


def _correct(
    expressions: Iterable[Expression], node: Node, where: str
) -> tuple[tuple[Expression, ...], list[str]]:
    kept, changes = [], []
    for expression in expressions:
        if expression.accepts(node.labels.get(expression.key)):
            kept.append(expression)
        elif expression.operator == "In" and (key := _meant_key(expression, node)):
            kept.append(Expression(key, "In", (node.labels[key],)))
            changes.append(f"change {expression} to {kept[-1]} in {where}")
        else:
            changes.append(f"drop {expression} from {where}")
    return tuple(kept), changes


def _meant_key(expression: Expression, node: Node) -> str | None:
    if expression.key in node.labels:
        return expression.key
    # Only a slip in the key, or in the value: with both different it is another label.
    with_value = [key for key, value in node.labels.items() if value in expression.values]
    suffixed = (key for key in with_value if key.endswith(f"/{expression.key}"))
    return next(suffixed, None) or nearest(expression.key, with_value)
