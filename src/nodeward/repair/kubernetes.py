"""What a drain does on Kubernetes, as kube-scheduler and the Eviction API would have it."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple

from nodeward.health import Scan, Verdict
from nodeward.health.attribution import Run, Strike, hit, hit_now
from nodeward.kube.devices import ResourceClaim
from nodeward.kube.gpus import known_gpus
from nodeward.kube.meta import epoch, timestamp
from nodeward.kube.objects import Node
from nodeward.kube.pods import Pod
from nodeward.kube.requests import Demand
from nodeward.protocol.health import ComponentHealth, NodeHealth
from nodeward.protocol.repairs import Hit
from nodeward.repair import planning
from nodeward.repair.holds import holds_of
from nodeward.repair.hosts import NodeVerdicts, aliases_of
from nodeward.repair.planner import Drain, Prediction, Work
from nodeward.repair.planning import NO_MAINTENANCE, Wanted
from nodeward.repair.pricing import Exposure
from nodeward.repair.room import Clearing, make_room
from nodeward.repair.rules import Rules
from nodeward.repair.stakes import Stakes, is_batch
from nodeward.scheduler import gaps
from nodeward.scheduler.budgets import Budget
from nodeward.scheduler.gangs import Gangs
from nodeward.scheduler.impact import Impact
from nodeward.scheduler.plugins.node_unschedulable import tolerates_cordon
from nodeward.scheduler.simulation import Disruption, Simulation
from nodeward.scheduler.state import PodInfo, State, Trial
from nodeward.words import counted

_NO_CLAIMS: Mapping[str, ResourceClaim] = {}
_DYING = timedelta(minutes=5)
"""After the end of its grace period, which is what a pod's deletionTimestamp gives."""
_MOST_CLEARINGS = 4


def make_plan(
    scan: Scan, state: State, rules: Rules, now: datetime, maintenance: Wanted = NO_MAINTENANCE
) -> planning.Plan:
    with_gpus = {name for name, number in state.number.items() if state.gpus_at(number).installed}
    found = NodeVerdicts(scan, aliases_of(state.nodes), with_gpus)
    claims = state.cluster.all(ResourceClaim)
    killed = killed_pods(state, found.verdicts)
    broken = {node: sum(each.broken for each in own) for node, own in found.verdicts.items()}
    plan = planning.make_plan(
        found,
        lambda node: work_of((info.pod for info in state.on(state.number[node])), claims=claims),
        lambda: KubernetesPredictor(state, broken, killed, now, makes_room=rules.cheapest),
        rules,
        maintenance.among({node.name: node.labels for node in state.nodes}, with_gpus),
    )
    messages = (pending.message for repair in plan.repairs for pending in repair.impact.pending)
    plan.warnings.extend([*state.warnings, *gaps.missing_objects(messages)])
    if plan.repairs:
        plan.notes.extend(gaps.what_is_missing(state.cluster))
    return plan


def work_of(
    pods: Iterable[Pod],
    now: datetime | None = None,
    *,
    ended: bool = False,
    claims: Mapping[str, ResourceClaim] = _NO_CLAIMS,
) -> list[Work]:
    """List the pods that a drain must see gone, or else those that have ended.

    Terminating pods have not: their processes may still hold a GPU. A claim that is not among
    `claims` may be for one.
    """
    long_ago = timestamp(now - _DYING) if now else ""
    return [
        Work(
            pod.key,
            (gpus := known_gpus(pod, claims)) != 0,
            batch=is_batch(pod),
            gpus=gpus or 0,
            unkillable=(pod.metadata.deletion_timestamp or "~") < long_ago,
            start=epoch(pod.status.start_time),
            end=_ended_at(pod) if ended else None,
            tolerant=(pod.metadata.uid or pod.key) if tolerates_cordon(pod.spec) else "",
        )
        for pod in sorted(pods, key=lambda pod: pod.key)
        if pod.finished is ended and not pod.belongs_to_node
    ]


def _ended_at(pod: Pod) -> float | None:
    ends = (status.state.terminated for status in pod.status.container_statuses)
    return epoch(max((end.finished_at or "" for end in ends if end), default=None))


class _Tried(NamedTuple):
    """A prediction. It stays in the state until the next, in case it is reserved."""

    drain: Drain
    trial: Trial
    left: list[PodInfo]
    impact: Impact
    borrowed: Counter[Budget]
    wronged: set[str]
    exposure: Exposure = Exposure()


class KubernetesPredictor:
    """The drain predictor.

    `doomed` are the nodes that wait for a repair, whose room must not be counted on, each with the
    number of its broken GPUs. `killed` are the pods that a fault has stopped already, which it
    costs nothing to evict.
    """

    def __init__(
        self,
        state: State,
        doomed: Mapping[str, int],
        killed: set[str],
        now: datetime,
        *,
        makes_room: bool = False,
    ) -> None:
        self._state, self._killed, self._makes_room = state, killed, makes_room
        self._all_changes = contextlib.ExitStack()
        self._all_changes.enter_context(state.trial())
        self._last_changes = self._all_changes.enter_context(contextlib.ExitStack())
        self._last: _Tried | None = None
        self._borrowed: Counter[Budget] = Counter()
        self._simulation = Simulation(state)
        known = {name: broken for name, broken in doomed.items() if name in state.number}
        self._stakes = Stakes(self._simulation, killed, known, now.timestamp())
        self._takers: set[str] = set()
        self._lacks: dict[str, list[Demand | Budget]] = {}
        """By node, the room and the budgets that its last prediction was short of."""
        self._scarce: dict[Demand | Budget, bool] = {}
        for name in known:
            self._simulation.close(state.number[name])
        self._simulation.review_waiting()

    def predict(self, drain: Drain) -> Prediction:
        self._undo_last()
        state = self._state
        if (number := state.number.get(drain.node)) is None:
            return Prediction(Impact())
        killed = sorted(
            each.pod.key for each in state.residents[number] if each.pod.key in self._killed
        )
        idle, tried, room = self._stakes.idle_gpus(drain.node), self._try(drain, number), []
        pending = {entry.pod for entry in tried.impact.pending} - self._killed
        stranded = [each for each in tried.left if each.pod.key in pending]
        if self._makes_room and 0 < len(stranded) <= _MOST_CLEARINGS:
            tried = self._try_with_room(tried, number, stranded)
            room = [move for move in tried.impact.moved if move.source != drain.node]
        impact, blocked = tried.impact, {entry.pod for entry in tried.impact.blocked}
        budgets = (
            self._simulation.budgets.covering(e.pod) for e in tried.left if e.pod.key in blocked
        )
        self._lacks[drain.node] = [
            *(each.demand for each in stranded),
            *chain.from_iterable(budgets),
        ]
        exposure = self._stakes.exposure(drain.node, idle, tried.left, impact)
        self._last, costs = tried._replace(exposure=exposure), list(holds_of(impact, self._killed))
        subjects = self._stakes.subjects(costs, impact)
        notes = list(_notes(state.nodes[number], drain))
        wrongs = bool(tried.wronged - self._killed)
        return Prediction(
            impact, costs, _summary(impact), killed, notes, exposure, subjects, room, wrongs
        )

    def _try(self, drain: Drain, number: int, trial: Trial | None = None) -> _Tried:
        trial = trial or self._last_changes.enter_context(self._state.trial())
        disruption, leaving = Disruption(self._simulation), self._state.on(number)
        if drain.planned:  # it has stayed in service, so earlier waves may have put pods there
            leaving = [info for info in leaving if not info.pod.belongs_to_node]
        else:
            names = {work.name for work in drain.work}
            leaving = [info for info in leaving if info.pod.key in names]
        # A StatefulSet replaces a pod only once it is gone, so its room is not yet asked for.
        late = [info for info in leaving if info.pod.terminating and _is_stateful(info.pod)]
        disruption.drain(number, [info for info in leaving if info not in late])
        for info in late:
            disruption.kill(info)
        impact = disruption.finish()
        return _Tried(drain, trial, leaving, impact, disruption.borrowed, disruption.wronged)

    def _try_with_room(self, plain: _Tried, number: int, stranded: Sequence[PodInfo]) -> _Tried:
        """Try a drain again after moving small pods, and go back to the plain one if that is no help."""
        self._undo_last()
        trial = self._last_changes.enter_context(self._state.trial())
        self._simulation.close(number)
        clearings: list[Clearing] = []
        for each in stranded:
            clearings += filter(None, [make_room(each.pod, self._simulation)])
        if clearings and not (tried := self._try(plain.drain, number, trial)).impact.pending:
            for pods, impact, borrowed in clearings:
                tried.left.extend(pods)
                tried.impact.moved.extend(impact.moved)
                tried.borrowed.update(borrowed)
            return tried
        self._undo_last()
        return self._try(plain.drain, number)

    def is_still_held(self, drain: Drain) -> bool:
        return any(map(self._is_scarce, self._lacks.get(drain.node, ())))

    def _is_scarce(self, lacked: Demand | Budget) -> bool:
        if (scarce := self._scarce.get(lacked)) is None:
            self._undo_last()
            state = self._state
            if isinstance(lacked, Budget):
                scarce = self._simulation.budgets.spare(lacked) <= 0
            else:
                roomy = ~(state.closed | state.cordoned)
                for resource, units in lacked.units.items():
                    roomy &= state.free(resource) >= units
                scarce = not roomy.any()
            self._scarce[lacked] = scarce
        return scarce

    def has_taken_work(self, node: str) -> bool:
        return node in self._takers

    def reserve(self, drain: Drain, *, stops_work: bool = True) -> None:
        if self._last is None or self._last.drain is not drain:
            self.predict(drain)
        if last := self._last:
            last.trial.keep()
            self._undo_last()
            self._scarce.clear()
            if stops_work:
                self._stakes.stop(last.exposure)
            self._takers.update(move.to for move in last.impact.moved)
            self._borrowed += last.borrowed
            for budget, borrowed in last.borrowed.items():
                self._simulation.budgets.adjust(budget, -borrowed)

    def release(self, wave: Sequence[Drain]) -> None:
        self._undo_last()
        state = self._state
        self._simulation.end_swaps()
        self._stakes.restart()
        self._scarce.clear()
        self._takers.clear()
        while self._borrowed:
            self._simulation.budgets.adjust(*self._borrowed.popitem())
        for drain in wave:
            if not drain.need.action.by_hand:
                number = state.number[drain.node]
                state.set(state.closed, number, False)  # someone else's cordon stays
                for resource, count in state.nodes[number].gpus.items():
                    state.resize(number, resource, count)
        self._simulation.review_waiting()

    def close(self) -> None:
        self._all_changes.close()

    def _undo_last(self) -> None:
        self._last_changes.close()
        self._last = None


def _is_stateful(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind == "StatefulSet"


def _summary(impact: Impact) -> str:
    outcomes = impact.pending, impact.lost, impact.unknown
    moved, stay = len(impact.moved), len({entry.pod for entries in outcomes for entry in entries})
    if not moved + stay:
        return "Draining moves no pod."
    if stay:
        evicted = counted(moved + stay, "pod")
        return f"Draining evicts {evicted}; {moved or 'none'} of them would run elsewhere."
    fit = "it fits" if moved == 1 else "all of them fit"
    how = " by preempting" if impact.preempted else ""
    return f"Draining moves {counted(moved, 'pod')}; {fit} elsewhere{how}."


def _notes(node: Node, drain: Drain) -> Iterator[str]:
    if node.spec.unschedulable and not drain.need.action.by_hand:
        yield (
            "It is cordoned already, so later waves do not count on its room; "
            "uncordon it and plan again."
        )
    if not node.ready:
        yield "The node is not ready."


def killed_pods(state: State, faults: Mapping[str, Sequence[Verdict] | NodeHealth]) -> set[str]:
    """Find the pods that a broken GPU has certainly stopped, with their gangs."""
    killed = set()
    for node in faults.keys() & state.number.keys():
        for info in state.on(state.number[node]):
            if _was_killed(info, faults[node], state):
                killed |= {member.pod.key for member in state.index(Gangs).stopped_with(info)}
    return killed


def _was_killed(info: PodInfo, faults: Sequence[Verdict] | NodeHealth, state: State) -> bool:
    """Say whether a pod certainly had a broken GPU: by the agent's word, its claims, or counting."""
    broken: Sequence[Verdict | ComponentHealth]
    if isinstance(faults, NodeHealth):
        broken = live = [gpu for gpu in faults.faulty if gpu.broken]
        if all(gpu.holders is not None for gpu in live):
            return any(hit_now(info.pod.key, Run(), gpu, faults) is Hit.CERTAIN for gpu in live)
    elif not (broken := [gpu for gpu in faults if gpu.broken]):
        return False
    if info.grants and not state.nodes[info.node].gpus:
        return _claimed_a_broken_gpu(info, broken, state)
    if len(kinds := state.nodes[info.node].gpus) != 1:  # with MIG, it may be of another kind
        return False
    ((resource, capacity),) = kinds.items()
    times = [gpu.last_fault for gpu in broken if gpu.last_fault]
    last = max(times) if len(times) == len(broken) else None
    # A device plugin that restarts forgets a GPU that is gone. The node then looks smaller than
    # its like, and without a date the pod may have come later.
    whole = capacity + len(broken)
    if not last and capacity > 1 and any(node.gpus.get(resource) == whole for node in state.nodes):
        return False
    # Only a pod that started later and is ready shows that the verdict is stale.
    run = Run(epoch(info.pod.status.start_time) if info.pod.ready else None, gpus=info.demand.gpus)
    return hit(run, Strike(last=last, sound_gpus=capacity - len(broken))) is Hit.CERTAIN


def _claimed_a_broken_gpu(
    info: PodInfo, broken: Sequence[Verdict | ComponentHealth], state: State
) -> bool:
    """Say whether a pod's claims hold a card that broke while it ran. Slices name the cards."""
    held, cards = set(info.devices), state.gpus_at(info.node).claimable.values()
    own = [device for devices in cards for device in devices if device.id in held]
    run = Run(epoch(info.pod.status.start_time) if info.pod.ready else None, gpus=1)
    for gpu in broken:
        # A card that was swapped has the old one's address, so a UUID decides where both have one.
        same = (d.uuid == gpu.uuid if d.uuid and gpu.uuid else d.pci == gpu.pci for d in own)
        has_it = any(same) or _holds_every_card(info, state)
        if has_it and hit(run, Strike(last=gpu.last_fault, sound_gpus=0)) is Hit.CERTAIN:
            return True
    return False


def _holds_every_card(info: PodInfo, state: State) -> bool:
    """Say whether a pod has all the cards that the node's label counts. A driver may drop one."""
    gpus = state.gpus_at(info.node)
    return gpus.labelled > 0 and len(gpus.cards_of(info.devices)) >= gpus.installed
