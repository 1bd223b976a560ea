"""A machine and its agent, whose every state a test can set."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeward.protocol.actions import NOTHING, Action, Need
from nodeward.protocol.health import (
    ComponentHealth,
    NodeHealth,
    Result,
    Task,
    TaskRequest,
    TaskStatus,
    health_of,
)
from nodeward.protocol.node_tests import NodeTest, NodeTestResult
from nodeward.protocol.repairs import Cost, OperatorRequest
from nodeward.repair.flow import Cordon

GPUS = ("0000:10:00", "0000:11:00")


class SafetyError(BaseException):
    """The controller did what it never may. Its guard around a node's step cannot catch this."""


def require(safe: object, otherwise: str) -> None:
    if not safe:
        raise SafetyError(otherwise)


@dataclass
class SimulatedNode:
    name: str
    labels: dict[str, str] = field(default_factory=dict)
    site_tasks: tuple[str, ...] = ()
    boots: int = 0
    swaps: int = 0
    faults: dict[str, Need] = field(default_factory=dict)
    """By GPU."""
    work: dict[str, tuple[str | None, Cost | None]] = field(default_factory=dict)
    """By name: the GPU that it holds, if any, and what its eviction would cost."""
    unkillable: set[str] = field(default_factory=set)
    tolerant: dict[str, int] = field(default_factory=dict)
    """The work that comes back when it is evicted, with the times that it has."""
    broken: set[str] = field(default_factory=set)
    knows_holders: bool = True
    cordon: Cordon = Cordon.NONE
    marked: bool = False
    silent: bool = False
    down: bool = False
    wiped: bool = False
    gone: bool = False
    memory: int = 0
    forgotten: set[str] = field(default_factory=set)
    """The GPUs whose faults stand, though its agent no longer knows."""
    boots_without_driver: bool = False
    withdrawn: set[str] = field(default_factory=set)
    """The GPUs that have logged an error, for which the device plugin does not offer them."""
    restarts_plugin: bool = True
    dcgm: list[NodeTestResult] | None = None
    """The results of its next runs, after which it passes. None if it has no DCGM."""
    unrunnable: dict[str, str] = field(default_factory=dict)
    capacity: dict[str, int] = field(default_factory=dict)
    unmanaged: str | None = None
    unchecked: str | None = None
    order: TaskRequest | None = None
    running: TaskRequest | None = None
    receipt: TaskStatus | None = None
    request: OperatorRequest | None = None
    done: list[TaskRequest] = field(default_factory=list)
    evicted: list[str] = field(default_factory=list)
    health: NodeHealth = field(init=False)

    def __post_init__(self) -> None:
        self.publish()

    @property
    def tasks(self) -> list[str]:
        """The resets and reboots that it has begun."""
        return [order.task.value for order in self.done if order.task.takes_gpus]

    def publish(self) -> None:
        """Have the agent report, unless it is silent."""
        if not self.silent:
            health = health_of(f"boot-{self.boots}", tuple(map(self._gpu, GPUS)))
            self.health = replace(
                health,
                receipt=self.receipt,
                unchecked=self.unchecked,
                memory=str(self.memory),
                site_tasks=self.site_tasks,
                restarts_plugin=self.restarts_plugin,
                setup={} if self.dcgm is None else {"test": ""},
                unrunnable=self.unrunnable,
            )

    def _gpu(self, pci: str) -> ComponentHealth:
        action, urgency = NOTHING if pci in self.forgotten else self.faults.get(pci, NOTHING)
        holders = tuple(name for name, (held, _) in self.work.items() if held == pci)
        return ComponentHealth(
            pci,
            f"GPU-{pci}-{self.swaps}",
            action=action,
            urgency=urgency,
            reason="Broken",
            events=int(pci in self.withdrawn),
            broken=pci in self.broken,
            reset_with=(),
            holders=holders if self.knows_holders else None,
        )

    def boot(self) -> None:
        self.boots, self.running = self.boots + 1, None
        self.faults = {p: n for p, n in self.faults.items() if n.action.by_hand}
        self.forgotten.clear()
        self.withdrawn.clear()
        if self.down:
            self.down = self.silent = False
        if self.boots_without_driver:
            self.unchecked = "NVML cannot be read"

    def lose_state(self) -> None:
        """Have the agent start afresh. A worn card shows its wear by itself."""
        self.memory += 1
        self.forgotten = {pci for pci, need in self.faults.items() if not need.action.by_hand}

    def take_order(self) -> TaskRequest | None:
        """Have the agent answer a new order, and return it if work on it begins."""
        order, answered = self.order, self.receipt.order if self.receipt else None
        if self.silent or self.running or not order or answered == order.id:
            return None
        out = self.cordon is Cordon.OURS or (order.borrowed_cordon and self.cordon is Cordon.THEIRS)
        if order.boot_id != f"boot-{self.boots}" or not (out or not order.task.takes_gpus):
            self.receipt = TaskStatus(order.id, Result.REFUSED, "no")
            return None
        self.receipt, self.running = TaskStatus(order.id, Result.RUNNING), order
        self.publish()  # an agent acts only once its claim is stored
        self.done.append(order)
        held = [held for name, (held, _) in self.work.items() if name not in self.unkillable]
        require(
            order.task not in (Task.REBOOT_NODE, Task.SITE_TASK) or not held,
            "a reboot under a workload",
        )
        in_use = {*held} & {*(order.gpus or GPUS)}
        require(order.task is not Task.RESET_GPU or not in_use, "a reset in use")
        return order

    def end_order(self, works: bool = True) -> None:
        if (order := self.running) is None:
            return
        if works and order.task is Task.REBOOT_NODE:
            self.boot()
            return
        for pci in (order.gpus or GPUS) if works and order.task is Task.RESET_GPU else ():
            if self.faults.get(pci, NOTHING).action is Action.RESET_GPU:
                del self.faults[pci]
                self.forgotten.discard(pci)
        if works and order.task is not Task.VERIFY:  # a reset restarts the plugin too
            self.withdrawn.clear()
        self.running = None
        outcome = (Result.SUCCEEDED, "") if works else (Result.FAILED, "no")
        self.receipt = TaskStatus(order.id, *outcome)
        if order.level and self.dcgm is not None:
            result = self.dcgm.pop(0) if self.dcgm else NodeTestResult.PASSED
            test = NodeTest(f"dcgmi diag -r {order.level}", result, "as it says")
            ended = Result.FAILED if result in ("failed", "broke") else Result.SUCCEEDED
            self.receipt = TaskStatus(order.id, ended, tests=(test,))
