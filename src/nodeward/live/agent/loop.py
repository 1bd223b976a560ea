"""The agent's loops. The log, the probes and an order each have a thread, so none stalls another."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from nodeward.errors import NodewardError
from nodeward.health.node_health import with_holders
from nodeward.live.agent.backend import AgentBackend
from nodeward.live.agent.captures import Captures
from nodeward.live.agent.executor import TaskExecutor
from nodeward.live.agent.holders import holders_of
from nodeward.live.agent.monitor import Monitor
from nodeward.live.agent.site_commands import SiteCommands
from nodeward.live.service import ServiceLoop
from nodeward.protocol.health import NodeHealth, Result, TaskRequest, TaskStatus

log = logging.getLogger(__name__)
_GATHER, _GATHERINGS = 0.005, 6
"""The lines of one fault come in a row, and the first alone can mean something else."""
_RECOUNT, _HOLDERS, _PROBE_SOON, _RESTORE_AFTER = 30, 2, 3, 1
_SETUP_EVERY = 3600
_EAGER_HEARTBEAT, _EAGER_SHARE = 2, 0.1
"""In a repair the controller escalates only on a fresh word, so the heartbeat begins short."""


class Pace(NamedTuple):
    heartbeat: float
    probe_every: float


class Agent:
    def __init__(
        self,
        monitor: Monitor,
        backend: AgentBackend,
        commands: SiteCommands,
        service: ServiceLoop,
        pace: Pace,
    ) -> None:
        self._monitor, self._backend, self._service = monitor, backend, service
        self._heartbeat, self._probe_every = pace
        self._site_tasks, self._no_repair = tuple(sorted(commands.tasks)), commands.no_repair
        self._executor = TaskExecutor(monitor, backend, commands)
        self._captures = Captures(monitor.state_dir, commands)
        self._news, self._probe_now = service.wake, threading.Event()
        self._claimed: TaskRequest | None = None
        self._worker: threading.Thread | None = None
        self._published: NodeHealth | None = None
        self._published_at = self._checked_at = float("-inf")
        self._events = 0
        self._busy_at = time.monotonic()
        self._unparked_at = float("-inf")
        self._changed = True
        self._check_commands()
        self._backend_setup: Mapping[str, str] = {}
        self.health = monitor.health()
        self.writes = 0

    def run(self) -> None:
        self._executor.recover()
        self._backend.start(self._news.set)
        self._service.spawn("kernel log", self._follow)
        self._service.spawn("probes", self._probe)
        self._service.spawn("setup", self._check_backend)
        try:
            self._service.loop(self._loop_once)
            if self._worker:  # a GPU must not be left with its services stopped
                self._worker.join()
                self._service.attempt(self._publish)
        finally:
            self._backend.close()
            self._monitor.save(always=True)

    def _follow(self) -> None:
        while not self._service.stopping.is_set():
            if self._monitor.catch_up():
                self._gather()
                self._note_change()
                self._probe_now.set()
            self._monitor.log.wait(5)

    def _gather(self) -> None:
        """Read on for as long as new lines keep coming, within a bound."""
        for _ in range(_GATHERINGS):
            time.sleep(_GATHER)
            if not self._monitor.catch_up():
                return

    def _probe(self) -> None:
        while not self._service.stopping.is_set():
            self._probe_now.clear()
            settled = self._monitor.probe()
            self._check_commands()
            self._note_change()
            time.sleep(min(_PROBE_SOON, self._probe_every))
            # A repair waits for a driver that is loading after a boot, or a port that is coming up.
            self._probe_now.wait(self._probe_every if settled else min(self._probe_every, 10))

    def _check_commands(self) -> None:
        self._setup, self._unrunnable = self._executor.setup_problems(), self._executor.unrunnable()

    def _check_backend(self) -> None:
        """Look seldom while all is well, as this asks the cluster manager."""
        pause = 0.0
        while not self._service.stopping.wait(pause):
            pause = self._heartbeat
            with contextlib.suppress(NodewardError):  # the main loop reports a manager that is away
                self._backend_setup = self._backend.setup_problems()
                pause = pause if any(self._backend_setup.values()) else _SETUP_EVERY
                self._note_change()

    def _note_change(self) -> None:
        self._changed = True
        self._news.set()

    def _loop_once(self) -> None:
        if self._worker and not self._worker.is_alive():
            self._worker, self._changed = None, True
        if self._monitor.is_new:
            self._monitor.recall(self._backend.last_report())
        self._publish()
        if self._worker is None and self._monitor.state.undo:
            self._work(None)
        elif self._worker is None:
            self._take_order()
            self._unpark()
        self._monitor.save()

    def _unpark(self) -> None:
        """Restore the parked labels now and then, since another program may write back what it read."""
        first, now = self._unparked_at == -math.inf, time.monotonic()
        due = first or (self._monitor.state.task and now - self._unparked_at > self._heartbeat)
        if due and self._worker is None:
            self._backend.park(False)
            self._unparked_at = now

    @property
    def _beat(self) -> float:
        task = self._monitor.state.task
        if self._worker is None and not (task and task.takes_gpus):
            return self._heartbeat
        eager = max(_EAGER_HEARTBEAT, _EAGER_SHARE * (time.monotonic() - self._busy_at))
        return min(self._heartbeat, eager)

    def _current(self) -> NodeHealth:
        self._changed, self._checked_at = False, time.monotonic()
        self._events, health = self._monitor.events, self._monitor.health()
        if (
            health.action.needs_drain
            and (holders := holders_of(self._backend, self._monitor)) is not None
        ):
            health = with_holders(health, holders)
        health = replace(
            health,
            restarts_plugin=self._executor.can_restart_plugin,
            site_tasks=self._site_tasks,
            capture_seconds=math.ceil(self._captures.seconds),
            setup=self._setup
            | {t: why or self._setup.get(t, "") for t, why in self._backend_setup.items()},
            unrunnable=self._unrunnable | self._executor.would_not_start,
            no_repair=self._no_repair,
        )
        if (order := self._claimed) and not (health.receipt and health.receipt.order == order.id):
            health = replace(health, receipt=TaskStatus(order.id, Result.RUNNING))
        if health.summary != self.health.summary:
            log.info("%s", health.summary, extra={"action": health.action})
        self.health = health
        return replace(health, heard_at=datetime.now(UTC))

    def _publish(self) -> None:
        """Publish a changed verdict at once, changed counters every 30 s, else only heartbeats."""
        now, last = time.monotonic(), self._published
        age = math.inf if self._backend.report_is_lost else now - self._published_at
        stale = self.health.action.needs_drain and now - self._checked_at > _HOLDERS
        counted = self._events != self._monitor.events
        if not (self._changed or stale or counted or last != self.health or age > self._beat):
            return
        health = self._current()
        recount = last != self.health and age > _RECOUNT
        if last is None or _gist(health) != _gist(last) or recount or age > self._beat:
            self._backend.publish(health)
            self._note_published()
            self._monitor.save(always=True)

    def _note_published(self) -> None:
        self._published, self._published_at = self.health, time.monotonic()
        self.writes += 1

    def _take_order(self) -> None:
        order, state = self._backend.order(), self._monitor.state
        if order and state.task is None and state.receipt == TaskStatus(order.id, Result.RUNNING):
            self._executor.recover_recalled(order)
            self._note_change()
        if order is None or (state.receipt and state.receipt.order == order.id):
            self._claimed = None
            return
        if refusal_reason := self._executor.refusal_reason(order):
            self._executor.leave(order, Result.REFUSED, refusal_reason)
            self._note_change()
            return
        if self._captures.is_due(order):
            self._capture(order)
            return
        self._claimed, self._published = order, None  # until it is known what was written
        if self._backend.claim(order, self._current()):
            self._note_published()
            self._busy_at = time.monotonic()
            self._work(order)
        else:
            self._claimed = None

    def _capture(self, order: TaskRequest) -> None:
        """Start a thread for a capture. The order is looked at afresh when that has ended."""
        every = sorted(self._monitor.state.slots)

        def capture() -> None:
            self._captures.take(order, every, self._service.stopping)
            self._note_change()

        self._worker = self._service.spawn("capture", capture, lasting=False)

    def _work(self, order: TaskRequest | None) -> None:
        """Start a thread for an order. Without one, it restores what a reset had stopped."""

        def work() -> None:
            try:
                if order:
                    self._executor.carry_out(order)
                else:
                    self._service.stopping.wait(_RESTORE_AFTER)
                    self._executor.restore()
            except NodewardError as error:
                log.error("%s", error)
                time.sleep(1)
            self._check_commands()
            self._note_change()

        self._worker = self._service.spawn("order", work, lasting=False)


def _gist(health: NodeHealth) -> tuple[object, ...]:
    """Return all that a decision can turn on."""
    gpus = [
        (
            g.name,
            g.need,
            g.broken,
            g.holders,
            g.remap_pending,
            g.reset_with,
            g.unfit and g.reason,
            g.slices,
            bool(g.events),
        )
        for g in health.components
    ]
    setup = {topic: bool(why) for topic, why in health.setup.items()}, list(health.unrunnable)
    return health.boot_id, health.unchecked, health.receipt, bool(health.notes), setup, gpus
