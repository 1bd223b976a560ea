"""What draining or losing nodes or GPUs would do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from nodeward.errors import NodewardError
from nodeward.scheduler import gaps
from nodeward.scheduler.impact import Impact
from nodeward.scheduler.naming import label_key, nodes_named
from nodeward.scheduler.simulation import Disruption, Simulation
from nodeward.scheduler.state import PodInfo, State
from nodeward.words import counted, some_of

EACH_NODE = "node"


class Scenario(NamedTuple):
    """What to drain and to lose. Nodes are given by name or as `label=value`."""

    drain: Sequence[str] = ()
    lose: Sequence[str] = ()
    lose_gpus: Sequence[tuple[str, int]] = ()


class WhatIf(Impact):
    warnings: list[str] = []


class Case(Impact, kw_only=True):
    name: str


class Cases(Struct, frozen=True):
    each: str
    cases: list[Case]
    """The worst first."""
    notes: list[str]
    warnings: list[str]

    @property
    def harmful(self) -> bool:
        return any(case.harmful for case in self.cases)


def what_if(state: State, scenario: Scenario) -> WhatIf:
    impact = _Runner(state, scenario).run([])
    impact.notes += gaps.missing_kinds(state.cluster)
    return WhatIf(**asdict(impact), warnings=_warnings(state, [impact]))


_Mapper = Callable[[Callable[[list[int]], Impact], list[list[int]]], Iterable[Impact]]


def each_loss(state: State, scenario: Scenario, each: str, mapper: _Mapper = map) -> Cases:
    """Lose each node, or each value's worth of a label, on top of the scenario."""
    groups = dict(_groups(state, each))
    impacts = mapper(_Runner(state, scenario).run, list(groups.values()))
    cases = [Case(**asdict(found), name=name) for name, found in zip(groups, impacts, strict=True)]
    cases.sort(key=lambda case: case.harm, reverse=True)
    return Cases(each, cases, gaps.missing_kinds(state.cluster), _warnings(state, cases))


def _warnings(state: State, impacts: Sequence[Impact]) -> list[str]:
    messages = (pending.message for impact in impacts for pending in impact.pending)
    return state.warnings + gaps.missing_objects(messages)


def _groups(state: State, each: str) -> Iterator[tuple[str, list[int]]]:
    if each == EACH_NODE:
        yield from ((name, [number]) for name, number in state.number.items())
        return
    domains = state.topology.domains(label_key(state, each))
    for place, value in enumerate(domains.values):
        yield value, (domains.of_node == place).nonzero()[0].tolist()


class _Runner:
    def __init__(self, state: State, scenario: Scenario) -> None:
        self._state = state
        self._drain = {node for text in scenario.drain for node in nodes_named(state, text)}
        self._lose = {node for text in scenario.lose for node in nodes_named(state, text)}
        self._gpus: dict[int, int] = {}
        for text, count in scenario.lose_gpus:
            for node in nodes_named(state, text):
                self._gpus[node] = self._gpus.get(node, 0) + count
                if self._gpus[node] > (there := sum(state.nodes[node].gpus.values())):
                    name, asked = state.nodes[node].name, counted(self._gpus[node], "GPU")
                    raise NodewardError(f"{name} cannot lose {asked}: it has {there}")
        self._simulation = Simulation(state)
        self._simulation.review_waiting()

    def run(self, also_lost: list[int]) -> Impact:
        state, lost = self._state, self._lose.union(also_lost)
        with state.trial():
            drained = sorted(self._drain - lost)
            for node in [*drained, *lost]:
                self._simulation.close(node, dead=node in lost)
            holders, notes = [], []
            for node, count in sorted(self._gpus.items()):
                if node not in lost:
                    hit, note = self._fail_gpus(node, count)
                    holders += hit if node not in drained else []
                    notes.append(note)
            disruption = Disruption(self._simulation)
            for node in sorted(lost):
                disruption.lose(node)
            for resident in holders:
                disruption.kill(resident)
            for node in drained:
                disruption.drain(node)
            for note in notes:
                disruption.note(note)
            return disruption.finish()

    def _fail_gpus(self, node: int, count: int) -> tuple[list[PodInfo], str | None]:
        """Take GPUs away and pick their holders: the worst case, as the API server does not know."""
        state, kinds = self._state, self._state.nodes[node].gpus
        # With time slicing, one card is several of the resource, and may have as many holders.
        slices = state.nodes[node].labels.get("nvidia.com/gpu.replicas", "1")
        left = count = count * (int(slices) if slices.isdecimal() and len(slices) < 6 else 1)
        for resource in sorted(kinds, key=lambda name: -kinds[name]):
            taken = min(left, kinds[resource])
            state.resize(node, resource, max(0, state.allocatable[resource][node] - taken))
            left -= taken
        pods = [r for r in state.on(node) if not r.pod.terminating and not r.pod.belongs_to_node]
        users = [resident for resident in pods if resident.demand.gpus]
        hit = sorted(users, key=self._harm_of_killing, reverse=True)[:count]
        if all(resident.demand.gpus > sum(kinds.values()) - count for resident in hit):
            return hit, None
        return hit, (
            f"Which pod holds a given GPU of {state.nodes[node].name} is not known, so this is the "
            f"worst case: {some_of([resident.pod.key for resident in hit])}."
        )

    def _harm_of_killing(self, resident: PodInfo) -> tuple[int, ...]:
        with self._state.trial():
            disruption = Disruption(self._simulation)
            disruption.kill(resident)
            return *disruption.finish().harm, resident.demand.gpus
