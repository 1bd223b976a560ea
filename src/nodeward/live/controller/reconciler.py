"""Steps one node at a time: decide, store, and only then act."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from nodeward.clock import Clock
from nodeward.errors import NodewardError
from nodeward.live.controller.backend import ClusterBackend, FleetSnapshot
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
from nodeward.repair.flow.context import drain_of
from nodeward.repair.flow.fleet import Notice, notice_of
from nodeward.repair.planner import Drain, Prediction

log = logging.getLogger(__name__)
_MOST_STEPS, _RETRY_AFTER = 20, timedelta(seconds=1)
_WRITE_MAY_LAND = 90
"""Seconds for which a write that has failed may still take effect."""


class NodeReconciler:
    budget: RepairBudget

    def __init__(
        self,
        backend: ClusterBackend,
        settings: Settings,
        announce: Callable[[Notice], None],
        clock: Clock,
    ) -> None:
        self._backend, self._settings, self._announce = backend, settings, announce
        self._clock = clock
        self._last_errors: dict[str, tuple[Phase, str]] = {}
        self._unconfirmed: dict[str, tuple[float, RepairState]] = {}
        self.records: dict[str, Record] = {}
        self.requeue_at: dict[str, datetime | None] = {}
        """When each node that this pass has stepped next needs a step."""
        self.errors = 0

    def begin(self, snapshot: FleetSnapshot, nodes: int, faulty: int) -> None:
        self.records, self.requeue_at = dict(snapshot.records), {}
        self.budget = RepairBudget(
            self._settings,
            self.records.values(),
            nodes=nodes,
            faulty=faulty,
            paused=snapshot.paused,
            now=self._clock.now(),
        )
        for node, (until, state) in list(self._unconfirmed.items()):
            if self._clock.monotonic() < until:
                self.budget.count(state)
            else:
                del self._unconfirmed[node]

    def reconcile(
        self, node: str, predicted: Drain | None = None, prediction: Prediction | None = None
    ) -> Effect:
        """Step a node as far as it goes. One node's trouble holds no other up."""
        effect, done = Effect.NOTHING, set[Effect]()
        try:
            for _ in range(_MOST_STEPS):
                old = record.repair if (record := self.records.get(node)) else None
                view = self._backend.view(node)
                if old and predicted and not {*in_the_way(old, view)} <= {*predicted.work}:
                    prediction = None  # more work is in the way than it was about
                blockers = self.budget.blockers(old) if old else Blockers()
                seen = Observation(view, blockers, prediction, self._last_error(old))
                now = self._clock.now()
                new, effect, self.requeue_at[node] = step(node, old, seen, now, self._settings)
                if new and new != old:
                    self._store(old, new)
                    if old and old.phase.under_repair and not new.phase.under_repair:
                        prediction = None  # it was about the work as it stood before
                if effect not in (Effect.NOTHING, Effect.PLAN, *done):
                    done.add(effect)
                    self._act(effect, node, new, view)
                elif new == old:
                    break
        except NodewardError as error:
            self.note_failure(node, error)
            return Effect.NOTHING
        return effect

    def note_failure(self, node: str, error: NodewardError) -> None:
        self.errors += 1
        self.requeue_at[node] = self._clock.now() + _RETRY_AFTER
        log.warning("a step failed: %s", error, extra={"node": node})

    def drain_of(self, node: str) -> Drain:
        state, view = self.records[node].repair, self._backend.view(node)
        return drain_of(state, view, self._settings, self._clock.now())

    def sweep(self) -> None:
        for node, record in self.records.items():
            if (kept := self._pruned(record)) != record:
                self._backend.save(node, kept)

    def _pruned(self, record: Record) -> Record | None:
        return record.pruned(
            self._settings.keep_repairs, self._settings.keep_for, self._clock.now()
        )

    def _last_error(self, state: RepairState | None) -> str | None:
        phase, text = self._last_errors.get(state.node, (None, "")) if state else (None, "")
        return text if state and phase is state.phase else None

    def _store(self, old: RepairState | None, new: RepairState) -> None:
        entered = old and old.phase is not new.phase and not old.phase.under_repair
        if entered and (new.phase is Phase.CORDONING or new.phase.under_repair):
            self._backend.fence()
            self.budget.count(new)  # its place is taken even if the answer to the write is lost
            self._unconfirmed[new.node] = self._clock.monotonic() + _WRITE_MAY_LAND, new
        known = self.records.get(new.node)
        record = known.with_repair(new) if known else Record(new)
        record = self._pruned(record) or record
        self._backend.save(new.node, record)
        self._unconfirmed.pop(new.node, None)
        self.records[new.node] = record
        self.budget.count(new)
        if notice := notice_of(old, new):
            self._announce(notice)

    def _act(self, effect: Effect, node: str, state: RepairState | None, view: NodeView) -> None:
        backend, refusal = self._backend, None
        if effect is Effect.WITHDRAW or state is None:
            backend.withdraw(node)
            return
        try:
            if effect is Effect.EVICT:
                refusal = backend.evict(state, in_the_way(state, view))
            else:
                calls = {
                    Effect.CORDON: backend.cordon,
                    Effect.ORDER: backend.order,
                    Effect.UNCORDON: backend.uncordon,
                }
                calls[effect](state)
        except NodewardError as error:
            self._last_errors[node] = state.phase, f"It cannot {effect} yet: {error}."
            raise
        self._last_errors.pop(node, None)
        if refusal:
            self._last_errors[node] = state.phase, refusal
