"""What a disruption does to the workloads."""

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import force_setattr

TOLERATION = "its toleration"
"""In place of a budget, for a pod that no eviction gets off its node."""


class Moved(Struct, frozen=True, gc=False):
    pod: str
    to: str
    source: str = field(name="from")


class Pending(Struct, frozen=True, gc=False):
    pod: str
    message: str
    reason: str = ""
    """The message without the scheduler's account of preemption."""
    tied_to: str | UnsetType = UNSET
    """The node that it must wait for, because it can run nowhere else."""

    def __post_init__(self) -> None:
        force_setattr(self, "reason", self.reason or self.message)


class Lost(Struct, frozen=True, gc=False):
    pod: str
    reason: str


class Preempted(Struct, frozen=True, gc=False):
    pod: str
    by: str
    node: str
    replaced: bool


class Blocked(Struct, frozen=True, gc=False):
    pod: str
    budget: str
    reason: str


class Unknown(Struct, frozen=True, gc=False):
    pod: str
    """Or a node, if the input does not show its work."""
    reason: str


class Stalled(Struct, frozen=True):
    gang: str
    pods: list[str]
    """The members that it loses."""
    idle_gpus: int
    """Held by the other members, which wait."""
    reason: str | UnsetType = UNSET
    """Why it stops, if that is more than that a member is missing."""
    title: str | UnsetType = UNSET
    """What to call it for people, if `gang` would mislead them."""

    @property
    def name(self) -> str:
        return self.title or self.gang


class LostData(Struct, frozen=True):
    pod: str
    volumes: list[str]
    """emptyDir volumes on disk."""


class Impact(Struct):
    moved: list[Moved] = []
    pending: list[Pending] = []
    lost: list[Lost] = []
    preempted: list[Preempted] = []
    blocked: list[Blocked] = []
    unknown: list[Unknown] = []
    stalled: list[Stalled] = []
    lost_data: list[LostData] = []
    notes: list[str] = []

    def name_of(self, reference: str) -> str:
        """Name a pod or a gang for people."""
        return next((each.name for each in self.stalled if each.gang == reference), reference)

    @property
    def harm(self) -> tuple[int, ...]:
        """A key to rank impacts by: the larger, the worse."""
        down = len(self.pending) + len(self.lost)
        idle = sum(gang.idle_gpus for gang in self.stalled)
        others = len(self.stalled), len(self.preempted), len(self.blocked), len(self.unknown)
        return down, idle, *others

    @property
    def harmful(self) -> bool:
        return any(self.harm)
