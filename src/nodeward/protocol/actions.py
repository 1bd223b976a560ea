"""The kinds of component, what one can need, and how soon."""

from typing import NamedTuple

from nodeward.protocol.stored import OpenEnum


class Device(OpenEnum):
    """The kind of a component."""

    GPU = "gpu"
    NVSWITCH = "nvswitch"
    NODE = "node"
    """The fault does not say which GPU."""
    PCI = "pci"
    """Any other device on the PCI bus, known only by its address."""

    @property
    def is_accelerator(self) -> bool:
        """Whether it is one of the GPUs or their switches, which a reset of all GPUs covers."""
        return self in (Device.GPU, Device.NVSWITCH, Device.NODE)

    def at(self, address: str | None) -> str:
        """Name the component at an address: `GPU 0000:3b:00`."""
        names = {Device.GPU: "GPU", Device.NVSWITCH: "NVSwitch", Device.PCI: "PCI device"}
        return f"{names.get(self, self)} {address or ''}".rstrip()


class Action(OpenEnum):
    """Weakest first. Compare by `strength`: as strings they would sort by the alphabet."""

    NONE = "none"
    RESTART_JOB = "restart_job"
    INSPECT = "inspect"
    RESET_GPU = "reset_gpu"
    REBOOT_NODE = "reboot_node"
    REPLACE_GPU = "replace_gpu"

    @property
    def strength(self) -> int:
        """The rank of the action. One of a later release needs a person's look, and no drain."""
        return _STRENGTH.get(self, _STRENGTH[Action.INSPECT])

    @property
    def needs_attention(self) -> bool:
        return self.strength >= Action.INSPECT.strength

    @property
    def needs_drain(self) -> bool:
        return self in _REPAIRS


_STRENGTH = {action: strength for strength, action in enumerate(Action)}
_REPAIRS = {action for action in Action if action.strength >= Action.RESET_GPU.strength}


class Urgency(OpenEnum):
    NOW = "now"
    WHEN_IDLE = "when_idle"


class Need(NamedTuple):
    action: Action
    urgency: Urgency | None

    @classmethod
    def of(cls, action: Action, urgency: Urgency | None = None) -> "Need":
        """Make a need with the action's usual urgency, unless one is given."""
        usual = Urgency.WHEN_IDLE if action is Action.INSPECT else Urgency.NOW
        return cls(action, None if action is Action.NONE else urgency or usual)

    @property
    def weight(self) -> tuple[int, bool]:
        return self.action.strength, self.urgency is Urgency.NOW

    @property
    def is_urgent_repair(self) -> bool:
        return self.action.needs_drain and self.urgency is Urgency.NOW


def strongest(needs: list[Need]) -> Need:
    """Return the strongest need, which is urgent if any repair that it covers is."""
    need = max(needs, key=lambda need: need.weight, default=NOTHING)
    return Need(need.action, Urgency.NOW) if any(n.is_urgent_repair for n in needs) else need


NOTHING = Need.of(Action.NONE)
INSPECT = Need.of(Action.INSPECT)
RESET_NOW = Need.of(Action.RESET_GPU)
RESET_WHEN_IDLE = Need.of(Action.RESET_GPU, Urgency.WHEN_IDLE)
REBOOT = Need.of(Action.REBOOT_NODE)
REPLACE = Need.of(Action.REPLACE_GPU)
