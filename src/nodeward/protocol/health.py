"""What an agent and the controller tell each other. Both cluster managers store these."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from nodeward.health.verdicts import Device
from nodeward.protocol.actions import Action, Need, Urgency, strongest


class Stored(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """A field may be added, with a default. None may be renamed or removed."""


class Task(StrEnum):
    RESET_GPU = "reset_gpu"
    REBOOT_NODE = "reboot_node"
    VERIFY = "verify"


class TaskRequest(Stored, frozen=True):
    """It names a task, never a command."""

    id: str
    repair: str
    task: Task
    boot_id: str
    """It is void in any other boot."""
    gpus: tuple[str, ...] = ()
    """PCI addresses. Empty for all of them."""
    borrowed_cordon: bool = False
    """A person has approved work under someone else's cordon."""


class Result(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REFUSED = "refused"
    """It was not safe, and nothing was tried."""


class TaskStatus(Stored, frozen=True):
    order: str
    result: Result
    detail: str = ""


class GpuHealth(Stored, frozen=True):
    """A verdict, with what a repair must know of the card."""

    pci: str | None = None
    uuid: str | None = None
    model: str | None = None
    device: Device = Device.GPU
    action: Action = Action.NONE
    urgency: Urgency | None = None
    reason: str = ""
    broken: bool = False
    first_fault: datetime | None = None
    last_fault: datetime | None = None
    events: int = 0
    """The log records behind the verdict."""
    remap_pending: bool = False
    remaps: int = 0
    remap_failures: int = 0
    repairs: int = 0
    reset_with: tuple[str, ...] | None = None
    """The linked GPUs that its reset takes along. None if that is all of them, or unknown."""
    holders: tuple[str, ...] | None = None
    """Pods or jobs. Given only while the node needs a repair, and where they can be known."""

    @property
    def name(self) -> str:
        return self.uuid or self.pci or self.device.value

    @property
    def need(self) -> Need:
        return Need(self.action, self.urgency)

    @property
    def story(self) -> str:
        subject = {Device.GPU: "GPU", Device.NVSWITCH: "NVSwitch"}.get(self.device)
        return f"{subject} {self.pci or self.uuid}: {self.reason}" if subject else self.reason


class NodeHealth(Stored, frozen=True):
    boot_id: str
    gpus: tuple[GpuHealth, ...] = ()
    action: Action = Action.NONE
    """The strongest that any of the GPUs needs."""
    urgency: Urgency | None = None
    unchecked: str | None = None
    """Why NVML has not vouched for all the expected GPUs."""
    receipt: TaskStatus | None = None
    """For the last order."""
    notes: tuple[str, ...] = ()
    heard_at: datetime | None = None

    @property
    def faulty(self) -> list[GpuHealth]:
        return [gpu for gpu in self.gpus if gpu.action.needs_drain]

    @property
    def summary(self) -> str:
        worst = max(self.gpus, key=lambda gpu: gpu.need.weight, default=None)
        if worst and worst.action.needs_attention:
            return worst.story
        return self.unchecked or "No GPU needs attention"


def health_of(boot_id: str, gpus: tuple[GpuHealth, ...]) -> NodeHealth:
    return NodeHealth(boot_id, gpus, *strongest([gpu.need for gpu in gpus]))
