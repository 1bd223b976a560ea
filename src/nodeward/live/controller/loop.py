"""The controller's pass: step each node that needs it, then ask the scheduler what is left to ask."""

import contextlib
import logging
import time
from collections.abc import Callable
from concurrent import futures
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from nodeward.health import Urgency
from nodeward.live.controller.backend import ClusterBackend, FleetSnapshot
from nodeward.live.controller.reconciler import NodeReconciler
from nodeward.repair.flow import Effect, Phase, Settings, Switch
from nodeward.repair.flow.fleet import FleetStatus, Notice, Overview, Topic

log = logging.getLogger(__name__)
T = TypeVar("T")
_STEP_AT_LEAST, _LEAST_BETWEEN_ASKS, _HEARTBEAT, _SWEEP = 0.25, 2, 60, 3600
_ASKING_SHARE = 0.1
"""Of its time, how much the controller spends on asking again about held nodes."""


class _DeposedError(Exception):
    pass


class Controller:
    def __init__(
        self,
        backend: ClusterBackend,
        settings: Settings,
        tell: Callable[[Notice], None] = lambda notice: None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._backend, self._settings, self._tell, self._clock = backend, settings, tell, clock
        self._stepper = NodeReconciler(backend, settings, self._announce, clock)
        self._thinker = futures.ThreadPoolExecutor(1, "scheduler")
        self._asked: dict[str, tuple[object, ...]] = {}
        self._ask_at = self._ask_again_at = float("-inf")
        self._stepped_at = self._swept_at = self._published_at = float("-inf")
        self._status: FleetStatus | None = None
        self.overview: Overview | None = None
        """As of the last pass. None while another controller leads."""

    @property
    def errors(self) -> int:
        return self._stepper.errors

    def run_pass(self) -> None:
        with contextlib.suppress(_DeposedError):
            self._ask(self._step_all())
            if self.overview:
                self.overview = replace(self.overview, records=dict(self._stepper.records))
            if time.monotonic() - self._swept_at > _SWEEP:
                self._swept_at = time.monotonic()
                self._stepper.sweep()

    def _step_all(self) -> list[str]:
        """It gives the nodes that wait for a forecast."""
        if (snapshot := self._backend.snapshot()) is None:
            self.overview = None
            raise _DeposedError
        stepper, nodes, faulty = self._stepper, snapshot.nodes, snapshot.faulty
        stepper.begin(snapshot, nodes, len(faulty))
        watched = {n for n, r in snapshot.records.items() if r.repair.open or r.repair.dismissed}
        turns = sorted(faulty | watched | snapshot.unsettled, key=partial(_turn, snapshot))
        asking = [node for node in turns if stepper.advance(node) is Effect.ASK]
        status, silent = self._report(snapshot, nodes, len(faulty)), frozenset(snapshot.silent)
        self.overview = Overview(status, dict(stepper.records), snapshot.healths, silent)
        self._stepped_at = time.monotonic()
        return asking

    def _meanwhile(self, work: Callable[[], T]) -> T:
        """Does slow work in another thread and goes on stepping, so that no cordon waits for it."""
        future = self._thinker.submit(work)
        while True:
            patience = self._stepped_at + _STEP_AT_LEAST - time.monotonic()
            if patience > 0 and futures.wait([future], patience).done:
                return future.result()
            self._step_all()

    def _ask(self, nodes: list[str]) -> None:
        """At once about what is new, and now and then about the rest."""
        stepper, began = self._stepper, time.monotonic()
        questions, again = {n: self._question(n) for n in nodes}, began >= self._ask_again_at
        due = [node for node in nodes if again or self._asked.get(node) != questions[node]]
        if not due or began < self._ask_at:
            return
        draining = [n for n, r in stepper.records.items() if r.repair.phase is Phase.DRAINING]
        adviser = self._meanwhile(
            partial(self._backend.adviser, [*map(stepper.drain_of, draining)])
        )
        if adviser is None:
            return
        for node in due:
            if stepper.advance(node) is not Effect.ASK:  # the last place may have gone meanwhile
                continue
            drain = stepper.drain_of(node)
            forecast = self._meanwhile(partial(adviser.forecast, drain))
            if {*stepper.drain_of(node).work} <= {*drain.work}:
                stepper.advance(node, forecast)
            if stepper.records[node].repair.phase.under_repair:
                adviser.commit(drain)
        self._asked, ended = questions, time.monotonic()
        self._ask_at = ended + (ended - began)
        if again:
            self._ask_again_at = ended + max((ended - began) / _ASKING_SHARE, _LEAST_BETWEEN_ASKS)

    def _question(self, node: str) -> tuple[object, ...]:
        state = self._stepper.records[node].repair
        work = () if state.phase is Phase.NOTICED else self._stepper.drain_of(node).work
        return state.id, state.since, state.request, *work

    def _report(self, snapshot: FleetSnapshot, nodes: int, faulty: int) -> FleetStatus:
        brakes, last = self._stepper.brakes, self._status
        status = FleetStatus(
            tuple(switch for switch in Switch if switch in self._settings.enabled),
            snapshot.paused,
            brakes.tripped,
            nodes,
            faulty,
            len(snapshot.silent),
            tuple(sorted(snapshot.silent)[:100]),
            brakes.max_unavailable,
            brakes.max_waiting,
            brakes.max_per_hour,
        )
        if status.brake and not (last and last.brake):
            counts = f"{status.faulty:,} of {status.nodes:,} need repair."
            self._announce(Notice(Topic.BRAKE, f"{status.brake} {counts}"))
        elif last and last.brake and not status.brake:
            self._announce(Notice(Topic.BRAKE_RELEASED, "The brake is off, and repairs go on."))
        self._status, dated = status, replace(status, heard_at=self._clock())
        if status != last or time.monotonic() - self._published_at > _HEARTBEAT:
            self._published_at = float("-inf")  # until it has worked
            self._backend.publish(dated)
            self._published_at = time.monotonic()
        return dated

    def _announce(self, notice: Notice) -> None:
        fields = {key: getattr(notice, key) for key in ("topic", "node", "repair", "phase")}
        level = logging.WARNING if notice.for_people else logging.INFO
        log.log(level, "%s", notice.text, extra=fields)
        self._backend.announce(notice)
        self._tell(notice)


def _turn(snapshot: FleetSnapshot, node: str) -> tuple[bool, bool, float, str]:
    """Repairs that have begun, then the urgent ones, and of those alike the oldest."""
    if (record := snapshot.records.get(node)) and (state := record.repair).open:
        patient = state.urgency is not Urgency.NOW
        return state.started_at is None, patient, state.noticed_at.timestamp(), node
    health = snapshot.healths.get(node)
    return True, not health or health.urgency is not Urgency.NOW, float("inf"), node
