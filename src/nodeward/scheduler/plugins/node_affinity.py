"""NodeAffinity: `nodeSelector`, and required and preferred node affinity."""

from collections.abc import Iterator

from nodeward.kube.meta import equalities
from nodeward.scheduler.cache.arrays import Indices, Mask, Numbers, normalized
from nodeward.scheduler.framework import FilterResult, Incoming, Plugin, UnschedulableError

REASON = "node(s) didn't match Pod's node affinity/selector"
NOT_NAMED = "node(s) didn't satisfy plugin(s) [NodeAffinity]"


def pre_filter(incoming: Incoming) -> Iterator[FilterResult]:
    """Rule out all other nodes, if every term names its own."""
    required = incoming.spec.affinity.node_affinity.required
    if not required or not required.node_selector_terms:
        return
    names: set[str] = set()
    for term in required.node_selector_terms:
        fields = term.match_fields
        lists = [set(f.values) for f in fields if (f.key, f.operator) == ("metadata.name", "In")]
        if not lists:
            return
        names |= set.intersection(*lists)
    if not names:
        raise UnschedulableError("pod affinity terms conflict")
    others, number = incoming.state.everywhere.copy(), incoming.state.number
    others[[number[name] for name in names if name in number]] = False
    yield FilterResult({NOT_NAMED: others})


def mismatched(incoming: Incoming) -> Mask | None:
    """Return the nodes whose labels do not suit the pod, or None if it takes any node."""
    selector, required = incoming.spec.node_selector, incoming.spec.affinity.node_affinity.required
    if not selector and required is None:
        return None
    topology = incoming.state.topology
    return incoming.state.remember(
        (__name__, tuple(selector.items()), required),
        lambda: ~(topology.having(equalities(selector)) & topology.selected(required)),
    )


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    if (nodes := mismatched(incoming)) is not None:
        yield FilterResult({REASON: nodes})


def score(incoming: Incoming, nodes: Indices) -> Numbers | None:
    state, preferred = incoming.state, incoming.spec.affinity.node_affinity.preferred
    if not preferred:
        return None

    def weights() -> Numbers:
        total = state.zeros()
        for term in preferred:
            total[state.topology.in_term(term.preference)] += term.weight
        return total

    return normalized(state.remember((__name__, preferred), weights).take(nodes))


PLUGIN = Plugin("NodeAffinity", filter_nodes, score, weight=2, pre_filter=pre_filter)
