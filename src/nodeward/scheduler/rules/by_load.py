"""Keeps the scores that depend on nothing but the pod's demand and each node's own load.

Between two pods of one size only a few nodes change, so only those are scored again.
"""

from collections.abc import Callable

import numpy as np

from nodeward.scheduler.arrays import Indices, Numbers
from nodeward.scheduler.rules.ruling import Incoming

_LoadScorer = Callable[[Incoming, Indices], Numbers]


def kept(scorer: _LoadScorer, incoming: Incoming, nodes: Indices) -> Numbers:
    state = incoming.state
    versions, scores = state.remember(
        (scorer, id(incoming.profile), incoming.demand),
        lambda: (np.full_like(state.versions, -1), np.zeros(len(state.nodes), np.uint8)),
    )
    if len(stale := (versions != state.versions).nonzero()[0]):
        scores[stale], versions[:] = scorer(incoming, stale), state.versions
    return scores.take(nodes).astype(np.float64)
