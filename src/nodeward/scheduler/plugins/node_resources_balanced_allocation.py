"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be about equally full."""

import numpy as np

from nodeward.scheduler.cache.arrays import MAX_SCORE, Indices, Mask, Numbers
from nodeward.scheduler.framework import Incoming, Plugin, score_by_load
from nodeward.scheduler.plugins.node_resources_fit import usage


def score(incoming: Incoming, nodes: Indices) -> Numbers | None:
    if incoming.demand.units.keys().isdisjoint(r.name for r in incoming.profile.balanced):
        return None
    return score_by_load(_score, incoming, nodes)


def _score(incoming: Incoming, nodes: Indices) -> Numbers:
    state, wanted = incoming.state, incoming.demand.units
    names = [resource.name for resource in incoming.profile.balanced]
    usages = (usage(state, n, state.requested[n], wanted.get(n, 0), nodes) for n in names)
    found = list(filter(None, usages))
    shares = [np.minimum(used, size) / np.maximum(size, 1) for used, size in found]
    present = [size > 0 for _, size in found]
    if len(found) == 2:
        deviation = np.abs(shares[0] - shares[1]) / 2 * (present[0] & present[1])
    else:
        deviation = _deviation(np.array(shares), np.array(present))
    return np.floor((1 - deviation) * MAX_SCORE)


def _deviation(shares: Numbers, present: Mask) -> Numbers:
    """The shares' standard deviation. For two, the scheduler has a formula with other rounding."""
    count = present.sum(axis=0)
    mean = shares.sum(axis=0) / np.maximum(count, 1)
    general = np.sqrt((((shares - mean) * present) ** 2).sum(axis=0) / np.maximum(count, 1))
    spread = shares.max(axis=0) - np.where(present, shares, 1).min(axis=0)
    deviation: Numbers = np.where(count == 2, spread / 2, general)
    return deviation


PLUGIN = Plugin("NodeResourcesBalancedAllocation", score=score)
