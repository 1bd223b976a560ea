"""One turn of the step function: its inputs, and the moves that every phase can make."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec.structs import replace

from nodeward.protocol.health import NodeHealth
from nodeward.protocol.repairs import Entry, Outcome, Phase, RepairState
from nodeward.repair.flow import dismissals
from nodeward.repair.flow.observation import Observation
from nodeward.repair.flow.settings import Settings

_MOST_ENTRIES = 30
CLEARED = "The fault has cleared."
SILENT = "The node's agent is silent, so its state is unknown."


class Effect(StrEnum):
    """Each can be repeated without harm."""

    NOTHING = "nothing"
    CORDON = "cordon"
    ASK = "ask"
    """Step again with the scheduler's forecast."""
    EVICT = "evict"
    ORDER = "order"
    WITHDRAW = "withdraw"
    UNCORDON = "uncordon"
    """Lift the cordon if it is ours, and remove our mark."""


Next = tuple[RepairState, Effect]


class Turn:
    def __init__(
        self, state: RepairState, seen: Observation, now: datetime, settings: Settings
    ) -> None:
        self.state, self.seen, self.now, self.settings = state, seen, now, settings
        self.node, self.blockers = seen.node, seen.blockers

    @property
    def health(self) -> NodeHealth | None:
        """None unless it is current: a silent agent's last word proves nothing."""
        return None if self.node.silent else self.node.health

    @property
    def late(self) -> bool:
        return self.now - self.state.since > self.settings.deadlines.of(self.state.phase)

    def change(self, **fields: Any) -> "Turn":
        self.state = replace(self.state, **fields)
        return self

    def stay(
        self, reason: str, do: Effect = Effect.NOTHING, *, overdue: bool | None = None
    ) -> Next:
        self.change(reason=reason, overdue=self.late if overdue is None else overdue)
        return self.state, do

    def go(self, phase: Phase, reason: str, **fields: Any) -> Next:
        """It does nothing yet, as the new phase must be stored first."""
        self.change(
            phase=phase, since=self.now, reason=reason, overdue=False, order=None, leaving=()
        )
        return self.note(reason).change(**fields).state, Effect.NOTHING

    def note(self, text: str) -> "Turn":
        timeline = (*self.state.timeline, Entry(self.now, self.state.phase, text))
        if len(timeline) > _MOST_ENTRIES:
            timeline = (timeline[0], *timeline[2:])
        return self.change(timeline=timeline)

    def end(self, outcome: Outcome, reason: str) -> Next:
        if self.node.health and outcome in (Outcome.CANCELLED, Outcome.RELEASED):
            marks = dismissals.marks_of(self.node.health).union(self.state.dismissed)
            self.change(dismissed=tuple(sorted(marks)))
        return self.go(Phase.RETURNING, reason, outcome=outcome, holds=())

    def doubt(self) -> str | None:
        """Why the node cannot be called fit for work, apart from a fault."""
        if (health := self.health) is None:
            return SILENT
        if doubt := health.unchecked or self.node.unready:
            return f"{doubt.rstrip('.')}."
        return None
