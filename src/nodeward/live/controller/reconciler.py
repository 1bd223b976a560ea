"""Steps one node at a time: decide, store, and only then act."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from nodeward.clock import Clock
from nodeward.errors import NodewardError
from nodeward.live.controller.backend import ClusterBackend, FleetSnapshot
from nodeward.live.controller.outbox import Outbox
from nodeward.live.controller.power_switch import PowerSwitch
from nodeward.protocol.actions import Urgency
from nodeward.protocol.notices import Notice
from nodeward.repair.flow import (
    Blockers,
    Effect,
    NodeView,
    Observation,
    Phase,
    Record,
    RepairBudget,
    RepairState,
    Settings,
    in_the_way,
    step,
)
from nodeward.repair.flow.agenda import Agenda
from nodeward.repair.flow.context import drain_of
from nodeward.repair.flow.fleet import notice_of
from nodeward.repair.planner import Drain, Prediction

log = logging.getLogger(__name__)
_MOST_STEPS, _RETRY_AFTER = 20, timedelta(seconds=1)
_WRITE_MAY_LAND = 90
"""Seconds for which a write that has failed may still take effect."""


class NodeReconciler:
    budget: RepairBudget
    agenda: Agenda

    def __init__(
        self,
        backend: ClusterBackend,
        settings: Settings,
        announce: Callable[[Notice], None],
        clock: Clock,
        outbox: Outbox,
        power: PowerSwitch | None,
    ) -> None:
        self._backend, self._settings, self._announce = backend, settings, announce
        self._clock, self._outbox, self._power = clock, outbox, power
        self._last_errors: dict[str, tuple[Phase, str]] = {}
        self._unconfirmed: dict[str, tuple[float, RepairState]] = {}
        self.records: dict[str, Record] = {}
        self.requeue_at: dict[str, datetime | None] = {}
        """When each node that this pass has stepped next needs a step."""
        self.errors = 0
        self.bugs: dict[str, str] = {}
        """By node, the error that keeps it from being stepped, if that is no passing one."""

    def begin(
        self, snapshot: FleetSnapshot, nodes: int, faulty: Mapping[str, Urgency | None]
    ) -> None:
        self.records, self.requeue_at = dict(snapshot.records), {}
        self.budget = RepairBudget(
            self._settings,
            self.records,
            nodes=nodes,
            faulty=faulty,
            acknowledged=snapshot.acknowledged,
            paused=snapshot.paused,
            now=self._clock.now(),
        )
        self._read_agenda(snapshot)
        for node, (until, state) in list(self._unconfirmed.items()):
            if self._clock.monotonic() < until:
                self.budget.count(state)
            else:
                del self._unconfirmed[node]

    def _read_agenda(self, snapshot: FleetSnapshot) -> None:
        requests, labels = snapshot.maintenance, {}
        if self._settings.maintenance_label or not all(each.is_finished for each in requests):
            known = self._backend.labels()
            labels = {
                node: known.get(node, {}) for node in snapshot.healths.keys() | snapshot.silent
            }
        self.agenda = Agenda(requests, labels, self.records, self._settings, self._clock.now())
        for request in self.agenda.changed:
            try:
                self._backend.publish_progress(request)
            except NodewardError as error:
                self.errors += 1
                log.warning("the progress of %s was not stored: %s", request.name, error)

    def reconcile(
        self, node: str, predicted: Drain | None = None, prediction: Prediction | None = None
    ) -> Effect:
        """Step a node as far as it goes. One node's trouble holds no other up."""
        with self.guarding(node):
            effect = self._step(node, predicted, prediction)
            self._send_notices(node)
            if effect is not Effect.PLAN or prediction:  # else its prediction is yet to be made
                self.bugs.pop(node, None)
            return effect
        return Effect.NOTHING

    @contextlib.contextmanager
    def guarding(self, node: str) -> Iterator[None]:
        """Let an error of any kind cost only this node. It is counted, and the node tried again."""
        try:
            yield
        except NodewardError as error:
            log.warning("a step failed: %s", error, extra={"node": node})
        except Exception as error:
            said = f"{type(error).__name__}: {error}"[:300]
            if self.bugs.get(node) != said:
                log.exception("a step failed", extra={"node": node})
            self.bugs[node] = said
        else:
            return
        self.errors += 1
        self.requeue_at[node] = self._clock.now() + _RETRY_AFTER

    def _step(self, node: str, predicted: Drain | None, prediction: Prediction | None) -> Effect:
        effect, done = Effect.NOTHING, set[Effect]()
        for _ in range(_MOST_STEPS):
            old = record.repair if (record := self.records.get(node)) else None
            view = self._backend.view(node)
            if old and predicted and not {*in_the_way(old, view)} <= {*predicted.work}:
                prediction = None  # more work is in the way than it was about
            new, effect = self._decide(node, old, view, prediction)
            if new and new.open and not (old and old.open):
                # Noticing has no effect, so it is stored with the step after, and the cordon is sooner.
                new, effect = self._decide(node, noticed := new, view, None)
                self._store(old, new or noticed, noticed)
            elif new and new != old:
                self._store(old, new)
                if old and old.phase.under_repair and not new.phase.under_repair:
                    prediction = None  # it was about the work as it stood before
            if effect not in (Effect.NOTHING, Effect.PLAN, *done):
                done.add(effect)
                self._act(effect, node, new, view)
            elif new == old:
                break
        return effect

    def _decide(
        self, node: str, state: RepairState | None, view: NodeView, prediction: Prediction | None
    ) -> tuple[RepairState | None, Effect]:
        blockers = self.budget.blockers(state) if state else Blockers()
        if request := self.agenda.request_for(node, state):
            view = replace(view, maintenance=request)
        if record := self.records.get(node):
            view = replace(view, earlier=record.earlier)
        seen = Observation(view, blockers, prediction, self._last_error(state))
        new, effect, self.requeue_at[node] = step(
            node, state, seen, self._clock.now(), self._settings
        )
        return new, effect

    def _send_notices(self, node: str) -> None:
        record = self.records.get(node)
        if record and record.untold and (left := self._outbox.left(record.untold)) != record.untold:
            self._backend.save(node, told := replace(record, untold=left))
            self.records[node] = told
            self._outbox.forget({*record.untold} - {*left})

    def drain_of(self, node: str) -> Drain:
        state, view = self.records[node].repair, self._backend.view(node)
        return drain_of(state, view, self._settings, self._clock.now())

    def sweep(self) -> None:
        for node, record in self.records.items():
            with self.guarding(node):
                if (kept := self._pruned(record)) != record:
                    self._backend.save(node, kept)

    def _pruned(self, record: Record) -> Record | None:
        return record.pruned(
            self._settings.keep_repairs, self._settings.keep_for, self._clock.now()
        )

    def _last_error(self, state: RepairState | None) -> str | None:
        if state and self._power and state.phase is Phase.REBOOTING and state.order is None:
            return self._power.failure(state.id)
        phase, text = self._last_errors.get(state.node, (None, "")) if state else (None, "")
        return text if state and phase is state.phase else None

    def _store(
        self, old: RepairState | None, new: RepairState, between: RepairState | None = None
    ) -> None:
        """Store a state. `between` is one that led to it, and was not stored."""
        before = between or old
        entered = before and before.phase is not new.phase and not before.phase.under_repair
        if entered and (new.phase is Phase.CORDONING or new.phase.under_repair):
            self._backend.fence()
            self.budget.count(new)  # its place is taken even if the answer to the write is lost
            self._unconfirmed[new.node] = self._clock.monotonic() + _WRITE_MAY_LAND, new
        known = self.records.get(new.node)
        record = known.with_repair(new) if known else Record(new)
        notices = [notice_of(before, new)]
        # Nobody is called to a node that has left its phase already.
        if between and (between.phase is new.phase or not between.phase.parked):
            notices.insert(0, notice_of(old, between))
        untold = functools.reduce(self._outbox.plus, notices, record.untold)
        record = replace(self._pruned(record) or record, untold=untold)
        self._backend.save(new.node, record)
        self._unconfirmed.pop(new.node, None)
        self.records[new.node] = record
        self.budget.count(new)
        for notice in filter(None, notices):
            self._announce(notice)

    def _act(self, effect: Effect, node: str, state: RepairState | None, view: NodeView) -> None:
        backend, refusal = self._backend, None
        if effect is Effect.WITHDRAW or state is None:
            backend.withdraw(node)
            return
        try:
            if effect is Effect.EVICT:
                refusal = backend.evict(state, in_the_way(state, view))
            elif effect is Effect.POWER_CYCLE and self._power:
                self._power.cycle(state.id, node)
            else:
                calls = {
                    Effect.CORDON: backend.cordon,
                    Effect.NOTIFY: backend.notify,
                    Effect.ORDER: backend.order,
                    Effect.TEST: backend.test,
                    Effect.END_TEST: backend.end_test,
                    Effect.UNCORDON: backend.uncordon,
                }
                calls[effect](state)
        except NodewardError as error:
            self._last_errors[node] = state.phase, f"It cannot {effect} yet: {error}."
            raise
        self._last_errors.pop(node, None)
        if refusal:
            self._last_errors[node] = state.phase, refusal
