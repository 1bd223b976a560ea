"""What draining or losing nodes or GPUs would do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from nodeward.errors import NodewardError
from nodeward.kube.pods import Pod
from nodeward.scheduler import gaps
from nodeward.scheduler.gpu_loss import fail_gpus
from nodeward.scheduler.impact import Impact, Unknown
from nodeward.scheduler.naming import label_key, nodes_named
from nodeward.scheduler.simulation import Disruption, Simulation
from nodeward.scheduler.state import State
from nodeward.words import counted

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
    impact.notes += gaps.what_is_missing(state.cluster)
    return WhatIf(**asdict(impact), warnings=_warnings(state, [impact]))


_Mapper = Callable[[Callable[[list[int]], Impact], list[list[int]]], Iterable[Impact]]


def each_loss(state: State, scenario: Scenario, each: str, mapper: _Mapper = map) -> Cases:
    """Lose each node, or each value's worth of a label, on top of the scenario."""
    groups = dict(_groups(state, each))
    impacts = mapper(_Runner(state, scenario).run, list(groups.values()))
    cases = [Case(**asdict(found), name=name) for name, found in zip(groups, impacts, strict=True)]
    cases.sort(key=lambda case: case.harm, reverse=True)
    return Cases(each, cases, gaps.what_is_missing(state.cluster), _warnings(state, cases))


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


def _check_has_gpus(state: State, node: int, count: int) -> None:
    gpus = state.gpus_at(node)
    if count > gpus.count:
        cause = f"it has {gpus.count}"
        if gpus.installed and not gpus.count:
            cause = "the dump shows none in its capacity, and has no ResourceSlice of it"
        raise NodewardError(
            f"{state.nodes[node].name} cannot lose {counted(count, 'GPU')}: {cause}"
        )


class _Runner:
    def __init__(self, state: State, scenario: Scenario) -> None:
        self._state = state
        self._drain = {node for text in scenario.drain for node in nodes_named(state, text)}
        self._lose = {node for text in scenario.lose for node in nodes_named(state, text)}
        self._gpus: dict[int, int] = {}
        for text, count in scenario.lose_gpus:
            for node in nodes_named(state, text):
                self._gpus[node] = self._gpus.get(node, 0) + count
                _check_has_gpus(state, node, self._gpus[node])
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
                    hit, note = fail_gpus(self._simulation, node, count)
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
            impact = disruption.finish()
        if not state.cluster.all(Pod) and gaps.is_partial(state.cluster):
            names = (state.nodes[node].name for node in sorted({*drained, *lost, *self._gpus}))
            impact.unknown += (Unknown(name, gaps.NO_PODS) for name in names)
        return impact
