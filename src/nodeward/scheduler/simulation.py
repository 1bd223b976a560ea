"""Takes pods off nodes as a drain or a failure would, and lets the scheduler place them again."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from nodeward.kube.pods import Pod
from nodeward.scheduler import cycle, replicas
from nodeward.scheduler.budgets import Budget, Budgets
from nodeward.scheduler.cache.claims import named_claims
from nodeward.scheduler.cycle import Decision
from nodeward.scheduler.gangs import Gangs, gang_of
from nodeward.scheduler.impact import (
    Blocked,
    Impact,
    Lost,
    LostData,
    Moved,
    Pending,
    Preempted,
    Stalled,
    Unknown,
)
from nodeward.scheduler.plugins import inter_pod_affinity
from nodeward.scheduler.plugins.node_unschedulable import tolerates_cordon
from nodeward.scheduler.state import PodInfo, State, queue_order
from nodeward.words import some_of


class Queued(NamedTuple):
    pod: Pod
    owes: tuple[Budget, ...] = ()
    """The budgets that refill when it runs."""
    source: str | None = None
    """The node that this disruption took it from. Otherwise it is placed without a word."""


class Simulation:
    """Pods that are Pending, from the start or from an earlier step, stay in the queue."""

    def __init__(self, state: State) -> None:
        self.state, self.budgets = state, state.index(Budgets)
        self.waiting = {
            pod.key: Queued(pod) for pod in state.waiting if not pod.spec.scheduling_gates
        }
        self.failures: dict[object, int] = {}
        """By Job, the pods that it has lost."""
        self.contenders: dict[str, Queued] = {}
        """Those of the waiting that could go somewhere, and so compete with displaced pods."""

    def close(self, node: int, *, dead: bool = False) -> None:
        state = self.state
        state.set(state.dead if dead else state.closed, node, True)
        for key in [key for key, held in state.nominated.items() if held.node == node]:
            state.put(state.nominated, key, None)

    def review_waiting(self) -> None:
        """Call it at the start, and whenever room has been added."""
        verdicts: dict[object, bool] = {}
        for key, queued in self.waiting.items():
            incoming = cycle.prepare(queued.pod, self.state)
            # Siblings fare alike, unless each has volumes or a node of its own.
            unique = incoming.claims or queued.pod.belongs_to_node or key in self.state.nominated
            likeness = (
                queued.pod.namespace,
                (not unique and queued.pod.controller) or key,
                incoming.demand,
            )
            if likeness not in verdicts:
                verdicts[likeness] = cycle.by_default_rules(incoming).node is not None
            self.state.put(self.contenders, key, queued if verdicts[likeness] else None)


class Disruption:
    """One step of a simulation. Call `drain`, `lose` and `kill` as needed, then `finish`."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._state, self._budgets = (
            simulation,
            simulation.state,
            simulation.budgets,
        )
        self._impact = Impact()
        self._queue: list[tuple[tuple[int, str, str], int, Queued]] = []
        self._arrivals = itertools.count()
        self._served_first: list[str] = []
        self._to_evict: list[PodInfo] = []
        self._gangs: dict[str, set[PodInfo]] = {}
        self._gone: dict[str, list[PodInfo]] = defaultdict(list)
        self.borrowed: Counter[Budget] = Counter()
        """How much of each budget it needs at once, and gives back as replacements start."""
        for key, queued in list(simulation.contenders.items()):
            self._state.put(simulation.contenders, key, None)
            self._enqueue(queued)

    def drain(self, node: int, only: Iterable[PodInfo] | None = None) -> None:
        self._simulation.close(node)
        for resident in self._state.on(node) if only is None else only:
            if resident.pod.terminating:
                self._state.remove(resident)
            elif not resident.pod.belongs_to_node:
                self._to_evict.append(resident)

    def lose(self, node: int) -> None:
        """No budget is asked. The pods hang in Terminating, where anti-affinity still sees them."""
        state = self._state
        self._simulation.close(node, dead=True)
        for resident in state.on(node):
            pod = resident.pod
            if not pod.terminating and not pod.belongs_to_node:
                self.kill(resident, node_died=True)
                if named_claims(pod) or inter_pod_affinity.involves(pod, state):
                    hanging = replace(pod.metadata, deletion_timestamp="now")
                    state.add(PodInfo(replace(pod, metadata=hanging), node, resident.demand))

    def kill(self, resident: PodInfo, *, node_died: bool = False) -> None:
        pod, impact, cluster = resident.pod, self._impact, self._state.cluster
        self._note_departure(resident)
        self._state.remove(resident)
        owes = self._spend(pod)
        if volumes := replicas.data_on_disk(pod):
            impact.lost_data.append(LostData(pod.key, volumes))
        family, failures = (pod.namespace, pod.controller), self._simulation.failures
        if pod.controller and pod.controller.kind == "Job":
            self._state.put(failures, family, failures.get(family, 0) + 1)
        died, before = (
            node_died or self._state.nodes[resident.node].unreachable,
            failures.get(family, 1) - 1,
        )
        if reason := replicas.why_not_replaced(pod, cluster, node_died=died, failures=before):
            impact.lost.append(Lost(pod.key, reason))
        elif reason := replicas.why_unpredictable(pod, cluster):
            impact.unknown.append(Unknown(pod.key, reason))
        else:
            self.note(replicas.assumption_about(pod, cluster))
            source = self._state.nodes[resident.node].name
            self._enqueue(Queued(replicas.replacement_of(pod), owes, source))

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
        self._impact.blocked = [block for r in left if (block := self._refusal(r.pod))]
        for gang, gone in sorted(self._gone.items()):
            if len(members := self._gangs[gang]) > 1:
                idle = sum(member.demand.gpus for member in members.difference(gone))
                self._impact.stalled.append(
                    Stalled(gang, [member.pod.key for member in gone], idle)
                )
        if self._served_first and self._impact.pending:
            self.note(
                f"Pods that were waiting already take room too: {some_of(self._served_first)}."
            )
        return self._impact

    def _evict(self, residents: Iterable[PodInfo], *, first: bool) -> list[PodInfo]:
        left = []
        for resident in residents:
            if self._refusal(pod := resident.pod):
                left.append(resident)
                continue
            if first and pod.ready:
                self.borrowed.update(self._budgets.covering(pod))
            if tolerates_cordon(pod.spec) and pod.controller:
                self.note(
                    f"{pod.key} tolerates a cordon, so its replacement could come straight back."
                )
            self.kill(resident)
        return left

    def _refusal(self, pod: Pod) -> Blocked | None:
        """As the Eviction API would answer."""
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
        reason = (
            f"it allows no disruption while {stuck[0]} is Pending"
            if stuck
            else "it allows no disruption"
        )
        return Blocked(pod.key, budget.reference, reason)

    def _spend(self, pod: Pod) -> tuple[Budget, ...]:
        """A replacement of a pod that is not ready may well not get ready either."""
        owes = tuple(self._budgets.covering(pod)) if pod.ready else ()
        for budget in owes:
            self._budgets.adjust(budget, -1)
        return owes

    def _note_departure(self, resident: PodInfo) -> None:
        if not resident.pod.terminating and (gang := gang_of(resident.pod, self._state.cluster)):
            if gang not in self._gangs:
                self._gangs[gang] = set(self._state.index(Gangs).members[gang])
            self._gone[gang].append(resident)

    def _enqueue(self, queued: Queued) -> None:
        heapq.heappush(self._queue, (queue_order(queued.pod), next(self._arrivals), queued))

    def _place(self, queued: Queued) -> None:
        state, pod, impact = self._state, queued.pod, self._impact
        incoming = cycle.prepare(pod, state)
        # Another scheduler's pod still takes room somewhere, and this is the best guess of where.
        unknown = cycle.why_unknown(incoming)
        decision = cycle.by_default_rules(incoming, may_preempt=not unknown)
        self._preempt(decision, blamed=queued.source is not None)
        placed = cycle.assume(decision)
        state.put(
            self._simulation.waiting, pod.key, None if placed else queued._replace(source=None)
        )
        for budget in queued.owes if placed else ():
            self._budgets.adjust(budget, 1)
        if queued.source is None:
            self._served_first += [pod.key] * bool(placed)
            return
        if unknown:
            impact.unknown.append(Unknown(pod.key, unknown))
        elif placed:
            impact.moved.append(Moved(pod.key, state.nodes[placed.node].name, queued.source))
        else:
            impact.pending.append(Pending(pod.key, decision.message or ""))

    def _preempt(self, decision: Decision, *, blamed: bool) -> None:
        state = self._state
        for victim in decision.victims:
            pod = victim.pod
            if pod.terminating:
                continue
            replaced = not replicas.why_not_replaced(pod, state.cluster, node_died=False)
            if blamed:
                self._note_departure(victim)
                by, node = decision.incoming.pod.key, state.nodes[victim.node].name
                self._impact.preempted.append(Preempted(pod.key, by, node, replaced))
            owes = self._spend(pod)
            if replaced and not pod.belongs_to_node:
                self._enqueue(Queued(replicas.replacement_of(pod), owes))
