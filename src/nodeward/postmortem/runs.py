"""A job's runs, as its cluster manager tells of them. Times are epoch seconds."""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

HANGS_FOR = 35 * 60
"""A job can outlive its fault by a collective's time-out: 10 minutes in PyTorch, and 30 before 2.1."""
DIES_WITHIN = 120
_TOGETHER = 60
"""The survivors of a gang may exit before the pod that was stopped has used up its grace period."""


class Ending(Enum):
    PENDING = auto()
    RUNNING = auto()
    COMPLETED = auto()
    FAILED = auto()
    """It exited with an error, or on a signal, and the cluster manager knows no more."""
    GONE = auto()
    """Only others' records remember it."""
    MEMORY_LIMIT = auto()
    NODE_MEMORY = auto()
    EVICTED = auto()
    PREEMPTED = auto()
    TIME_LIMIT = auto()
    NODE_LOST = auto()
    CANCELLED = auto()

    @property
    def is_death(self) -> bool:
        return self not in (Ending.PENDING, Ending.RUNNING, Ending.COMPLETED)

    @property
    def is_explained(self) -> bool:
        return self.is_death and self not in (Ending.FAILED, Ending.GONE)

    @property
    def is_for_memory(self) -> bool:
        return self in (Ending.MEMORY_LIMIT, Ending.NODE_MEMORY)


class Rank(Struct, frozen=True):
    """One pod's run, or a Slurm job's on one of its nodes. None is what is not known."""

    name: str
    node: str
    ending: Ending
    start: float | None = None
    end: float | None = None
    said: str = ""
    """The cluster manager's own words for the ending."""
    exit_code: int | None = None
    gpus: int | None = None
    """How many of the node's it had, at the least."""
    cards: Collection[str] | None = None
    """Their PCI addresses or UUIDs."""
    uid: str = ""
    memory_advice: str = ""
    """What to change, should it have reached its memory limit."""
    held_since: float | None = None
    """When its pod got the GPUs, if this run is a restart of a container."""
    owner: str = ""
    """The workload of a pod that may be gone, as `Kind/namespace/name`."""
    slack: float = 0
    """By how many seconds `end` may be late."""


class Attempt(NamedTuple):
    """The ranks that ran together."""

    job: str
    ranks: Sequence[Rank]
    slurm: bool = False
    failed_steps: Sequence[float] = ()
    """When steps failed that a completed job outlived."""
    title: str = ""
    """What to call the job for people, if `job` would mislead them."""

    @property
    def nodes(self) -> list[str]:
        return sorted({rank.node for rank in self.ranks if rank.node})

    @property
    def first_to_die(self) -> Rank | None:
        """The rank that failed first. Of those that died together, it is one whose death is explained.

        A deletion explains nothing, since an operator deletes the rest of a gang that has failed.
        """
        dead = sorted((rank for rank in self.ranks if rank.ending.is_death), key=_end)
        for rank in dead:
            is_timely = not rank.end or rank.end <= _end(dead[0]) + _TOGETHER
            if is_timely and rank.ending.is_explained and rank.ending is not Ending.CANCELLED:
                return rank
        return dead[0] if dead else None


def _end(rank: Rank) -> float:
    return rank.end or math.inf


def attempts_of(job: str, ranks: Iterable[Rank]) -> list[Attempt]:
    """Group pods that work together, the oldest first. One that begins after a death is of the next attempt."""
    groups: list[list[Rank]] = [[]]
    waiting, death = [], math.inf
    for rank in sorted(ranks, key=lambda rank: rank.start or rank.end or math.inf):
        if rank.ending is Ending.PENDING:
            waiting.append(rank)
            continue
        if rank.start and death <= rank.start:
            groups.append([each for each in groups[-1] if _goes_on(each, death, rank.start)])
            death = min(map(replaceable_at, groups[-1]), default=math.inf)
        groups[-1].append(rank)
        death = min(death, replaceable_at(rank))
    groups[-1] += waiting
    later = [_without_echoes(group, before) for before, group in itertools.pairwise(groups)]
    return [Attempt(job, group) for group in [groups[0], *later]]


def replaceable_at(rank: Rank) -> float:
    """Say from when a new pod follows a rank's death. One that is stopped is replaced within its grace period."""
    if not rank.ending.is_death:
        return math.inf
    settled = (rank.start or math.inf) + _TOGETHER
    if rank.end is None:
        return settled
    if rank.ending in (Ending.EVICTED, Ending.PREEMPTED, Ending.CANCELLED):
        return min(rank.end, max(settled, rank.end - _TOGETHER))
    return rank.end


def _goes_on(rank: Rank, death: float, restart: float) -> bool:
    """Say whether a rank outlasted another's death and restart, and so belongs to both attempts."""
    if rank.ending.is_death:
        return replaceable_at(rank) > max(death + _TOGETHER, restart)
    return _end(rank) > restart


def _without_echoes(group: list[Rank], before: Sequence[Rank]) -> list[Rank]:
    """Leave out an attempt's dead, if all of them only timed out on a death in the attempt before."""
    death = min(map(replaceable_at, before))
    are_echoes = all(
        rank.ending is Ending.FAILED
        and (rank.start or 0) < death
        and _end(rank) <= death + HANGS_FOR
        for rank in group
        if rank.ending.is_death
    )
    return [rank for rank in group if not rank.ending.is_death] if are_echoes else group
