"""What a rule is given, and what it returns."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from nodeward.kube.pods import Pod
from nodeward.kube.requests import Demand, demand_of
from nodeward.kube.storage import PersistentVolumeClaim
from nodeward.scheduler import claims
from nodeward.scheduler.arrays import Indices, Mask, Numbers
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
