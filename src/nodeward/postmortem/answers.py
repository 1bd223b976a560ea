"""What `why` answers."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType


class Cause(StrEnum):
    HARDWARE = "hardware"
    MEMORY_LIMIT = "memory_limit"
    NODE_MEMORY = "node_memory"
    EVICTED = "evicted"
    PREEMPTED = "preempted"
    TIME_LIMIT = "time_limit"
    APPLICATION = "application"
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    UNKNOWN = "unknown"


class Certainty(StrEnum):
    """The surest first."""

    CERTAIN = "certain"
    LIKELY = "likely"
    POSSIBLE = "possible"
    UNKNOWN = "unknown"


class Clue(Struct, frozen=True):
    time: datetime | None
    node: str | None
    text: str
    source: str = ""


class Why(Struct, frozen=True):
    job: str
    cause: Cause
    certainty: Certainty
    node: str | None
    pci: str | None
    evidence: list[Clue]
    next_steps: list[str]
    summary: str
    first_failed: str | None = None
    """The pod of a gang, or the rank that its output names."""
    ended: datetime | None = None
    not_covered: list[str] = []
    """Its nodes whose faults at the time of its end would have gone unseen."""
    warnings: list[str] = []
    title: str | UnsetType = UNSET
    """What to call the job for people, if `job` would mislead them."""

    @property
    def actionable(self) -> bool:
        return self.cause not in (Cause.RUNNING, Cause.COMPLETED)


class Group(Struct, frozen=True):
    cause: Cause
    node: str | None
    count: int


class Failures(Struct, frozen=True):
    """Every run that died."""

    groups: list[Group]
    jobs: list[Why]
    warnings: list[str]

    @classmethod
    def of(cls, answers: Sequence[Why], warnings: list[str]) -> "Failures":
        by_cause = Counter(answer.cause for answer in answers)
        counts = Counter((answer.cause, answer.node) for answer in answers)
        groups = [Group(*key, count) for key, count in counts.items()]
        groups.sort(key=lambda g: (-by_cause[g.cause], g.cause, -g.count, g.node or ""))
        return cls(groups, list(answers), warnings)

    @property
    def actionable(self) -> bool:
        return bool(self.jobs)
