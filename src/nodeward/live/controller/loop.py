"""The controller's pass: step each node that needs it, then plan the drains that could start."""

import contextlib
import logging
import math
from collections.abc import Callable, Mapping
from concurrent import futures
from datetime import datetime, timedelta
from functools import cache, partial
from typing import TypeVar

from msgspec.structs import replace

from nodeward.clock import REAL_CLOCK, Clock
from nodeward.live.controller.backend import ClusterBackend, FleetSnapshot
from nodeward.live.controller.offers import Offers
from nodeward.live.controller.outbox import Outbox, Sender
from nodeward.live.controller.power_switch import PowerSwitch
from nodeward.live.controller.reconciler import NodeReconciler
from nodeward.protocol.actions import NOTHING, Need
from nodeward.protocol.notices import Notice, NoticeTopic
from nodeward.repair import planner
from nodeward.repair.flow import Effect, Phase, Settings, Switch
from nodeward.repair.flow.brakes import OUTBREAK
from nodeward.repair.flow.causes import CAUSES
from nodeward.repair.flow.fleet import FleetStatus, Overview
from nodeward.repair.planner import Drain, DrainPredictor
from nodeward.repair.waves import Wave

log = logging.getLogger(__name__)
T = TypeVar("T")
_STEP_AT_LEAST, _LEAST_BETWEEN_PLANS, _HEARTBEAT, _SWEEP = 0.25, 2, 60, 3600
_PLANNING_SHARE = 0.1
"""Of its time, how much the controller spends on planning held nodes again."""


class _DeposedError(BaseException):
    """Ends a pass. It is no node's error, so no guard around a node's step may catch it."""


class Controller:
    def __init__(
        self,
        backend: ClusterBackend,
        settings: Settings,
        send: Sender | None = None,
        clock: Clock = REAL_CLOCK,
        executor: futures.Executor | None = None,
        power: PowerSwitch | None = None,
    ) -> None:
        """Make a controller. `executor` runs the predictions, by default in a thread."""
        self._backend, self._settings, self._clock = backend, settings, clock
        self._outbox = Outbox(send, clock)
        self._reconciler = NodeReconciler(
            backend, settings, self._announce, clock, self._outbox, power
        )
        self._executor = executor or futures.ThreadPoolExecutor(1, "predictor")
        self._planned: dict[str, tuple[object, ...]] = {}
        """What each node's last prediction was about."""
        self._plan_at = self._plan_all_at = -math.inf
        """Planning takes at most half of the time, and planning all nodes again a tenth."""
        self._stepped_at = self._swept_at = self._published_at = -math.inf
        self._status: FleetStatus | None = None
        self.overview: Overview | None = None
        """As of the last pass. None while another controller leads."""

    @property
    def errors(self) -> int:
        return self._reconciler.errors

    @property
    def bugs(self) -> Mapping[str, str]:
        """By node, the error that keeps it from being stepped."""
        return self._reconciler.bugs

    def run_pass(self) -> datetime | None:
        """Run one pass, and say when the next is due if nothing changes in the cluster."""
        reconciler, clock = self._reconciler, self._clock
        with contextlib.suppress(_DeposedError):
            replan_at = self._plan(self._step_all())
            if self.overview:
                self.overview = replace(self.overview, records=dict(reconciler.records))
            if clock.monotonic() - self._swept_at > _SWEEP:
                self._swept_at = clock.monotonic()
                reconciler.sweep()
            due = [
                *reconciler.requeue_at.values(),
                reconciler.budget.rate_eases_at,
                reconciler.agenda.next_at,
            ]
            if replan_at is not None:
                wait = math.ceil(1000 * (replan_at - clock.monotonic()))  # never a moment early
                due.append(clock.now() + timedelta(milliseconds=wait))
            return min(filter(None, due), default=None)
        return None

    def _step_all(self) -> list[str]:
        """Step every node that needs it, and return those that wait for the planner."""
        if (snapshot := self._backend.snapshot()) is None:
            self.overview = self._status = None
            raise _DeposedError
        reconciler, nodes, faulty = self._reconciler, snapshot.nodes, snapshot.faulty
        reconciler.begin(snapshot, nodes, faulty)
        due = {
            n
            for n, r in snapshot.records.items()
            if r.repair.open or r.repair.dismissed or r.repair.gone_in or r.untold
        }
        due = due.union(
            snapshot.unsettled,
            snapshot.hung,
            reconciler.agenda.due,
            *(c.candidates(snapshot.healths) for c in CAUSES.values()),
        )
        due -= snapshot.unreadable.keys()
        reconciler.bugs = {node: bug for node, bug in reconciler.bugs.items() if node in due}
        ordered = sorted(due, key=partial(_priority, snapshot))
        ready = [node for node in ordered if reconciler.reconcile(node) is Effect.PLAN]
        status, silent = self._report(snapshot, nodes, len(faulty)), frozenset(snapshot.silent)
        self.overview = Overview(
            status, dict(reconciler.records), snapshot.healths, silent, snapshot.maintenance
        )
        self._stepped_at = self._clock.monotonic()
        return ready

    def _meanwhile(self, work: Callable[[], T]) -> T:
        """Do slow work in the executor and go on stepping, so that no cordon waits for it."""
        future = self._executor.submit(work)
        while True:
            patience = self._stepped_at + _STEP_AT_LEAST - self._clock.monotonic()
            if patience > 0 and futures.wait([future], patience).done:
                return future.result()
            self._step_all()

    def _plan(self, nodes: list[str]) -> float | None:
        """Fill a wave: at once from the nodes with news, and now and then from all.

        Return when to plan again, if any node was left out.
        """
        began, drains = self._clock.monotonic(), self._drains_of(nodes)
        everyone = began >= self._plan_all_at
        self._planned = {node: self._planned[node] for node in nodes if node in self._planned}
        due = [d for d in drains if everyone or self._planned.get(d.node) != self._question(d)]
        if due and began < self._plan_at:
            return self._plan_at
        if due:
            rules = self._settings.rules
            by_node = {drain.node: drain for drain in drains}
            with contextlib.ExitStack() as opened:
                predictor = cache(lambda: self._predictor(opened))
                offers = Offers(self._reconciler, rules, predictor, self._meanwhile)
                wave = Wave(by_node, offers, rules).fill(sorted(due, key=self._rank))
            self._planned |= {drain.node: self._question(drain) for drain in offers.answered}
            took = (ended := self._clock.monotonic()) - began
            self._plan_at = ended + took
            if everyone:
                self._plan_all_at = ended + max(took / _PLANNING_SHARE, _LEAST_BETWEEN_PLANS)
            if everyone and not wave and all(node in self._planned for node in nodes):
                return None  # each is held, and only a change in the cluster can end that
        return self._plan_all_at if nodes else None

    def _rank(self, drain: Drain) -> tuple[object, ...]:
        """Rank a cloud's maintenance, which cannot be put off, with the faults that can wait."""
        is_announced = self._reconciler.records[drain.node].repair.due_at is not None
        return planner.priority(drain._replace(planned=False) if is_announced else drain)

    def _drains_of(self, nodes: list[str]) -> list[Drain]:
        drains = []
        for node in nodes:
            with self._reconciler.guarding(node):
                drains.append(self._reconciler.drain_of(node))
        return drains

    def _predictor(self, opened: contextlib.ExitStack) -> DrainPredictor | None:
        """Model the cluster, with the room that the drains under way will take."""
        records = self._reconciler.records.items()
        draining = [node for node, record in records if record.repair.phase is Phase.DRAINING]
        under_way = self._drains_of(draining)

        def build() -> DrainPredictor | None:
            if (predictor := self._backend.predictor()) is not None:
                # In its own thread, which may still be predicting when a pass fails.
                opened.callback(self._executor.submit, predictor.close)
                for drain in under_way:
                    predictor.reserve(drain)
            return predictor

        return self._meanwhile(build)

    def _question(self, drain: Drain) -> tuple[object, ...]:
        state = self._reconciler.records[drain.node].repair
        work = () if state.phase is Phase.NOTICED else drain.work
        return state.id, state.since, state.request, *work

    def _report(self, snapshot: FleetSnapshot, nodes: int, faulty: int) -> FleetStatus:
        budget, last = self._reconciler.budget, self._status or snapshot.status or FleetStatus()
        errors = sorted({**self.bugs, **snapshot.unreadable}.items())
        sick = faulty + len(snapshot.hung - snapshot.faulty.keys()) if snapshot.hung else faulty
        notice = _notice_of(last.brake, budget.tripped, f"{sick:,} of {nodes:,} need repair.")
        status = FleetStatus(
            tuple(switch for switch in Switch if switch in self._settings.enabled),
            snapshot.paused,
            budget.tripped,
            nodes,
            faulty,
            len(snapshot.silent),
            tuple(sorted(snapshot.silent)[:100]),
            budget.max_unavailable,
            budget.max_waiting,
            budget.max_per_hour,
            errors=dict(errors[:100]),
            untold=self._outbox.plus(self._outbox.left(last.untold), notice),
            has_test_job=self._settings.has_test_job,
        )
        dated = replace(status, heard_at=self._clock.now())
        if status != self._status or self._clock.monotonic() - self._published_at > _HEARTBEAT:
            self._backend.publish(dated)
            self._status, self._published_at = status, self._clock.monotonic()
            self._outbox.forget({*last.untold} - {*status.untold})
            if notice:
                self._announce(notice)
        return dated

    def _announce(self, notice: Notice) -> None:
        fields = {key: getattr(notice, key) for key in ("topic", "node", "repair", "phase")}
        level = logging.WARNING if notice.for_people else logging.INFO
        log.log(level, "%s", notice.text, extra=fields)
        self._backend.announce(notice)


def _notice_of(old: str | None, new: str | None, counts: str) -> Notice | None:
    """Say what is news about the brake or the breaker, if anything is."""
    if new and (old is None or (old == OUTBREAK) != (new == OUTBREAK)):
        return Notice(NoticeTopic.BRAKE, f"{new} {counts}" if new == OUTBREAK else new)
    if old and not new:
        return Notice(NoticeTopic.BRAKE_RELEASED, "The brake is off, and repairs go on.")
    return None


def _priority(snapshot: FleetSnapshot, node: str) -> tuple[object, ...]:
    """Rank a node as the planner does, as far as that can be done without its work."""
    if (record := snapshot.records.get(node)) and (state := record.repair).open:
        need, noticed = Need(state.action, state.urgency), state.noticed_at.timestamp()
        begun = bool(state.started_at)
        return planner.priority(
            Drain(node, need, begun=begun, noticed=noticed, planned=state.planned)
        )
    health = snapshot.healths.get(node)
    need = Need(health.action, health.urgency) if health else NOTHING
    return planner.priority(Drain(node, need, noticed=math.inf))
