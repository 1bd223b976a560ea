"""What a GPU can need, and how soon."""

from enum import StrEnum
from typing import NamedTuple


class Action(StrEnum):
    """Weakest first. Compare by `strength`: as strings they would sort by the alphabet."""

    NONE = "none"
    RESTART_JOB = "restart_job"
    INSPECT = "inspect"
    RESET_GPU = "reset_gpu"
    REBOOT_NODE = "reboot_node"
    REPLACE_GPU = "replace_gpu"

    @property
    def strength(self) -> int:
        return _STRENGTH[self]

    @property
    def needs_attention(self) -> bool:
        return self.strength >= Action.INSPECT.strength

    @property
    def needs_drain(self) -> bool:
        return self.strength >= Action.RESET_GPU.strength


_STRENGTH = {action: strength for strength, action in enumerate(Action)}


class Urgency(StrEnum):
    NOW = "now"
    WHEN_IDLE = "when_idle"


class Need(NamedTuple):
    action: Action
    urgency: Urgency | None

    @classmethod
    def of(cls, action: Action, urgency: Urgency | None = None) -> "Need":
        """With the action's usual urgency, unless one is given."""
        usual = Urgency.WHEN_IDLE if action is Action.INSPECT else Urgency.NOW
        return cls(action, None if action is Action.NONE else urgency or usual)

    @property
    def weight(self) -> tuple[int, bool]:
        return self.action.strength, self.urgency is Urgency.NOW

    @property
    def is_urgent_repair(self) -> bool:
        return self.action.needs_drain and self.urgency is Urgency.NOW


def strongest(needs: list[Need]) -> Need:
    """The strongest action, which is urgent if any repair that it covers is."""
    need = max(needs, key=lambda need: need.weight, default=NOTHING)
    return Need(need.action, Urgency.NOW) if any(n.is_urgent_repair for n in needs) else need


NOTHING = Need.of(Action.NONE)
INSPECT = Need.of(Action.INSPECT)
RESET_NOW = Need.of(Action.RESET_GPU)
RESET_WHEN_IDLE = Need.of(Action.RESET_GPU, Urgency.WHEN_IDLE)
REBOOT = Need.of(Action.REBOOT_NODE)
REPLACE = Need.of(Action.REPLACE_GPU)
