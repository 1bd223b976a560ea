"""What an agent and the controller tell each other. Both cluster managers store these."""

from datetime import datetime

from msgspec import field
from msgspec.structs import force_setattr

from nodeward.protocol.actions import Action, Device, Need, Urgency, strongest
from nodeward.protocol.node_tests import NodeTest
from nodeward.protocol.stored import OpenEnum, Stored, restore, with_zones

OWN_CONDITION = "GPURepairNeeded"
"""The node condition in which an agent sums its health up."""
UNSET = "no command is set"
"""In an agent's `setup`, for a task that the site has left out."""


class Task(OpenEnum):
    RESET_GPU = "reset_gpu"
    REBOOT_NODE = "reboot_node"
    VERIFY = "verify"
    RESTART_PLUGIN = "restart_plugin"
    SITE_TASK = "site_task"
    """One that the site has named in the node's configuration."""

    @property
    def takes_gpus(self) -> bool:
        """Whether it ends the work on the GPUs, and so needs a drained node."""
        return self not in (Task.VERIFY, Task.RESTART_PLUGIN)


class SetupTopic(OpenEnum):
    """What an agent checks of its own installation."""

    RESET = "reset"
    REBOOT = "reboot"
    TEST = "test"
    COMMANDS = "commands"
    """All of the site's others."""
    HOLDERS = "holders"
    CLOCK = "clock"


class TaskRequest(Stored, frozen=True):
    """The controller's order to an agent. It names a task, never a command."""

    id: str
    repair: str
    task: Task
    boot_id: str
    """It is void in any other boot."""
    gpus: tuple[str, ...] = ()
    """PCI addresses. Empty for all of them."""
    borrowed_cordon: bool = False
    """A person has approved work under someone else's cordon."""
    needs_go: bool = False
    """Having taken it, the agent waits for `go`, which follows one more look at the node."""
    go: bool = False
    later_task: Task | None = None
    name: str = ""
    """Of the site's task."""
    level: int = 0
    """Of `dcgmi diag`, which a verification runs unless this is 0."""

    def __post_init__(self) -> None:
        restore(self, "task")


class Result(OpenEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REFUSED = "refused"
    """It was not safe, and nothing was tried."""


class TaskStatus(Stored, frozen=True):
    """An agent's receipt for an order."""

    order: str
    result: Result
    detail: str = ""
    tests: tuple[NodeTest, ...] = ()

    @property
    def ended(self) -> bool:
        return self.result.known and self.result is not Result.RUNNING


class ComponentHealth(Stored, frozen=True):
    """A verdict, with what a repair must know of the component."""

    pci: str | None = None
    uuid: str | None = None
    model: str | None = None
    device: Device = Device.GPU
    """`node` for any kind of component that the first release does not know."""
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
    kind: Device | None = None
    """What it is, where `device` cannot say."""
    part: str | None = None
    """What the system calls it, if it is no GPU: `mlx5_3`, `nvme2`, a DIMM's label."""
    unfit: bool = False
    """Whether it keeps a repaired node from returning, though it may need no repair of its own."""
    later_action: Action | None = None
    slices: int = 0
    """Its MIG instances."""

    def __post_init__(self) -> None:
        restore(self, "action")
        with_zones(self, "first_fault", "last_fault")

    @property
    def name(self) -> str:
        """One word that tells it from the node's other components."""
        named = ":".join(filter(None, [self.kind or self.device, self.part]))
        return self.uuid or self.pci or named.replace(" ", "_")

    @property
    def need(self) -> Need:
        return Need(self.action, self.urgency)

    @property
    def story(self) -> str:
        kind = self.kind or self.device
        named = f"{kind.at(self.pci or self.uuid, self.part)}: {self.reason}"
        return self.reason if kind is Device.NODE else named


class NodeHealth(Stored, frozen=True):
    """What an agent publishes."""

    boot_id: str
    components: tuple[ComponentHealth, ...] = field(default=(), name="gpus")
    action: Action = Action.NONE
    """The strongest that any of the components needs."""
    urgency: Urgency | None = None
    unchecked: str | None = None
    """Why the probes have not vouched for all the expected components."""
    receipt: TaskStatus | None = None
    """For the last order."""
    notes: tuple[str, ...] = ()
    heard_at: datetime | None = None
    later_action: Action | None = None
    memory: str = ""
    """Changes when the agent has lost its state, and with that what it knew of faults."""
    restarts_plugin: bool = False
    """Whether the agent knows that task, and has the means for it."""
    site_tasks: tuple[str, ...] = ()
    capture_seconds: int = 0
    """How long the agent may capture the node's state before it takes a reset or reboot."""
    setup: dict[str, str] = {}
    """By `SetupTopic`, what is wrong. It is empty where nothing is, and absent where unchecked."""
    no_repair: bool = False
    """Whether it refuses every order but to verify."""
    unrunnable: dict[str, str] = {}
    """By task, why the command that the site has given for it cannot be run."""

    def __post_init__(self) -> None:
        """Keep the needs that are understood, and vouch for nothing beside one that is not."""
        restore(self, "action")
        with_zones(self, "heard_at")
        actions = (self.action, *(component.action for component in self.components))
        if unknown := [action for action in actions if not action.known]:
            action, urgency = strongest([component.need for component in self.components])
            force_setattr(self, "action", action)
            force_setattr(self, "urgency", urgency)
            why = f"its agent asks for {unknown[0]}, which this nodeward does not know; upgrade"
            force_setattr(self, "unchecked", why)

    @property
    def beyond_this_release(self) -> bool:
        return not all(component.action.known for component in self.components)

    @property
    def can_test(self) -> bool:
        """Whether the agent has DCGM or a check of the site's."""
        return self.setup.get(SetupTopic.TEST) == ""

    @property
    def faulty(self) -> list[ComponentHealth]:
        return [component for component in self.components if component.action.needs_drain]

    @property
    def unfit(self) -> str | None:
        """Why the node must not go back into service yet, apart from a fault."""
        return next((component.story for component in self.components if component.unfit), None)

    @property
    def summary(self) -> str:
        worst = max(self.components, key=lambda component: component.need.weight, default=None)
        if worst and worst.action.needs_attention:
            return worst.story
        return self.unchecked or self.unfit or "Nothing needs attention"


def health_of(boot_id: str, components: tuple[ComponentHealth, ...]) -> NodeHealth:
    return NodeHealth(boot_id, components, *strongest([c.need for c in components]))
