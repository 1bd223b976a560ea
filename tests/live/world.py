"""A cluster manager and its agents in memory, under a clock that tests move."""

from dataclasses import dataclass, field
from datetime import timedelta

import msgspec
from msgspec.structs import replace

from nodeward.errors import NodewardError
from nodeward.health import Action, Need, Urgency
from nodeward.live.controller.backend import FleetSnapshot
from nodeward.live.controller.loop import Controller
from nodeward.protocol.health import (
    ComponentHealth,
    Result,
    Task,
    TaskRequest,
    TaskStatus,
    health_of,
)
from nodeward.repair import Cost, Hold
from nodeward.repair.flow import Cordon, Forecast, NodeView, Record, Request, Settings, Switch, Work
from tests.lines import START

RESET, REBOOT, REPLACE = (
    Need.of(a) for a in (Action.RESET_GPU, Action.REBOOT_NODE, Action.REPLACE_GPU)
)
WHEN_IDLE = Need(Action.RESET_GPU, Urgency.WHEN_IDLE)
GPUS = ("0000:10:00", "0000:11:00")


@dataclass
class Node:
    name: str
    boots: int = 0
    swaps: int = 0
    faults: dict = field(default_factory=dict)
    work: dict = field(default_factory=dict)
    """By name: the GPU that it holds, if any, and what its eviction would cost."""
    unkillable: set = field(default_factory=set)
    broken: set = field(default_factory=set)
    knows_holders: bool = True
    cordon: Cordon = Cordon.NONE
    marked: bool = False
    silent: bool = False
    unmanaged: str | None = None
    unchecked: str | None = None
    order: TaskRequest | None = None
    running: TaskRequest | None = None
    receipt: TaskStatus | None = None
    request: Request | None = None
    done: list = field(default_factory=list)
    evicted: list = field(default_factory=list)

    def __post_init__(self):
        self.speak()

    def speak(self):
        def gpu(pci):
            holders = tuple(name for name, (held, _) in self.work.items() if held == pci)
            need = self.faults.get(pci, Need.of(Action.NONE))
            facts = {"action": need.action, "urgency": need.urgency, "broken": pci in self.broken}
            facts["holders"] = holders if self.knows_holders else None
            return ComponentHealth(
                pci, f"GPU-{pci}-{self.swaps}", reason="Broken", reset_with=(), **facts
            )

        if not self.silent:
            health = health_of(f"boot-{self.boots}", tuple(map(gpu, GPUS)))
            self.health = replace(health, receipt=self.receipt, unchecked=self.unchecked)

    def boot(self):
        self.boots, self.running = self.boots + 1, None
        self.faults = {pci: need for pci, need in self.faults.items() if need == REPLACE}

    def take_order(self):
        order = self.order
        if (
            self.silent
            or self.running
            or not order
            or (self.receipt and self.receipt.order == order.id)
        ):
            return
        out = self.cordon is Cordon.OURS or (order.borrowed_cordon and self.cordon is Cordon.THEIRS)
        valid = order.boot_id == f"boot-{self.boots}" and (out or order.task is Task.VERIFY)
        self.receipt = TaskStatus(
            order.id, Result.RUNNING if valid else Result.REFUSED, "no" * (not valid)
        )
        if valid:
            self.running = order
            self.done.append(order)
            held = [held for name, (held, _) in self.work.items() if name not in self.unkillable]
            assert order.task is not Task.REBOOT_NODE or not held, "a reboot under a workload"
            assert order.task is not Task.RESET_GPU or not {*held} & {*order.gpus}, "a reset in use"

    def end_order(self, works=True):
        if (order := self.running) is None:
            return None
        if works and order.task is Task.REBOOT_NODE:
            return self.boot()
        for pci in order.gpus if works and order.task is Task.RESET_GPU else ():
            if self.faults.get(pci) in (RESET, WHEN_IDLE):
                del self.faults[pci]
        self.running = None
        self.receipt = TaskStatus(
            order.id, Result.SUCCEEDED if works else Result.FAILED, "no" * (not works)
        )
        return None

    @property
    def tasks(self):
        return [order.task.value for order in self.done if order.task is not Task.VERIFY]


class World:
    def __init__(self, nodes=1, **settings):
        self.nodes = {f"n{number}": Node(f"n{number}") for number in range(nodes)}
        self.settings = Settings(**{"enabled": frozenset(Switch)} | settings)
        self.now, self.paused, self.stored, self.notices = START, False, {}, []
        self.writes_left = float("inf")

    def __getitem__(self, number):
        return self.nodes[f"n{number}"]

    def state(self, number=0):
        record = self._records().get(f"n{number}")
        return record and record.repair

    def run_pass(self):
        """By a new controller each time, so that nothing is carried over but what is stored."""
        for node in self.nodes.values():
            node.speak()
        Controller(self, self.settings, self.notices.append, lambda: self.now).run_pass()

    def run(self, turns=8, *, works=True, **wait):
        self.now += timedelta(**wait)
        for _ in range(turns):
            self.run_pass()
            for node in self.nodes.values():
                node.take_order()
                node.end_order(works)
        return self.state()

    def say(self, verb, number=0):
        if state := self.state(number):
            self[number].request = Request(
                f"{self.now} {verb} {state.request}"[:80], state.id, verb, "ops"
            )

    def _write(self):
        self.writes_left -= 1
        if self.writes_left < 0:
            raise NodewardError("the controller has died")

    def _records(self):
        return {node: msgspec.json.decode(data, type=Record) for node, data in self.stored.items()}

    def snapshot(self):
        managed = [node for node in self.nodes.values() if not node.unmanaged]
        silent = {node.name for node in managed if node.silent}
        ordered = {node.name for node in self.nodes.values() if node.order}
        return FleetSnapshot(
            {n.name: n.health for n in managed}, silent, self._records(), self.paused, ordered
        )

    def view(self, name):
        node = self.nodes[name]
        work = [
            Work(name, held is not None, unkillable=name in node.unkillable)
            for name, (held, _) in node.work.items()
        ]
        facts = node.health, node.silent, node.cordon, node.marked, node.unmanaged, None, work
        return NodeView(*facts, node.order and node.order.id, node.request)

    def adviser(self, under_way):
        return self

    def forecast(self, drain):
        costs = {work.name: self.nodes[drain.node].work[work.name][1] for work in drain.work}
        return Forecast(
            [Hold(cost, [name], f"It costs {cost}.", "") for name, cost in costs.items() if cost]
        )

    def save(self, node, record):
        self._write()
        self.stored.pop(node, None)
        if record:
            self.stored[node] = msgspec.json.encode(record)

    def cordon(self, state):
        self._write()
        node = self.nodes[state.node]
        assert node.cordon is Cordon.NONE
        node.cordon, node.marked = Cordon.OURS, True

    def uncordon(self, state):
        self._write()
        node = self.nodes[state.node]
        if node.cordon is Cordon.OURS and state.outcome in ("repaired", "cleared"):
            standing = [pci for pci in node.faults if not any(pci in m for m in state.dismissed)]
            assert (standing, node.silent) == ([], False), "it was returned, and may be unsound"
        node.cordon, node.marked = Cordon.NONE if node.cordon is Cordon.OURS else node.cordon, False

    def evict(self, state, work):
        self._write()
        node = self.nodes[state.node]
        assert node.cordon is not Cordon.NONE
        guarded = [item.name for item in work if node.work[item.name][1] is Cost.BUDGET]
        node.evicted += [item.name for item in work if item.name not in guarded]
        gone = {*node.evicted} - node.unkillable
        node.work = {name: facts for name, facts in node.work.items() if name not in gone}
        return "A budget refuses." if guarded else None

    def order(self, state):
        self._write()
        assert self._records()[state.node].repair.order == state.order, "it must be stored first"
        self.nodes[state.node].order = state.order

    def withdraw(self, node):
        self._write()
        self.nodes[node].order = None

    def _nothing(self, *_):
        pass

    commit = fence = announce = publish = _nothing
