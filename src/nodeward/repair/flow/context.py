"""One step's inputs and result, and the moves that every phase can make."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from nodeward.protocol.actions import Need, Urgency
from nodeward.protocol.captures import LONGEST_CAPTURE
from nodeward.protocol.health import NodeHealth, Task, TaskRequest
from nodeward.protocol.repairs import Entry, Outcome, Phase, RepairDraft, RepairState
from nodeward.repair.flow.causes import CAUSES, fault
from nodeward.repair.flow.causes.base import Cause
from nodeward.repair.flow.observation import NodeView, Observation, in_the_way
from nodeward.repair.flow.settings import Settings
from nodeward.repair.planner import Drain

_MOST_ENTRIES = 30
SILENT = "The node's agent is silent, so its state is unknown."


class Effect(StrEnum):
    """What the controller does after a step. Each can be repeated without harm."""

    NOTHING = "nothing"
    CORDON = "cordon"
    PLAN = "plan"
    """Offer the node to the planner, and step again with its prediction."""
    NOTIFY = "notify"
    """Tell the jobs in `notified` of the drain."""
    EVICT = "evict"
    ORDER = "order"
    WITHDRAW = "withdraw"
    POWER_CYCLE = "power-cycle"
    """It alone must not be repeated, so only the step that enters its phase asks for it."""
    TEST = "test"
    """Start the job in `test_job`, or see that it goes on."""
    END_TEST = "end the test"
    UNCORDON = "uncordon"
    """Lift the cordon if it is ours, and remove our mark."""


class StepResult(NamedTuple):
    state: RepairState | None
    effect: Effect = Effect.NOTHING
    requeue_at: datetime | None = None
    """When to step again, even if nothing has changed."""


def drain_of(repair: RepairDraft, node: NodeView, settings: Settings, now: datetime) -> Drain:
    """Describe a repair's drain to the planner."""
    approved, cheapest = bool(repair.approved_by), settings.rules.cheapest
    can_wait = repair.urgency is not Urgency.NOW and not approved and not cheapest
    deadline = patience_ends(repair, settings, now)
    return Drain(
        repair.node,
        Need(repair.action, repair.urgency),
        in_the_way(repair, node),
        patient=can_wait and now < deadline,
        approved=approved or cheapest,
        begun=repair.started_at is not None,
        noticed=repair.noticed_at.timestamp(),
        planned=repair.planned,
        deadline=deadline.timestamp(),
    )


def patience_ends(repair: RepairDraft, settings: Settings, now: datetime) -> datetime:
    """Return when a repair stops waiting for its work. Maintenance counts from its turn."""
    began = (
        (repair.waited_from or repair.cordoned_at or now) if repair.planned else repair.noticed_at
    )
    end, deadlines = began + settings.deadlines.idle, settings.deadlines
    return min(end, repair.due_at - deadlines.drain - deadlines.notice) if repair.due_at else end


def capacity_of(node: NodeView) -> dict[str, int]:
    """Count what a node has to offer, by the cluster manager's word and by its agent's."""
    slices = sum(gpu.slices for gpu in node.health.components) if node.health else 0
    return {
        kind: count for kind, count in {**node.capacity, "MIG instances": slices}.items() if count
    }


def running_task(repair: RepairDraft, health: NodeHealth | None) -> TaskRequest | None:
    """Find the task of a repair that the agent is at. One that hangs outlasts its order."""
    if health is None or (receipt := health.receipt) is None or receipt.ended:
        return None
    tasks = filter(None, [repair.last_task, repair.overrun_task])
    return next((t for t in tasks if (t.id, t.boot_id) == (receipt.order, health.boot_id)), None)


class StepContext:
    """A phase changes `repair`, and returns what `stay`, `go` or `end` gives."""

    def __init__(
        self, repair: RepairDraft, seen: Observation, now: datetime, settings: Settings
    ) -> None:
        self.repair, self.seen, self.now, self.settings = repair, seen, now, settings
        self.node, self.blockers = seen.node, seen.blockers
        self.requeue_at: datetime | None = None

    @property
    def cause(self) -> Cause:
        return CAUSES[self.repair.cause]

    @property
    def health(self) -> NodeHealth | None:
        """The node's health, if it is current: a silent agent's last word proves nothing."""
        return None if self.node.silent else self.node.health

    def is_past(self, moment: datetime) -> bool:
        """Say whether a deadline has fallen. If not, the step runs again when it does."""
        if self.now < moment:
            self.requeue_at = min(moment, self.requeue_at or moment)
        return self.now >= moment

    def is_late(self) -> bool:
        """Say whether the phase's deadline has fallen, as `is_past` does."""
        return self.is_past((self.repair.timed_from or self.repair.since) + self._limit())

    def _limit(self) -> timedelta:
        """Return how long the phase may last. An agent's capture, or a test, comes on top of the deadline."""
        repair, health = self.repair, self.node.health
        limit = self.settings.deadlines.of(repair.phase)
        if health and repair.order and repair.phase in (Phase.RESETTING, Phase.REBOOTING):
            most = LONGEST_CAPTURE.total_seconds()
            return limit + timedelta(seconds=min(max(health.capture_seconds, 0), most))
        if repair.order and repair.phase is Phase.VERIFYING:
            by_agent = repair.order.level and health and health.can_test
            if by_agent or self.settings.has_test_job:
                return limit + self.settings.deadlines.test
        return limit

    def has_lasted(self, seconds: float, limit: timedelta) -> bool:
        """Say whether a spell is as long as a limit, as `is_past` does."""
        return seconds >= limit.total_seconds() or self.is_past(
            self.now + limit - timedelta(seconds=seconds)
        )

    def has_passed(self, limit: timedelta, since: datetime) -> bool:
        """Say whether so much time has passed, not counting any in which nobody watched."""
        return self.is_past(since + limit) and self.has_lasted(self.node.contact.watched_for, limit)

    def has_run_out(self) -> bool:
        """Say whether the phase has had all its time, as `has_passed` counts it."""
        return self.has_passed(self._limit(), self.repair.timed_from or self.repair.since)

    def agent_has_run_out(self) -> bool:
        """Say whether the agent has had all its time, and has spoken since it was up."""
        repair, contact, limit = self.repair, self.node.contact, self._limit()
        if self.health is None or not (
            self.has_run_out() and self.has_lasted(contact.heard_for, limit)
        ):
            return False
        return (
            self.now - (repair.timed_from or repair.since) - limit
        ).total_seconds() >= contact.quiet

    def is_running(self) -> bool:
        """Say whether a power cycle is under way, or by the agent's last word a reset or reboot."""
        repair, health = self.repair, self.node.health
        if health and repair.phase is Phase.REBOOTING and repair.order is None:
            return health.boot_id == repair.boot_id and not self.seen.last_error
        return running_task(repair, health) is not None

    def has_cleared(self) -> bool:
        return self.health is not None and not self.cause.is_needed(self.repair, self.health)

    def drain(self) -> Drain:
        drain = drain_of(self.repair, self.node, self.settings, self.now)
        if drain.patient:
            self.is_past(patience_ends(self.repair, self.settings, self.now))
        return drain

    def stay(
        self, reason: str, effect: Effect = Effect.NOTHING, *, overdue: bool | None = None
    ) -> Effect:
        self.repair.reason = reason
        self.repair.overdue = self.is_late() if overdue is None else overdue
        return effect

    def go(self, phase: Phase, reason: str) -> Effect:
        """Enter a phase. It has no effect yet, as the new phase must be stored first."""
        repair = self.repair
        repair.phase, repair.since, repair.reason = phase, self.now, reason
        repair.overdue, repair.order, repair.leaving = False, None, ()
        repair.timed_from, repair.unheard_in, repair.outlook = None, None, ""
        self.note(reason)
        return Effect.NOTHING

    def note(self, text: str) -> None:
        timeline = (*self.repair.timeline, Entry(self.now, self.repair.phase, text))
        if len(timeline) > _MOST_ENTRIES:
            timeline = (timeline[0], *timeline[2:])
        self.repair.timeline = timeline

    def end(self, outcome: Outcome, reason: str) -> Effect:
        if self.node.health and outcome in (Outcome.CANCELLED, Outcome.RELEASED):
            marks = fault.marks_of(self.node.health).union(self.repair.dismissed)
            self.repair.dismissed = tuple(sorted(marks))
            if self.repair.last_task or self.repair.tests:
                self.repair.untested = "a person has returned it"
        if outcome is not Outcome.HANDED_OVER:  # it is sound, or a person has seen to it
            self.repair.harmed_at = None
        self.repair.outcome, self.repair.holds = outcome, ()
        return self.go(Phase.RETURNING, reason)

    def unrunnable_reason(self) -> str | None:
        """Say why the agent cannot run the next task. That is no failed attempt, so nothing escalates."""
        repair, health = self.repair, self.health
        why = health.unrunnable.get(repair.task) if health and repair.task else None
        if why is None or repair.approved_by or self.blockers.repair:
            return None
        if repair.task is Task.RESET_GPU:
            return f"Its agent cannot reset: {why}. Mend that, or approve the repair for a reboot."
        return f"Its agent cannot reboot: {why}. Mend that, or reboot the node yourself."

    def unready_reason(self) -> str | None:
        """Say why the node cannot be called fit for work, apart from a fault."""
        if (health := self.health) is None:
            return SILENT
        if reason := health.unchecked or health.unfit or self.node.unready:
            return f"{reason.rstrip('.')}."
        now = capacity_of(self.node)
        for kind, before in self.repair.capacity.items():
            if now.get(kind, 0) < before:
                return f"The node has {now.get(kind, 0)} of the {before} {kind} that it had before."
        return None
