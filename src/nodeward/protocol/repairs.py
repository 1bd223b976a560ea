"""What is stored about a repair. It is stored before each action, so any controller can go on."""

from datetime import datetime, timedelta
from enum import StrEnum

from msgspec.structs import replace

from nodeward.health import Action, Urgency
from nodeward.protocol.health import TaskRequest
from nodeward.protocol.stored import Stored
from nodeward.repair.holds import Hold
from nodeward.scheduler.impact import Moved


class Phase(StrEnum):
    NOTICED = "noticed"
    """The node is still in service, or out by someone else's cordon."""
    CORDONING = "cordoning"
    WAITING = "waiting"
    DRAINING = "draining"
    RESETTING = "resetting"
    REBOOTING = "rebooting"
    VERIFYING = "verifying"
    REPLACING = "replacing"
    STUCK = "stuck"
    """nodeward has nothing left to try."""
    RETURNING = "returning"
    DONE = "done"

    @property
    def under_repair(self) -> bool:
        return self in (Phase.DRAINING, Phase.RESETTING, Phase.REBOOTING, Phase.VERIFYING)

    @property
    def waits(self) -> bool:
        return self in (Phase.CORDONING, Phase.WAITING, Phase.REPLACING, Phase.STUCK)


class Outcome(StrEnum):
    REPAIRED = "repaired"
    CLEARED = "cleared"
    """The fault went away before nodeward did anything about it."""
    CANCELLED = "cancelled"
    RELEASED = "released"
    HANDED_OVER = "handed_over"
    """Someone else cordoned the node, opted it out or removed it."""
    POSTPONED = "postponed"
    """Work arrived just before the cordon, and too many nodes wait already."""


class Verb(StrEnum):
    APPROVE = "approve"
    CANCEL = "cancel"
    RELEASE = "release"


class Request(Stored, frozen=True):
    """A person's word on one repair."""

    id: str
    repair: str
    verb: Verb
    by: str = ""


class Entry(Stored, frozen=True):
    time: datetime
    phase: Phase
    reason: str


class RepairState(Stored, frozen=True):
    id: str
    node: str
    phase: Phase
    since: datetime
    action: Action
    """It only ever grows stronger."""
    urgency: Urgency
    fault: str
    noticed_at: datetime
    reason: str = ""
    """Why it is where it is."""
    gpus: tuple[str, ...] = ()
    """The PCI addresses to reset. Empty if the repair takes the whole node."""
    cards: tuple[str, ...] = ()
    """The UUIDs to replace."""
    suspects: tuple[str, ...] = ()
    """The devices whose faults it is about."""
    boot_id: str = ""
    resets: int = 0
    reboots: int = 0
    refusals: int = 0
    orders: int = 0
    order: TaskRequest | None = None
    failure: str | None = None
    """Why the last attempt did not do."""
    holds: tuple[Hold, ...] = ()
    moves: tuple[Moved, ...] = ()
    """Where the scheduler had room when it was last asked."""
    leaving: tuple[str, ...] = ()
    """During a drain, the work that the scheduler was asked about. No other is evicted."""
    abandons: bool = False
    """Whether it reboots under work that was killed long ago, and has not ended."""
    retry_at: datetime | None = None
    overdue: bool = False
    approved_by: str | None = None
    """It lapses if the repair comes to take more of the node."""
    borrowed_cordon: bool = False
    request: str = ""
    """The last one that was taken in."""
    outcome: Outcome | None = None
    """Set as soon as it is decided, which can be before an order has ended."""
    dismissed: tuple[str, ...] = ()
    """The verdicts that a person has overruled, in this repair or an earlier one."""
    fault_at: datetime | None = None
    cordoned_at: datetime | None = None
    started_at: datetime | None = None
    drained_at: datetime | None = None
    repaired_at: datetime | None = None
    finished_at: datetime | None = None
    timeline: tuple[Entry, ...] = ()

    @property
    def open(self) -> bool:
        return self.phase is not Phase.DONE

    @property
    def held(self) -> bool:
        return self.phase is Phase.WAITING and bool(self.holds)

    @property
    def needs_person(self) -> bool:
        return self.open and (self.overdue or self.phase in (Phase.STUCK, Phase.REPLACING))


class Record(Stored, frozen=True):
    """All that is stored about one node."""

    repair: RepairState
    """The open one, else the last."""
    earlier: tuple[RepairState, ...] = ()
    """Oldest first."""

    @property
    def all(self) -> tuple[RepairState, ...]:
        return (*self.earlier, self.repair)

    def with_repair(self, state: RepairState) -> "Record":
        return Record(state, self.earlier if state.id == self.repair.id else self.all)

    def pruned(self, most: int, age: timedelta, now: datetime) -> "Record | None":
        """None if nothing is left. A dismissal lasts as long as its fault."""
        kept = [state for state in self.earlier if state.since > now - age]
        last = self.repair
        if not (kept or last.open or last.dismissed or last.since > now - age):
            return None
        return replace(self, earlier=tuple(kept[max(0, len(kept) + 1 - most) :]))
