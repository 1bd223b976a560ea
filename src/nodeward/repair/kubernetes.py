"""Asks the scheduler about a drain, as `plan` does."""

import contextlib
from collections.abc import Iterable, Sequence, Set

from nodeward.live.controller.backend import Drain
from nodeward.repair.flow import Forecast
from nodeward.repair.holds import holds_of
from nodeward.repair.killed import killed_pods, with_gangs
from nodeward.scheduler.simulation import Disruption, Simulation
from nodeward.scheduler.state import PodInfo, State, Trial


class SchedulerAdviser:
    """`doomed` are the nodes that wait for a repair, whose room must not be counted on."""

    def __init__(self, state: State, doomed: Iterable[str], under_way: Sequence[Drain]) -> None:
        self._state, self._simulation = state, Simulation(state)
        for name in doomed:
            if name in state.number:
                self._simulation.close(state.number[name])
        self._simulation.review_waiting()
        self._undo = contextlib.ExitStack()
        self._tried: tuple[Drain, Trial, Disruption] | None = None
        """The last forecast stays in the state until the next, in case it is committed."""
        for drain in under_way:
            self.commit(drain)

    def forecast(self, drain: Drain) -> Forecast:
        self._undo.close()
        self._tried = None
        if drain.node not in self._state.number:
            return Forecast()
        killed, trial = self._killed(drain), self._undo.enter_context(self._state.trial())
        impact = (disruption := self._disruption(drain)).finish()
        self._tried = drain, trial, disruption
        return Forecast(list(holds_of(impact, killed)), impact.moved)

    def commit(self, drain: Drain) -> None:
        """Drains run side by side, so each keeps the room and the budget that it takes."""
        if self._tried is None or self._tried[0] is not drain:
            self.forecast(drain)
        if self._tried:
            _, trial, disruption = self._tried
            trial.keep()
            for budget, borrowed in disruption.borrowed.items():
                self._simulation.budgets.adjust(budget, -borrowed)

    def _residents(self, drain: Drain) -> list[PodInfo]:
        names = {work.name for work in drain.work}
        return [r for r in self._state.on(self._state.number[drain.node]) if r.pod.key in names]

    def _disruption(self, drain: Drain) -> Disruption:
        disruption, residents = Disruption(self._simulation), self._residents(drain)
        # A StatefulSet replaces a pod only once it is gone, so its room is not yet asked for.
        late = [r for r in residents if r.pod.terminating and _owner(r) == "StatefulSet"]
        disruption.drain(self._state.number[drain.node], [r for r in residents if r not in late])
        for resident in late:
            disruption.kill(resident)
        return disruption

    def _killed(self, drain: Drain) -> Set[str]:
        broken = [gpu for gpu in (drain.health.components if drain.health else ()) if gpu.broken]
        node = self._state.number[drain.node]
        if any(gpu.holders is None for gpu in broken):
            return killed_pods(self._state, {node: broken})
        holders = {name for gpu in broken for name in gpu.holders or ()}
        return with_gangs(self._state, [r for r in self._state.on(node) if r.pod.key in holders])


def _owner(resident: PodInfo) -> str | None:
    return resident.pod.controller.kind if resident.pod.controller else None
