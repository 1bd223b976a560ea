"""Keeps the scores that depend on nothing but the pod's demand and each node's own load.

Between two pods of one size only a few nodes change, often to a load that was scored before.
"""

from collections.abc import Callable

import numpy as np

from nodeward.scheduler.arrays import Indices, Numbers, at
from nodeward.scheduler.plugins.ruling import Incoming

_LoadScorer = Callable[[Incoming, Indices], Numbers]


class _Kept:
    def __init__(self, size: int) -> None:
        self.loads, self.scores = np.full(size, -1, np.int64), np.zeros(size, np.uint8)
        self.by_load: dict[int, int] = {}


def kept(scorer: _LoadScorer, incoming: Incoming, nodes: Indices) -> Numbers:
    loads = incoming.state.loads
    known = incoming.state.remember(
        (scorer, id(incoming.profile), incoming.demand), lambda: _Kept(len(loads))
    )
    stale = (known.loads != loads).nonzero()[0]
    if len(stale) == 1:
        node = stale.item()
        if (load := loads.item(node)) not in known.by_load:
            known.by_load[load] = int(scorer(incoming, stale)[0])
        known.loads[node], known.scores[node] = load, known.by_load[load]
    elif len(stale):
        known.loads[:], known.scores[stale] = loads, scorer(incoming, stale)
    return at(known.scores, nodes).astype(np.float64)
