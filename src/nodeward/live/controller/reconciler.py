"""Steps one node at a time: decide, store, and only then act."""

import logging
import time
from collections.abc import Callable
from datetime import datetime

from nodeward.errors import NodewardError
from nodeward.live.controller.backend import ClusterBackend, Drain, FleetSnapshot
from nodeward.repair.flow import (
    Blockers,
    Effect,
    Forecast,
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
from nodeward.repair.flow.fleet import Notice, notice_of

log = logging.getLogger(__name__)
_MOST_STEPS = 20
_IN_DOUBT = 90
"""Seconds for which a write that has failed may still take effect."""


class NodeReconciler:
    brakes: RepairBudget

    def __init__(
        self,
        backend: ClusterBackend,
        settings: Settings,
        announce: Callable[[Notice], None],
        clock: Callable[[], datetime],
    ) -> None:
        self._backend, self._settings, self._announce = backend, settings, announce
        self._clock = clock
        self._obstacles: dict[str, tuple[Phase, str]] = {}
        self._doubtful: dict[str, tuple[float, RepairState]] = {}
        self.records: dict[str, Record] = {}
        self.errors = 0

    def begin(self, snapshot: FleetSnapshot, nodes: int, faulty: int) -> None:
        self.records = dict(snapshot.records)
        self.brakes = RepairBudget(
            self._settings,
            self.records.values(),
            nodes=nodes,
            faulty=faulty,
            paused=snapshot.paused,
            now=self._clock(),
        )
        for node, (until, state) in list(self._doubtful.items()):
            if time.monotonic() < until:
                self.brakes.count(state)
            else:
                del self._doubtful[node]

    def advance(self, node: str, forecast: Forecast | None = None) -> Effect:
        """As far as it goes. One node's trouble holds no other up."""
        do, done = Effect.NOTHING, set[Effect]()
        try:
            for _ in range(_MOST_STEPS):
                old = record.repair if (record := self.records.get(node)) else None
                view = self._backend.view(node)
                blockers = self.brakes.blockers(old) if old else Blockers()
                seen = Observation(view, blockers, forecast, self._obstacle(old))
                new, do = step(node, old, seen, self._clock(), self._settings)
                if new and new != old:
                    self._store(old, new)
                    if old and old.phase.under_repair and not new.phase.under_repair:
                        forecast = None  # it was about the work as it stood before
                if do not in (Effect.NOTHING, Effect.ASK, *done):
                    done.add(do)
                    self._act(do, node, new, view)
                elif new == old:
                    break
        except NodewardError as error:
            self.errors += 1
            log.warning("a step failed: %s", error, extra={"node": node})
            return Effect.NOTHING
        return do

    def drain_of(self, node: str) -> Drain:
        view = self._backend.view(node)
        return Drain(node, in_the_way(self.records[node].repair, view), view.health)

    def sweep(self) -> None:
        for node, record in self.records.items():
            if (kept := self._pruned(record)) != record:
                self._backend.save(node, kept)

    def _pruned(self, record: Record) -> Record | None:
        return record.pruned(self._settings.keep_repairs, self._settings.keep_for, self._clock())

    def _obstacle(self, state: RepairState | None) -> str | None:
        phase, text = self._obstacles.get(state.node, (None, "")) if state else (None, "")
        return text if state and phase is state.phase else None

    def _store(self, old: RepairState | None, new: RepairState) -> None:
        entered = old and old.phase is not new.phase and not old.phase.under_repair
        if entered and (new.phase is Phase.CORDONING or new.phase.under_repair):
            self._backend.fence()
            self.brakes.count(new)  # its place is taken even if the answer to the write is lost
            self._doubtful[new.node] = time.monotonic() + _IN_DOUBT, new
        known = self.records.get(new.node)
        record = known.with_repair(new) if known else Record(new)
        record = self._pruned(record) or record
        self._backend.save(new.node, record)
        self._doubtful.pop(new.node, None)
        self.records[new.node] = record
        self.brakes.count(new)
        if notice := notice_of(old, new):
            self._announce(notice)

    def _act(self, do: Effect, node: str, state: RepairState | None, view: NodeView) -> None:
        backend, obstacle = self._backend, None
        if do is Effect.WITHDRAW or state is None:
            backend.withdraw(node)
            return
        try:
            if do is Effect.EVICT:
                obstacle = backend.evict(state, in_the_way(state, view))
            else:
                calls = {
                    Effect.CORDON: backend.cordon,
                    Effect.ORDER: backend.order,
                    Effect.UNCORDON: backend.uncordon,
                }
                calls[do](state)
        except NodewardError as error:
            self._obstacles[node] = state.phase, f"It cannot {do} yet: {error}."
            raise
        self._obstacles.pop(node, None)
        if obstacle:
            self._obstacles[node] = state.phase, obstacle
