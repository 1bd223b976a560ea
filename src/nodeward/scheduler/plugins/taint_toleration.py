"""TaintToleration: NoSchedule and NoExecute taints keep pods off; PreferNoSchedule ones deter."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from nodeward.kube.pods import Taint
from nodeward.scheduler.cache.arrays import MAX_SCORE, Indices, Mask, Numbers, normalized
from nodeward.scheduler.framework import FilterResult, Incoming, Plugin
from nodeward.scheduler.state import State

REASON = "node(s) had untolerated taint(s)"


class Untolerated(NamedTuple):
    blocking: dict[Taint, list[int]]
    blocked: Mask
    deterrents: Numbers
    deterred: bool = False


def _nodes_by_taint(state: State) -> dict[Taint, list[int]]:
    nodes = defaultdict(list)
    for number, node in enumerate(state.nodes):
        for taint in node.spec.taints:
            nodes[taint].append(number)
    return nodes


def untolerated(incoming: Incoming) -> Untolerated:
    state, tolerations = incoming.state, incoming.spec.tolerations

    def find() -> Untolerated:
        found = Untolerated({}, ~state.everywhere, state.zeros())
        for taint, nodes in state.remember(__name__, lambda: _nodes_by_taint(state)).items():
            if any(toleration.tolerates(taint) for toleration in tolerations):
                continue
            if taint.effect == "PreferNoSchedule":
                found.deterrents[nodes] += 1
            else:
                found.blocking[taint], found.blocked[nodes] = nodes, True
        return found._replace(deterred=bool(found.deterrents.any()))

    return state.remember((__name__, tolerations), find)


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    # The node controller taints a dead node as unreachable.
    yield FilterResult({REASON: untolerated(incoming).blocked | incoming.state.dead})


def score(incoming: Incoming, nodes: Indices) -> Numbers | int:
    found = untolerated(incoming)
    if not found.deterred:
        return MAX_SCORE
    return MAX_SCORE - normalized(found.deterrents.take(nodes))


PLUGIN = Plugin("TaintToleration", filter_nodes, score, weight=3)
