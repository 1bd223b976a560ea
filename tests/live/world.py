"""A cluster that tests drive by hand: a pass at a time, by a controller that can die at any write."""

import heapq
import itertools
from datetime import timedelta
from functools import partial

import msgspec

from nodeward.errors import NodewardError
from nodeward.health import Action, Need, Urgency
from nodeward.live.controller.backend import FleetSnapshot
from nodeward.live.controller.loop import Controller
from nodeward.protocol import stored
from nodeward.protocol.health import Task
from nodeward.protocol.repairs import Cost, Hold, OperatorRequest, Outcome
from nodeward.repair.flow import Cordon, NodeView, Record, Settings, Switch, Work
from nodeward.repair.planner import Prediction
from nodeward.scheduler.impact import Impact
from nodeward.simulation.fleet.memory import InlineExecutor, MemoryBackend
from tests.lines import START
from tests.live.node import GPUS, SimulatedNode, require

__all__ = ["GPUS", "REBOOT", "REPLACE", "RESET", "WHEN_IDLE", "World"]

RESET, REBOOT, REPLACE = (
    Need.of(a) for a in (Action.RESET_GPU, Action.REBOOT_NODE, Action.REPLACE_GPU)
)
WHEN_IDLE = Need(Action.RESET_GPU, Urgency.WHEN_IDLE)
MALFORMED = "can't compare offset-naive and offset-aware datetimes"
DURATIONS = {
    Task.RESET_GPU: timedelta(minutes=2),
    Task.REBOOT_NODE: timedelta(minutes=10),
    Task.SITE_TASK: timedelta(minutes=10),
    Task.VERIFY: timedelta(minutes=1),
    Task.RESTART_PLUGIN: timedelta(seconds=10),
}


class FixedCosts:
    """A drain predictor for work that says itself what its eviction costs."""

    def __init__(self, nodes):
        self._nodes, self.is_closed = nodes, False

    def predict(self, drain):
        costs = {work.name: self._nodes[drain.node].work[work.name][1] for work in drain.work}
        holds = [
            Hold(cost, [name], f"It costs {cost}.", "") for name, cost in costs.items() if cost
        ]
        return Prediction(Impact(), holds)

    def is_still_held(self, drain):
        return False

    def has_taken_work(self, node):
        return False

    def reserve(self, drain, *, stops_work=True): ...

    def release(self, wave): ...

    def close(self):
        self.is_closed = True


class World(MemoryBackend):
    def __init__(self, nodes=1, **settings):
        super().__init__(START)
        self.settings = Settings(**{"enabled": frozenset(Switch)} | settings)
        self.nodes = {f"n{number}": SimulatedNode(f"n{number}") for number in range(nodes)}
        self.durations, self.notices, self.passes = dict(DURATIONS), [], 0
        self._events, self._arrivals = [], itertools.count()
        self.writes_left = float("inf")
        self.controller = None
        """Set it for a long-lived one."""
        self.webhook_is_up, self.told = True, []
        self.malformed, self.power_cycled = set(), []

    def __getitem__(self, number):
        return self.nodes[f"n{number}"]

    def state(self, number=0):
        record = self.records.get(f"n{number}")
        return record and record.repair

    def run_pass(self):
        """By default by a new controller, so that nothing is carried over but what is stored."""
        for node in self.nodes.values():
            node.publish()
        controller = self.controller or self.start_controller()
        controller.run_pass()
        assert {*controller.bugs.values()} <= {f"TypeError: {MALFORMED}"}

    def start_controller(self):
        return self.new_controller(self._send, power=self)

    def _send(self, notice, done):
        self.told += [notice] * self.webhook_is_up
        done(self.webhook_is_up)

    def cycle(self, repair, node):
        self.power_cycled.append(node)

    def failure(self, repair):
        return None

    def run(self, turns=8, *, works=True, **wait):
        self.clock.time += timedelta(**wait)
        for _ in range(turns):
            self.run_pass()
            for node in self.nodes.values():
                node.take_order()
                node.end_order(works)
        return self.state()

    def say(self, verb, number=0):
        """Leave a person's word on a node's repair."""
        if state := self.state(number):
            self[number].request = OperatorRequest(str(next(self._arrivals)), state.id, verb, "ops")

    def write(self):
        self.writes_left -= 1
        if self.writes_left < 0:
            raise NodewardError("the controller has died")
        super().write()

    def new_controller(self, send=None, power=None):
        return Controller(self, self.settings, send, self.clock, InlineExecutor(), power)

    def at(self, moment, event):
        """Have something happen at a moment."""
        heapq.heappush(self._events, (moment, next(self._arrivals), event))

    def run_until(self, end, controller):
        """Run a pass after each event, and whenever the controller asks for one."""
        while True:
            due = self._settle(controller)
            due = due and due - self.clock.error
            moments = [end, *filter(None, [due]), *(event[0] for event in self._events[:1])]
            if self.clock.time >= end:
                return
            require(not due or due > self.clock.time, "a pass that is due for ever")
            self.clock.time = max(self.clock.time, min(moments))
            while self._events and self._events[0][0] <= self.clock.time:
                heapq.heappop(self._events)[2]()

    def _settle(self, controller):
        """Run passes until one writes nothing, as each write would wake a real controller."""
        while True:
            for node in self.nodes.values():
                if order := node.take_order():
                    self.at(
                        self.clock.time + self.durations[order.task], partial(_end, node, order)
                    )
                node.publish()
            writes, due = self.writes, controller.run_pass()
            self.passes += 1
            require(not controller.bugs, f"an error in a step: {controller.bugs}")
            if self.writes == writes:
                return due

    def snapshot(self):
        managed = [node for node in self.nodes.values() if not (node.unmanaged or node.gone)]
        healths = {node.name: node.health for node in managed}
        silent = {node.name for node in managed if node.silent}
        unsettled = {node.name for node in self.nodes.values() if node.order or node.withdrawn}
        hung = {
            node.name
            for node in managed
            if node.silent and node.down and node.cordon is Cordon.NONE
        }
        self.listen(silent)
        records = dict(self.records)
        return FleetSnapshot(
            healths,
            silent,
            records,
            self.paused,
            unsettled,
            hung,
            self.acknowledged,
            self.status,
            maintenance=list(self.maintenance.values()),
        )

    def view(self, node):
        if node in self.malformed:
            raise TypeError(MALFORMED)
        known, record = self.nodes[node], self.records.get(node)
        if known.gone:
            order = known.order.id if known.order else None
            return NodeView(unmanaged="Gone.", order=order, gone=True, contact=self.contact(node))
        return NodeView(
            known.health,
            known.silent,
            known.cordon,
            known.marked,
            known.unmanaged,
            work=[
                Work(
                    name,
                    held is not None,
                    unkillable=name in known.unkillable,
                    tolerant=f"{name}.{known.tolerant[name]}" if name in known.tolerant else "",
                )
                for name, (held, _) in known.work.items()
            ],
            order=known.order.id if known.order else None,
            request=known.request,
            evicted=self.evictions.of(record.repair if record else None),
            contact=self.contact(node),
            down=known.down,
            wiped=known.wiped,
            capacity=known.capacity,
            withdrawn=len(known.withdrawn),
        )

    def labels(self):
        return {name: node.labels for name, node in self.nodes.items()}

    def predictor(self):
        return FixedCosts(self.nodes)

    def save(self, node, record):
        """Store a record as JSON, as the real ones are."""
        super().save(node, record and msgspec.json.decode(stored.encode(record), type=Record))

    def cordon(self, state):
        self.write()
        node = self.nodes[state.node]
        require(node.cordon is Cordon.NONE, "a cordon over another")
        node.cordon, node.marked, node.wiped = Cordon.OURS, True, False

    def uncordon(self, state):
        self.write()
        node = self.nodes[state.node]
        if node.cordon is Cordon.OURS:
            standing = [pci for pci in node.faults if not any(pci in m for m in state.dismissed)]
            vouched = state.outcome in (Outcome.REPAIRED, Outcome.CLEARED)
            require(not (vouched and (standing or node.silent)), "the return of an unsound node")
            require(not _is_under_a_task(node, state), "a return under a task")
            node.cordon = Cordon.NONE
        node.marked = False

    def notify(self, state): ...

    def evict(self, state, work):
        node = self.nodes[state.node]
        require(node.cordon is not Cordon.NONE, "an eviction from a node in service")
        guarded = [item.name for item in work if node.work[item.name][1] is Cost.BUDGET]
        for name in (item.name for item in work if item.name not in guarded):
            if name not in self.evictions.of(state) or name not in node.unkillable:
                self.write()
                node.evicted.append(name)
                self.evictions.add(state, name)
            if name in node.tolerant:
                node.tolerant[name] += 1
            elif name not in node.unkillable:
                del node.work[name]
        return "A budget refuses." if guarded else None

    def order(self, state):
        self.write()
        require(self.records[state.node].repair.order == state.order, "an order that is not stored")
        self.nodes[state.node].order = state.order

    def withdraw(self, node):
        self.write()
        self.nodes[node].order = None

    def announce(self, notice):
        self.notices.append((self.clock.time, notice))


def _is_under_a_task(node, state):
    """A reboot that an earlier repair ordered, and that never came, is not waited for."""
    if not (order := node.running) or order.task is not Task.REBOOT_NODE:
        return bool(order and order.task.takes_gpus)
    return order.repair == state.id or bool(state.last_task and state.last_task.id == order.id)


def _end(node, order):
    if node.running is order:  # else a boot has cut it short
        node.end_order()
