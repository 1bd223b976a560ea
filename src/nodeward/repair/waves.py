"""Puts repairs into waves by simulating their drains."""

from collections.abc import Sequence, Set
from typing import NamedTuple

from nodeward.health import Action, Need, Urgency
from nodeward.repair.holds import Cost, Hold, holds_of
from nodeward.scheduler.budgets import Budget
from nodeward.scheduler.impact import Impact
from nodeward.scheduler.simulation import Disruption, Simulation
from nodeward.scheduler.state import State


def precedence(need: Need) -> tuple[bool, bool, int]:
    """Urgent repairs first. Of those alike, first the nodes that come back with their room."""
    return need.urgency is not Urgency.NOW, need.action is Action.REPLACE_GPU, -need.action.strength


class Job(NamedTuple):
    node: int
    need: Need

    @property
    def turn(self) -> tuple[bool, bool, int, int]:
        return *precedence(self.need), self.node


class Slot(NamedTuple):
    wave: int | None
    impact: Impact
    costs: list[Hold]
    """All of them, allowed or not."""
    waited_for: Hold | None
    """What kept it out of an earlier wave, if the cap did not."""


def schedule(
    state: State, jobs: Sequence[Job], cap: int, allow: Set[Cost], killed: Set[str]
) -> dict[Job, Slot]:
    """Leaves the state as it found it."""
    slots: dict[Job, Slot] = {}
    with state.trial():
        simulation = Simulation(state)
        for job in jobs:
            simulation.close(job.node)
        left, number = sorted(jobs, key=lambda job: job.turn), 0
        while left:
            wave = _Wave(simulation, number := number + 1, allow, killed)
            for job in left:
                if len(wave.jobs) < cap:
                    slots[job] = wave.offer(job, slots.get(job))
            if not wave.jobs:
                break
            wave.end()
            left = [job for job in left if job not in wave.jobs]
    return slots


class _Wave:
    """Its drains run side by side, so each keeps the room and the budget that it takes."""

    def __init__(
        self, simulation: Simulation, number: int, allow: Set[Cost], killed: Set[str]
    ) -> None:
        self._simulation, self._number, self._allow, self._killed = (
            simulation,
            number,
            allow,
            killed,
        )
        self._reserved: list[tuple[Budget, int]] = []
        self.jobs: set[Job] = set()
        simulation.review_waiting()

    def offer(self, job: Job, earlier: Slot | None) -> Slot:
        state, budgets = self._simulation.state, self._simulation.budgets
        with state.trial() as trial:
            disruption = Disruption(self._simulation)
            disruption.drain(job.node)
            impact = disruption.finish()
            costs = list(holds_of(impact, self._killed))
            if objections := [hold for hold in costs if hold.cost not in self._allow]:
                return Slot(None, impact, costs, objections[0])
            trial.keep()
        for budget, borrowed in disruption.borrowed.items():
            self._reserved.append((budget, borrowed))
            budgets.adjust(budget, -borrowed)
        self.jobs.add(job)
        return Slot(self._number, impact, costs, earlier and earlier.waited_for)

    def end(self) -> None:
        state = self._simulation.state
        for budget, borrowed in self._reserved:
            self._simulation.budgets.adjust(budget, borrowed)
        for job in self.jobs:
            if job.need.action is not Action.REPLACE_GPU:
                state.set(state.closed, job.node, False)  # someone else's cordon stays
                for resource, count in state.nodes[job.node].gpus.items():
                    state.resize(job.node, resource, count)
