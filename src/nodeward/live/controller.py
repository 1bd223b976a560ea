"""The controller's pass: look, step each node that needs it, store, and act."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from nodeward.errors import NodewardError
from nodeward.health import Urgency
from nodeward.live.manager import Census, Drain, Manager
from nodeward.repair.flow import (
    Brakes,
    Do,
    Forecast,
    NodeView,
    Observation,
    Permits,
    Phase,
    Record,
    RepairState,
    Settings,
    Switch,
    in_the_way,
    step,
)
from nodeward.repair.flow.fleet import FleetStatus, Notice, Overview, Topic, notice_of

log = logging.getLogger(__name__)
_MOST_STEPS = 20
_HEARTBEAT, _SWEEP, _LEAST_BETWEEN_ASKS = 60, 3600, 2
_ASKING_SHARE = 0.1
"""Of its time, how much the controller spends on asking again about held nodes."""


class Controller:
    def __init__(
        self,
        manager: Manager,
        settings: Settings,
        tell: Callable[[Notice], None] = lambda notice: None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._manager, self._settings, self._tell, self._clock = manager, settings, tell, clock
        self._obstacles: dict[str, tuple[Phase, str]] = {}
        self._asked: dict[str, tuple[object, ...]] = {}
        self._ask_at = self._ask_again_at = self._swept_at = self._published_at = float("-inf")
        self._status: FleetStatus | None = None
        self._records: dict[str, Record] = {}
        self.overview: Overview | None = None
        """As of the last pass. None while another controller leads."""
        self.errors = 0

    def run_pass(self) -> None:
        if (census := self._manager.census()) is None:
            self.overview = None
            return
        self._records = dict(census.records)
        faulty = {node for node, health in census.healths.items() if health.action.needs_drain}
        nodes = len(census.healths.keys() | census.silent)
        self._brakes = Brakes(
            self._settings,
            self._records.values(),
            nodes=nodes,
            faulty=len(faulty),
            paused=census.paused,
            now=self._clock(),
        )
        watched = {n for n, r in self._records.items() if r.repair.open or r.repair.dismissed}
        turns = sorted(faulty | watched | census.unsettled, key=lambda n: self._turn(n, census))
        # Every cordon comes before any question, as the scheduler takes time on a large cluster.
        self._ask([node for node in turns if self._advance(node) is Do.ASK])
        self._sweep()
        status = self._report(census, nodes, len(faulty))
        self.overview = Overview(
            status, dict(self._records), census.healths, frozenset(census.silent)
        )

    def _turn(self, node: str, census: Census) -> tuple[bool, bool, float, str]:
        """Repairs that have begun, then the urgent ones, and of those alike the oldest."""
        if (record := self._records.get(node)) and (state := record.repair).open:
            patient = state.urgency is not Urgency.NOW
            return state.started_at is None, patient, state.noticed_at.timestamp(), node
        health = census.healths.get(node)
        return True, not health or health.urgency is not Urgency.NOW, float("inf"), node

    def _advance(self, node: str, forecast: Forecast | None = None) -> Do:
        """Steps a node as far as it goes. One node's trouble holds no other up."""
        do, done = Do.NOTHING, set[Do]()
        try:
            for _ in range(_MOST_STEPS):
                old = record.repair if (record := self._records.get(node)) else None
                view = self._manager.view(node)
                permits = self._brakes.permits(old) if old else Permits()
                seen = Observation(view, permits, forecast, self._obstacle(old))
                new, do = step(node, old, seen, self._clock(), self._settings)
                if new and new != old:
                    self._store(old, new)
                    if old and old.phase.under_repair and not new.phase.under_repair:
                        forecast = None  # it was about the work as it stood before
                if do not in (Do.NOTHING, Do.ASK, *done):
                    done.add(do)
                    self._act(do, node, new, view)
                elif new == old:
                    break
        except NodewardError as error:
            self.errors += 1
            log.warning("a step failed: %s", error, extra={"node": node})
            return Do.NOTHING
        return do

    def _obstacle(self, state: RepairState | None) -> str | None:
        phase, text = self._obstacles.get(state.node, (None, "")) if state else (None, "")
        return text if state and phase is state.phase else None

    def _store(self, old: RepairState | None, new: RepairState) -> None:
        claims = new.phase is Phase.CORDONING or new.phase.under_repair
        if claims and old and old.phase is not new.phase and not old.phase.under_repair:
            self._manager.fence()
        known = self._records.get(new.node)
        record = known.with_repair(new) if known else Record(new)
        record = self._pruned(record) or record
        self._manager.save(new.node, record)
        self._records[new.node] = record
        self._brakes.count(new)
        if notice := notice_of(old, new):
            self._announce(notice)

    def _act(self, do: Do, node: str, state: RepairState | None, view: NodeView) -> None:
        manager, obstacle = self._manager, None
        if do is Do.WITHDRAW or state is None:
            manager.withdraw(node)
            return
        try:
            if do is Do.EVICT:
                obstacle = manager.evict(state, in_the_way(state, view))
            else:
                calls = {Do.CORDON: manager.cordon, Do.ORDER: manager.order}
                calls.get(do, manager.uncordon)(state)
        except NodewardError as error:
            self._obstacles[node] = state.phase, f"It cannot {do} yet: {error}."
            raise
        self._obstacles.pop(node, None)
        if obstacle:
            self._obstacles[node] = state.phase, obstacle

    def _ask(self, nodes: list[str]) -> None:
        """At once about what is new, and now and then about the rest."""
        if (began := time.monotonic()) < self._ask_at:
            return
        questions = {node: self._question(node) for node in nodes}
        again = began >= self._ask_again_at
        due = [node for node in nodes if again or self._asked.get(node) != questions[node]]
        draining = [n for n, r in self._records.items() if r.repair.phase is Phase.DRAINING]
        if not due or not (adviser := self._manager.adviser([*map(self._drain, draining)])):
            return
        for node in due:
            if self._advance(node) is not Do.ASK:  # the last place may have gone meanwhile
                continue
            drain = self._drain(node)
            self._advance(node, adviser.forecast(drain))
            if self._records[node].repair.phase.under_repair:
                adviser.commit(drain)
        self._asked, ended = questions, time.monotonic()
        self._ask_at = ended + (ended - began)
        if again:
            self._ask_again_at = ended + max((ended - began) / _ASKING_SHARE, _LEAST_BETWEEN_ASKS)

    def _drain(self, node: str) -> Drain:
        view = self._manager.view(node)
        return Drain(node, in_the_way(self._records[node].repair, view), view.health)

    def _question(self, node: str) -> tuple[object, ...]:
        state = self._records[node].repair
        work = () if state.phase is Phase.NOTICED else self._drain(node).work
        return state.id, state.since, state.request, *work

    def _pruned(self, record: Record) -> Record | None:
        return record.pruned(self._settings.keep_repairs, self._settings.keep_for, self._clock())

    def _sweep(self) -> None:
        if time.monotonic() - self._swept_at > _SWEEP:
            self._swept_at = time.monotonic()
            for node, record in self._records.items():
                if (kept := self._pruned(record)) != record:
                    self._manager.save(node, kept)

    def _report(self, census: Census, nodes: int, faulty: int) -> FleetStatus:
        brakes, last = self._brakes, self._status
        status = FleetStatus(
            tuple(switch for switch in Switch if switch in self._settings.enabled),
            census.paused,
            brakes.tripped,
            nodes,
            faulty,
            len(census.silent),
            tuple(sorted(census.silent)[:100]),
            brakes.max_unavailable,
            brakes.max_waiting,
            brakes.max_per_hour,
        )
        if status.brake and not (last and last.brake):
            self._announce(Notice(Topic.BRAKE, f"{status.brake} {faulty} of {nodes} need repair."))
        elif last and last.brake and not status.brake:
            self._announce(Notice(Topic.BRAKE_RELEASED, "The brake is off, and repairs go on."))
        self._status, dated = status, replace(status, heard_at=self._clock())
        if status != last or time.monotonic() - self._published_at > _HEARTBEAT:
            self._published_at = float("-inf")  # until it has worked
            self._manager.publish(dated)
            self._published_at = time.monotonic()
        return dated

    def _announce(self, notice: Notice) -> None:
        fields = {key: getattr(notice, key) for key in ("topic", "node", "repair", "phase")}
        log.log(logging.WARNING if notice.for_people else logging.INFO, notice.text, extra=fields)
        self._manager.announce(notice)
        self._tell(notice)
