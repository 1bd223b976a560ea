"""What is stored about a repair. It is stored before each action, so any controller can go on."""

from datetime import datetime, timedelta

from msgspec import Struct, field
from msgspec.structs import astuple, force_setattr, replace

from nodeward.protocol.actions import Action, Urgency
from nodeward.protocol.health import Task, TaskRequest
from nodeward.protocol.node_tests import NodeTest
from nodeward.protocol.notices import Notice
from nodeward.protocol.stored import OpenEnum, Stored, StoredDraft, restore, with_zones

_MOST_MAINTAINED = 50
POWER_CYCLE = "power_cycle"
"""Among the attempts. The controller makes this one itself."""
TIMES = (
    "since",
    "noticed_at",
    "timed_from",
    "booted_at",
    "hung_at",
    "harmed_at",
    "cordoned_at",
    "started_at",
    "drained_at",
    "repaired_at",
    "finished_at",
    "waited_from",
    "notified_at",
)
"""The fields of a repair that say when the controller saw something happen."""


class CauseName(OpenEnum):
    FAULT = "fault"
    HANG = "hang"
    WITHDRAWN = "withdrawn"
    MAINTENANCE = "maintenance"


class Phase(OpenEnum):
    NOTICED = "noticed"
    """The node is still in service, or out by someone else's cordon."""
    CORDONING = "cordoning"
    WAITING = "waiting"
    DRAINING = "draining"
    RESETTING = "resetting"
    REBOOTING = "rebooting"
    MAINTAINING = "maintaining"
    """The agent runs a task of the site's."""
    VERIFYING = "verifying"
    REPLACING = "replacing"
    SERVICING = "servicing"
    STUCK = "stuck"
    """nodeward has nothing left to try."""
    RETURNING = "returning"
    DONE = "done"

    @property
    def under_repair(self) -> bool:
        """Whether it takes a place of --max-unavailable. A later release's phase may."""
        busy = Phase.DRAINING, Phase.RESETTING, Phase.REBOOTING, Phase.MAINTAINING, Phase.VERIFYING
        return self in busy or not self.known

    @property
    def waits(self) -> bool:
        return self.parked or self in (Phase.CORDONING, Phase.WAITING)

    @property
    def parked(self) -> bool:
        """Whether the node is empty, and waits for a person."""
        return self in (Phase.REPLACING, Phase.SERVICING, Phase.STUCK)


class Outcome(OpenEnum):
    REPAIRED = "repaired"
    CLEARED = "cleared"
    """The fault went away before nodeward did anything about it."""
    CANCELLED = "cancelled"
    RELEASED = "released"
    HANDED_OVER = "handed_over"
    """Someone else cordoned the node, opted it out or removed it."""
    POSTPONED = "postponed"
    """It opens again later, as when work arrived just before the cordon and too many nodes wait."""


class Verb(OpenEnum):
    APPROVE = "approve"
    CANCEL = "cancel"
    RELEASE = "release"


class Cost(OpenEnum):
    BUDGET = "budget"
    PENDING = "pending"
    PREEMPTION = "preemption"
    LOSS = "loss"
    GANG = "gang"
    UNKNOWN = "unknown"


class Hold(Struct, frozen=True):
    """A cost of a drain. Unless it is accepted, the drain must wait."""

    cost: Cost
    subjects: list[str]
    """The pods or gangs."""
    reason: str
    release: str
    """What would end it."""


class Estimate(Struct, frozen=True, gc=False):
    """What draining a node would lose, and how many of its GPUs do no work meanwhile."""

    drain_gpu_hours: float
    idle_gpus: int


class Notified(Stored, frozen=True):
    """A job that has asked to be told of a drain, so that it can checkpoint first."""

    job: str
    members: tuple[str, ...]
    seconds: float
    checkpoint: float = 0
    """Its last one before the notice. Any later one is its answer."""


class Move(Struct, frozen=True, gc=False):
    pod: str
    to: str
    source: str = field(name="from")


class Hit(OpenEnum):
    """Whether a fault hit a job."""

    CERTAIN = "certain"
    POSSIBLE = "possible"
    NO = "no"


class OperatorRequest(Stored, frozen=True):
    """A person's word on one repair."""

    id: str
    repair: str
    verb: Verb
    by: str = ""


class Entry(Stored, frozen=True):
    time: datetime
    phase: Phase
    reason: str
    later_phase: Phase | None = None

    def __post_init__(self) -> None:
        restore(self, "phase")
        with_zones(self, "time")


class RepairDraft(StoredDraft):
    """A repair's state, while the step function changes it."""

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
    cause: CauseName = CauseName.FAULT
    tasks: tuple[Task, ...] = ()
    """What the agent does once the node is drained, in order. Empty if a person does the work."""
    tasks_done: int = 0
    attempts: dict[str, int] = {}
    """By task. `resets` and `reboots` repeat two of them, for the first release."""
    resets: int = 0
    reboots: int = 0
    refusals: int = 0
    orders: int = 0
    order: TaskRequest | None = None
    failure: str | None = None
    """Why the last attempt did not do."""
    holds: tuple[Hold, ...] = ()
    moves: tuple[Move, ...] = ()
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
    hit: dict[str, Hit] = {}
    """The pods or jobs that its faults hit, or may have."""
    evicted: tuple[str, ...] = ()
    """Those that it evicted or requeued."""
    fault_at: datetime | None = None
    cordoned_at: datetime | None = None
    started_at: datetime | None = None
    drained_at: datetime | None = None
    repaired_at: datetime | None = None
    finished_at: datetime | None = None
    timeline: tuple[Entry, ...] = ()
    parts: tuple[str, ...] = ()
    """The components that wait for service."""
    later_action: Action | None = None
    later_phase: Phase | None = None
    timed_from: datetime | None = None
    """When the present deadline began to run, if not at `since`."""
    last_task: TaskRequest | None = None
    """The last order for a reset or reboot, which the agent may still be at when its phase is over."""
    unheard_in: Phase | None = None
    """The phase that is taken up again once the agent is heard."""
    memory: str = ""
    """That of the agent which reported the fault."""
    seen_boot: str = ""
    booted_at: datetime | None = None
    """When it last saw a new boot, until the uncordon that can follow one is undone."""
    hung_at: datetime | None = None
    """Since when the node has been both down and silent. It is kept through a power cycle."""
    recordons: bool = False
    """Whether it is putting its cordon back."""
    tolerant: tuple[str, ...] = ()
    """The instances of work that ignores the cordon, which a drain has met."""
    comebacks: int = 0
    capacity: dict[str, int] = {}
    """The GPUs, slices and devices that the node had before, by kind."""
    worked: bool = False
    """Whether the node could still do its work when the repair began."""
    harmed_at: datetime | None = None
    """When it left the node worse than it found it."""
    gone_in: Phase | None = None
    """The phase in which its node was deleted. It is taken up again if the node registers again."""
    cost: Estimate | None = None
    outlook: str = ""
    """What it waits for, and until when."""
    waited_from: datetime | None = None
    """When maintenance first waited for a cheaper moment."""
    notified: tuple[Notified, ...] = ()
    """The jobs whose checkpoints the drain waits for."""
    notified_at: datetime | None = None
    maintenance: str = ""
    """The id of the request that it serves."""
    site_task: str = ""
    due_at: datetime | None = None
    """When the cloud will take the node."""
    maintained: tuple[str, ...] = ()
    """The latest requests that earlier repairs of the node have settled."""
    asks_test: bool = False
    """Whether the request asks for the long test, so that the node cannot return without a pass."""
    test_job: str = ""
    """The name of the last job that was to test the node."""
    tests: tuple[NodeTest, ...] = ()
    """The latest, oldest first."""
    failed_test: str = ""
    """The failure of DCGM or the site's job that no pass has answered yet."""
    interruptions: int = 0
    """The boots that have cut the present test short."""
    awaits_retest: bool = False
    """Whether it is stuck only because its test gave no answer."""
    untested: str | None = None
    """Why the node went back into service without having passed a test."""
    overrun_task: TaskRequest | None = None
    """The task that the agent was still at when this repair, or its `last_task`, began."""

    @property
    def planned(self) -> bool:
        return self.cause is CauseName.MAINTENANCE

    @property
    def only_tests(self) -> bool:
        return self.planned and self.asks_test and not self.tasks

    @property
    def has_found_a_bad_node(self) -> bool:
        """Whether it was only to test the node, which has failed. That is what a test is for."""
        return self.only_tests and bool(self.failure) and not self.awaits_retest

    @property
    def settled(self) -> tuple[str, ...]:
        """The requests for maintenance that the node has had, or that a person has spared it."""
        ended = self.phase is Phase.DONE and self.maintenance
        spoken = self.outcome in (Outcome.REPAIRED, Outcome.CANCELLED, Outcome.RELEASED)
        if ended and (spoken or (self.attempts and not self.gone_in)):
            return (*self.maintained, self.maintenance)[-_MOST_MAINTAINED:]
        return self.maintained

    @property
    def task(self) -> Task | None:
        """The one that is under way, or comes next."""
        return self.tasks[self.tasks_done] if self.tasks_done < len(self.tasks) else None

    def set_attempts(self, attempts: dict[str, int]) -> None:
        self.attempts = {str(task): count for task, count in attempts.items() if count}
        self.resets = self.attempts.get(Task.RESET_GPU, 0)
        self.reboots = self.attempts.get(Task.REBOOT_NODE, 0)

    def freeze(self) -> "RepairState":
        return RepairState(*astuple(self))


class RepairState(RepairDraft, frozen=True):  # type: ignore[misc]
    """A repair, as it is stored."""

    def __post_init__(self) -> None:
        """Fill in the tasks and attempts of a record that the first release wrote."""
        restore(self, "action", "phase")
        with_zones(self, *TIMES, "retry_at", "fault_at", "due_at")
        by_agent = self.action in (Action.RESET_GPU, Action.REBOOT_NODE)
        if by_agent and not self.tasks and self.cause is CauseName.FAULT:
            force_setattr(self, "tasks", (Task(self.action.value),))
        if self.order and self.order.task.takes_gpus and not self.last_task:
            force_setattr(self, "last_task", self.order)
        if not self.attempts and (self.resets or self.reboots):
            counts = {Task.RESET_GPU.value: self.resets, Task.REBOOT_NODE.value: self.reboots}
            force_setattr(self, "attempts", {task: n for task, n in counts.items() if n})

    def draft(self) -> RepairDraft:
        return RepairDraft(*astuple(self))

    @property
    def understood(self) -> bool:
        """False for a later release's repair, which this one leaves as it is."""
        return all(value.known for value in (self.phase, self.action, *self.tasks))

    @property
    def open(self) -> bool:
        return self.phase is not Phase.DONE

    @property
    def held(self) -> bool:
        return self.phase is Phase.WAITING and bool(self.holds)

    @property
    def harm(self) -> str | None:
        """The mark by which a person acknowledges the harm that it has done."""
        return f"{self.id}.{int(self.harmed_at.timestamp())}" if self.harmed_at else None

    @property
    def needs_person(self) -> bool:
        unknown = not (self.understood and self.cause.known)
        return self.open and (self.overdue or self.phase.parked or unknown)


class Record(Stored, frozen=True):
    """All that is stored about one node."""

    repair: RepairState
    """The open one, else the last."""
    earlier: tuple[RepairState, ...] = ()
    """Oldest first."""
    untold: tuple[Notice, ...] = ()

    @property
    def all(self) -> tuple[RepairState, ...]:
        return (*self.earlier, self.repair)

    def with_repair(self, state: RepairState) -> "Record":
        earlier = self.earlier if state.id == self.repair.id else self.all
        return replace(self, repair=state, earlier=earlier)

    def pruned(self, most: int, age: timedelta, now: datetime) -> "Record | None":
        """Return what is still to be kept, if anything. A dismissal lasts as long as its fault."""
        kept = [state for state in self.earlier if state.since > now - age]
        last = self.repair
        if not (kept or last.open or last.dismissed or last.since > now - age):
            return None
        # Passing hangs and restarts of the plugin can be many, so they go first.
        by_worth = sorted(kept, key=lambda s: s.cause is CauseName.FAULT or bool(s.cordoned_at))
        dropped = {state.id for state in by_worth[: max(0, len(kept) + 1 - most)]}
        return replace(self, earlier=tuple(state for state in kept if state.id not in dropped))
