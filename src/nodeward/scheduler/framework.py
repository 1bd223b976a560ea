"""The plugin interface: what a plugin is given, what it returns, and helpers for both."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from nodeward.kube.pods import Pod
from nodeward.kube.requests import Demand, demand_of
from nodeward.kube.storage import PersistentVolumeClaim
from nodeward.scheduler.cache import claims
from nodeward.scheduler.cache.arrays import Indices, Mask, Numbers, at
from nodeward.scheduler.profile import Profile
from nodeward.scheduler.state import PodInfo, State


class Incoming:
    """The pod being placed."""

    def __init__(
        self, pod: Pod, state: State, profile: Profile, demand: Demand | None = None
    ) -> None:
        self.pod, self.spec, self.state, self.profile = pod, pod.spec, state, profile
        self.demand = demand or demand_of(pod)

    @functools.cached_property
    def claims(self) -> Mapping[str, PersistentVolumeClaim | None]:
        """By name. None for one that does not exist."""
        return claims.claims_of(self.pod, self.state)


class Probe(Protocol):
    """A ruling for one node, as pods are taken off it or put on it in thought."""

    def change(self, resident: PodInfo, sign: int) -> None: ...

    def reasons(self) -> list[str]: ...


class FilterResult(NamedTuple):
    """One check. A node reports all its reasons from the first check that it fails."""

    refused: Mapping[str, Mask]
    """The nodes for each reason, in the scheduler's words."""
    probe: Callable[[int], Probe] | None = None
    """Given if other pods decide the outcome."""
    unresolvable: Callable[[], Mask] | bool = True
    """Where the scheduler does not try preemption after this refusal."""


class UnschedulableError(Exception):
    """The pod fails before any node is looked at."""


class Tally:
    """A probe for the usual case: a number that pods add to, and a limit on it."""

    def __init__(
        self,
        reason: str,
        start: float,
        weight: Callable[[PodInfo], float],
        refuses: Callable[[float], bool],
    ) -> None:
        self._reason, self._count, self._weight, self._refuses = reason, start, weight, refuses

    def change(self, resident: PodInfo, sign: int) -> None:
        self._count += sign * self._weight(resident)

    def reasons(self) -> list[str]:
        return [self._reason] if self._refuses(self._count) else []


def conflicts(reason: str, counts: Numbers, weight: Callable[[PodInfo], float]) -> FilterResult:
    """Refuses each node where something is in the way, which preemption may remove."""
    return FilterResult(
        {reason: counts > 0},
        lambda node: Tally(reason, counts[node], weight, lambda count: count > 0),
        unresolvable=False,
    )


Filter = Callable[[Incoming], Iterable[FilterResult]]
Scorer = Callable[[Incoming, Indices], Numbers | int | None]
"""From 0 to 100 for each of the given nodes or for all alike, or None if the rule has nothing to say."""


_LoadScorer = Callable[[Incoming, Indices], Numbers]


class _ScoresByLoad:
    def __init__(self, size: int) -> None:
        self.loads, self.scores = np.full(size, -1, np.int64), np.zeros(size, np.uint8)
        self.by_load: dict[int, int] = {}


def score_by_load(scorer: _LoadScorer, incoming: Incoming, nodes: Indices) -> Numbers:
    loads = incoming.state.loads
    known = incoming.state.remember(
        (scorer, id(incoming.profile), incoming.demand), lambda: _ScoresByLoad(len(loads))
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
