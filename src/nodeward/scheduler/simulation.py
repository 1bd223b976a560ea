"""Takes pods off nodes as a drain or a failure would, and lets the scheduler place them again."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from nodeward.kube import kueue
from nodeward.kube.pods import Pod
from nodeward.kube.workloads.base import Consequence, Fate, Spent
from nodeward.kube.workloads.eviction import consequence_of, plea_of
from nodeward.kube.workloads.members import gang_of
from nodeward.scheduler import cycle, foreign, placing, replicas
from nodeward.scheduler.budgets import Budget, Budgets
from nodeward.scheduler.cache.claims import named_claims
from nodeward.scheduler.cycle import Decision, FitOutcome
from nodeward.scheduler.framework import Incoming
from nodeward.scheduler.impact import (
    TOLERATION,
    Blocked,
    Impact,
    Lost,
    LostData,
    Moved,
    Pending,
    Preempted,
    Unknown,
)
from nodeward.scheduler.kueue import topology
from nodeward.scheduler.kueue.admission import QueueOutcome, Queues
from nodeward.scheduler.plugins import inter_pod_affinity, volume_binding
from nodeward.scheduler.plugins.node_unschedulable import tolerates_cordon
from nodeward.scheduler.stalls import Stalls
from nodeward.scheduler.state import PodInfo, State, queue_order
from nodeward.words import some_of


class Queued(NamedTuple):
    pod: Pod
    owes: tuple[Budget, ...] = ()
    """The budgets that refill when it runs."""
    source: str | None = None
    """The node that this disruption took it from. Otherwise it is placed without a word."""
    harmed: bool = False
    """Whether it is reported as lost or unknown already, so that a new place is no good news."""


class Simulation:
    """A series of disruptions. Pods that are Pending, at the start or after one, stay in the queue."""

    def __init__(self, state: State) -> None:
        self.state, self.budgets = state, state.index(Budgets)
        self.waiting = {p.key: Queued(p) for p in state.waiting if not p.spec.scheduling_gates}
        self.failures: dict[object, int] = {}
        """By controller, the pods that it has lost."""
        self.restarts: dict[str, int] = {}
        """By gang."""
        self.swapping: dict[str, str] = {}
        """By Kueue's Workload, a node that it is losing."""
        self.contenders: dict[str, Queued] = {}
        """Those of the waiting that could go somewhere, and so compete with displaced pods."""

    def close(self, node: int, *, dead: bool = False) -> None:
        state = self.state
        state.set(state.dead if dead else state.closed, node, True)
        for key in [key for key, held in state.nominated.items() if held.node == node]:
            state.put(state.nominated, key, None)

    def end_swaps(self) -> None:
        """Take it that Kueue has replaced the nodes of the disruptions so far."""
        for workload in list(self.swapping):
            self.state.put(self.swapping, workload, None)

    def review_waiting(self) -> None:
        """Find the waiting pods that could go somewhere. Call it at first, and when room is added."""
        verdicts: dict[object, bool] = {}
        groups = self.waiting_groups()
        for key, queued in self.waiting.items():
            incoming = Incoming(queued.pod, self.state)
            # Siblings fare alike, unless each has volumes or a node of its own.
            unique = incoming.claims or queued.pod.belongs_to_node or key in self.state.nominated
            family = key if unique else queued.pod.controller or key
            group = placing.gang_scheduled(queued.pod, self.state)
            likeness = group or (queued.pod.namespace, family, incoming.demand)
            if likeness not in verdicts and group:
                verdicts[likeness] = self._can_start([each.pod for each in groups[group]])
            elif likeness not in verdicts:
                verdicts[likeness] = placing.decide(queued.pod, self.state).node is not None
            self.state.put(self.contenders, key, queued if verdicts[likeness] else None)

    def waiting_groups(self) -> dict[str, list[Queued]]:
        """Sort the waiting pods that are placed all or nothing by their group."""
        groups: dict[str, list[Queued]] = {}
        for queued in self.waiting.values():
            if group := placing.gang_scheduled(queued.pod, self.state):
                groups.setdefault(group, []).append(queued)
        return groups

    def _can_start(self, pods: list[Pod]) -> bool:
        with self.state.trial():
            together = placing.place_together(
                pods, self.state, placing.quorum_of(pods[0], self.state)
            )
        return any(decision.node is not None for decision in together.decisions)


class Disruption:
    """One step of a simulation. Call `drain`, `lose` and `kill` as needed, then `finish`."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._state, self._budgets = simulation.state, simulation.budgets
        self._impact = Impact()
        self._queue: list[tuple[tuple[int, str, str], int, Queued]] = []
        self._arrivals = itertools.count()
        self._in_line: dict[str, dict[str, Queued]] = {}
        """The queue's pods that are placed all or nothing, by their group."""
        self._served_first: list[str] = []
        self._to_evict: list[PodInfo] = []
        self._stalls = Stalls(self._state, simulation.swapping)
        self._restarted: set[str] = set()
        """The gangs that it restarts. Each does so once, however many pods it loses."""
        self.borrowed: Counter[Budget] = Counter()
        """How much of each budget it needs at once, and gives back as replacements start."""
        self._victims: set[str] = set()
        self.wronged: set[str] = set()
        """The pods that its preemptions, and those that follow from them, may do more to than move."""
        for key, queued in list(simulation.contenders.items()):
            self._state.put(simulation.contenders, key, None)
            self._enqueue(queued)

    def drain(self, node: int, only: Iterable[PodInfo] | None = None) -> None:
        """Cordon a node, and mark its pods, or `only` some, for eviction."""
        self._simulation.close(node)
        for resident in self._state.on(node) if only is None else only:
            if resident.pod.terminating:
                self._state.remove(resident)
            elif not resident.pod.belongs_to_node:
                self._to_evict.append(resident)

    def lose(self, node: int) -> None:
        """Fail a node, asking no budget. Its pods hang in Terminating, where anti-affinity sees them."""
        state = self._state
        self._simulation.close(node, dead=True)
        for resident in state.on(node):
            pod = resident.pod
            if not pod.terminating and not pod.belongs_to_node:
                self.kill(resident, node_died=True)
                if named_claims(pod) or inter_pod_affinity.involves(pod, state):
                    hanging = replace(pod.metadata, deletion_timestamp="now")
                    state.add(PodInfo(replace(pod, metadata=hanging), node, resident.demand))

    def kill(self, resident: PodInfo, *, node_died: bool = False, plea: str | None = None) -> None:
        """End a pod at once, and queue its replacement if it gets one.

        `plea` is the annotation by which the pod asked to be left alone.
        """
        pod, state, impact = resident.pod, self._state, self._impact
        consequence = self._consequence(pod)
        stalls = self._stalls.leave(resident, consequence)
        state.remove(resident)
        owes = self._spend(pod)
        if volumes := replicas.data_on_disk(pod):
            impact.lost_data.append(LostData(pod.key, volumes))
        for path in replicas.data_on_node(pod):
            self.note(f"What is in the hostPath {path} stays behind, unless the nodes share it.")
        fate, reason = consequence.fate, consequence.reason
        died = node_died or state.nodes[resident.node].unreachable
        if fate.is_replaced and died and (hanging := replicas.why_left_hanging(pod, state.cluster)):
            fate, reason = Fate.VANISHES, reason if fate.is_loss else hanging
        elif fate.is_replaced and (bypass := replicas.why_unpredictable(pod, state.cluster)):
            impact.unknown.append(Unknown(pod.key, bypass))
            return
        harmed = True
        if fate.is_loss:
            impact.lost.append(Lost(pod.key, reason))
        elif plea:
            impact.lost.append(
                Lost(
                    pod.key, f"it asks not to be evicted ({plea}), so its work is taken to be lost"
                )
            )
        elif fate is Fate.UNKNOWN or (consequence.assumed and not stalls):
            impact.unknown.append(Unknown(pod.key, reason))
        else:
            harmed = False
            if reason and not (stalls and fate is Fate.RESTARTS):
                self.note(
                    f"For {pod.key}, {reason}."
                    if fate is Fate.RESTARTS
                    else f"{reason[0].upper()}{reason[1:]}."
                )
        if fate.is_replaced:
            self._enqueue(
                Queued(replicas.replacement_of(pod), owes, state.nodes[resident.node].name, harmed)
            )

    def _consequence(self, pod: Pod) -> Consequence:
        """Find what the end of a pod does to its workload, and count that against its limits."""
        state, simulation = self._state, self._simulation
        family, gang = (pod.namespace, pod.controller), gang_of(pod, state.cluster)
        name = gang.reference if gang else pod.key
        restarts = simulation.restarts.get(name, 0) - (1 if name in self._restarted else 0)
        spent = Spent(simulation.failures.get(family, 0), restarts)
        consequence = consequence_of(pod, state.cluster, spent)
        state.put(simulation.failures, family, spent.pods + 1)
        if consequence.fate is Fate.RESTARTS:
            self._restarted.add(name)
            state.put(simulation.restarts, name, restarts + 1)
        return consequence

    def note(self, text: str | None) -> None:
        if text and text not in self._impact.notes:
            self._impact.notes.append(text)

    def finish(self) -> Impact:
        # Each replacement that starts refills a budget, which may let the next pod go.
        left = self._evict(self._to_evict, first=True)
        while self._queue:
            while self._queue:
                self._place(heapq.heappop(self._queue)[-1])
            left = self._evict(left, first=False)
        self._impact.blocked = [self._refusal(r.pod) or _returns(r.pod) for r in left]
        self._impact.stalled = self._stalls.finish({entry.pod for entry in self._impact.pending})
        if self._served_first and self._impact.pending:
            names = some_of(self._served_first)
            self.note(f"Pods that were waiting already take room too: {names}.")
        return self._impact

    def _evict(self, residents: Iterable[PodInfo], *, first: bool) -> list[PodInfo]:
        left = []
        for resident in residents:
            if self._refusal(pod := resident.pod) or self._comes_back(resident):
                left.append(resident)
                continue
            if first and pod.ready:
                self.borrowed.update(self._budgets.covering(pod))
            if tolerates_cordon(pod.spec) and pod.controller:
                self.note(
                    f"{pod.key} tolerates a cordon, so its replacement could come straight back."
                )
            self.kill(resident, plea=plea_of(pod, self._state.cluster.now))
        return left

    def _comes_back(self, resident: PodInfo) -> bool:
        """Say whether a pod tolerates the cordon, and its replacement could go only to the same node."""
        state, pod = self._state, resident.pod
        if (
            not tolerates_cordon(pod.spec)
            or not consequence_of(pod, state.cluster).fate.is_replaced
        ):
            return False
        with state.trial():
            state.remove(resident)
            state.set(state.closed, resident.node, False)
            decision = placing.decide(replicas.replacement_of(pod), state, may_preempt=False)
        return list(decision.feasible) == [resident.node]

    def _refusal(self, pod: Pod) -> Blocked | None:
        """Say why the Eviction API would refuse to evict a pod, if it would."""
        covering = sorted(self._budgets.covering(pod), key=lambda budget: budget.reference)
        if not covering or pod.status.phase == "Pending":
            return None
        budget, spare = covering[0], self._budgets.spare(covering[0])
        if len(covering) > 1:
            reason = f"{covering[1].reference} selects it too, and the API server evicts no pod with two budgets"
            return Blocked(pod.key, budget.reference, reason)
        unready_may_go = budget.always_lets_unready_go or (spare >= 0 and budget.desired > 0)
        if spare > 0 or (not pod.ready and unready_may_go):
            return None
        stuck = [q.pod.key for q in self._simulation.waiting.values() if budget in q.owes]
        until = f" while {stuck[0]} is Pending" if stuck else ""
        return Blocked(pod.key, budget.reference, f"it allows no disruption{until}")

    def _spend(self, pod: Pod) -> tuple[Budget, ...]:
        """Charge a ready pod's budgets. An unready pod's replacement may not get ready either."""
        owes = tuple(self._budgets.covering(pod)) if pod.ready else ()
        for budget in owes:
            self._budgets.adjust(budget, -1)
        return owes

    def _enqueue(self, queued: Queued) -> None:
        if group := placing.gang_scheduled(queued.pod, self._state):
            self._in_line.setdefault(group, {})[queued.pod.key] = queued
        heapq.heappush(self._queue, (queue_order(queued.pod), next(self._arrivals), queued))

    def _place(self, queued: Queued) -> None:
        state, pod = self._state, queued.pod
        if group := placing.gang_scheduled(pod, state):
            if unit := self._in_line.pop(group, None):  # else it has gone with an earlier member
                self._place_gang(group, unit)
            return
        if queued.source and kueue.is_admitted_alone(pod) and self._is_held_by_queue(queued):
            return
        # Kueue looks for a node with room, and preempts nobody for it.
        swapped = queued.source is not None and topology.is_pinned(pod)
        decision = placing.decide(
            topology.unpinned(pod, state) if swapped else pod, state, may_preempt=not swapped
        )
        self._preempt(decision, blamed=queued.source is not None)
        if swapped and decision.node is not None:
            decision = decision._replace(incoming=Incoming(pod, state))  # it is pinned again
        cycle.assume(decision)
        self._record(queued, decision)

    def _is_held_by_queue(self, queued: Queued) -> bool:
        """Say whether a replacement would not even reach the scheduler, or may not, and report that."""
        state, key = self._state, queued.pod.key
        held = state.remember(Queues, lambda: Queues(state.cluster)).why_held_again(queued.pod)
        if held and held[0] is QueueOutcome.WAITS:
            self._impact.pending.append(Pending(key, held[1]))
        elif held and not queued.harmed:
            self._impact.unknown.append(Unknown(key, held[1]))
        return held is not None

    def _place_gang(self, group: str, unit: dict[str, Queued]) -> None:
        """Place all of a group's pods that wait, as one."""
        state, quorum = self._state, placing.quorum_of(next(iter(unit.values())).pod, self._state)
        if any(queued.source for queued in unit.values()):
            unit = {q.pod.key: q for q in self._simulation.waiting_groups().get(group, ())} | unit
            if quorum.pods:  # it ran with no more than these
                quorum = quorum._replace(pods=min(quorum.pods, len(unit)))
        together = placing.place_together([queued.pod for queued in unit.values()], state, quorum)
        for queued, decision in zip(unit.values(), together.decisions, strict=True):
            self._record(queued, decision)

    def _record(self, queued: Queued, decision: Decision) -> None:
        state, key, impact, node = self._state, queued.pod.key, self._impact, decision.node
        if node is None:
            state.put(self._simulation.waiting, key, queued._replace(source=None))
        else:
            state.put(self._simulation.waiting, key, None)
            for budget in queued.owes:
                self._budgets.adjust(budget, 1)
        if queued.source is None:
            if node is not None:
                self._served_first.append(key)
        elif decision.outcome is FitOutcome.UNKNOWN:
            if not queued.harmed:
                impact.unknown.append(Unknown(key, decision.reason))
        elif node is None:
            impact.pending.append(_pending(key, queued.source, decision))
        elif not queued.harmed:
            impact.moved.append(Moved(key, state.nodes[node].name, queued.source))
            if chooser := foreign.chooser_of(decision.incoming):
                self.note(
                    f"There is room for the pods of {chooser} by the filters that it shares with "
                    "kube-scheduler. The choice of node is its own."
                )

    def _preempt(self, decision: Decision, *, blamed: bool) -> None:
        state = self._state
        for victim in decision.victims:
            pod = victim.pod
            if pod.terminating:
                continue
            consequence = consequence_of(pod, state.cluster)
            replaced = consequence.fate.is_replaced
            if blamed:
                self._stalls.leave(victim, consequence)
                by, node = decision.incoming.pod.key, state.nodes[victim.node].name
                self._impact.preempted.append(Preempted(pod.key, by, node, replaced))
            if blamed or decision.incoming.pod.key in self._victims:
                self._victims.add(pod.key)
                if not self._only_moves(pod, consequence):
                    self.wronged.add(pod.key)
            owes = self._spend(pod)
            if replaced and not pod.belongs_to_node:
                self._enqueue(Queued(replicas.replacement_of(pod), owes))

    def _only_moves(self, pod: Pod, consequence: Consequence) -> bool:
        """Say whether to end a pod is known to lose no work for good, and to break no budget."""
        cluster = self._state.cluster
        return consequence.fate in (Fate.MOVES, Fate.RESTARTS) and not (
            consequence.assumed
            or plea_of(pod, cluster.now)
            or replicas.why_unpredictable(pod, cluster)
            or self._refusal(pod)
        )


def _pending(pod: str, source: str, decision: Decision) -> Pending:
    """Say why a replacement has no node. If its volume is on the old one, room is not the cause."""
    state, results = (
        decision.incoming.state,
        decision.filtering.results if decision.filtering else (),
    )
    for result in results:
        out_of_reach = result.refused.get(volume_binding.OUT_OF_REACH)
        if out_of_reach is not None and (~out_of_reach).nonzero()[0].tolist() == [
            state.number[source]
        ]:
            reason = (
                f"Its volume is local to {source}, so it can run only there, and waits until that "
                "node is back. Room elsewhere would not help."
            )
            return Pending(pod, decision.message, reason, source)
    return Pending(pod, decision.message, decision.reason)


def _returns(pod: Pod) -> Blocked:
    return Blocked(
        pod.key,
        TOLERATION,
        "it tolerates the cordon and fits nowhere else, so it would come straight back",
    )
