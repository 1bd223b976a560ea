"""Where pods would go, or why they would not."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from nodeward.kube.cluster import Cluster
from nodeward.kube.meta import Object
from nodeward.kube.pods import Pod, PodStatus
from nodeward.kube.requests import qos_of
from nodeward.scheduler import cycle, gaps, replicas
from nodeward.scheduler.admission import AdmissionChain, RejectedError
from nodeward.scheduler.cycle import Decision, Outcome
from nodeward.scheduler.filtering import Filtering
from nodeward.scheduler.fixes import Fix, fixes_for
from nodeward.scheduler.fixes.obstacles import Obstacle, obstacles_of
from nodeward.scheduler.naming import pod_named
from nodeward.scheduler.plugins.node_resources_fit import needs_of
from nodeward.scheduler.profile import Profiles
from nodeward.scheduler.state import State
from nodeward.words import some_of

_MOST_COPIES = 1000


class PodFit(Struct):
    name: str
    workload: str
    """Its controller, or the pod itself."""
    qos: str
    verdict: Outcome
    message: str | None = None
    feasible: list[str] = []
    scores: dict[str, int] | None = None
    best: list[str] = []
    node: str | None = None
    victims: list[str] = []
    reasons: list[Obstacle] = []
    fixes: list[Fix] = []
    more_copies: int | None = None
    """Once all the pods that were asked about are placed."""
    more_copies_exact: bool = True


class Fit(Struct, frozen=True):
    pods: list[PodFit]
    notes: list[str]
    warnings: list[str]

    @property
    def actionable(self) -> bool:
        return any(pod.verdict is not Outcome.FITS for pod in self.pods)


class Question(Struct, frozen=True, kw_only=True):
    pod: str | None = None
    """`namespace/name`, or a name that only one pod has."""
    pending: bool = False
    manifests: Sequence[Object] = ()


def fit(cluster: Cluster, question: Question, profiles: Profiles) -> Fit:
    """Pods are placed one after the other, so each finds less room than the one before."""
    applied = replicas.apply(cluster, question.manifests)
    placer = _Placer(State(applied.cluster, profiles))
    notes = []
    asked = {pod.key: pod for pod in placer.state.waiting} if question.pending else {}
    if question.pod and (pod := pod_named(cluster, question.pod)).key not in asked:
        asked[pod.key] = placer.as_waiting(pod)
        if not pod.waiting:
            where = (
                f"is on {pod.spec.node_name}"
                if pod.spec.node_name and not pod.finished
                else "has ended"
            )
            notes.append(f"{pod.key} {where}; this is where it would go if it were created again.")
    for pod in asked.values():
        owner = pod.controller
        placer.place(pod, f"{owner.kind}/{pod.namespace}/{owner.name}" if owner else pod.reference)
    for maker in applied.makers:
        for pod in replicas.pods_of(maker, placer.state):
            placer.create(pod, maker.reference)
    if existing := [m.reference for m in applied.makers if m.key in cluster.all(type(m))]:
        notes.append(
            f"The cluster already has {some_of(existing)}; these pods come on top of those there."
        )
    if tied := [
        m.reference
        for m in applied.makers
        if (m if isinstance(m, Pod) else m.template).spec.node_name
    ]:
        notes.append(
            f"With a nodeName, {some_of(tied)} skips the scheduler: a pod that does not fit fails, and does not wait."
        )
    answers = placer.finish()
    return Fit(answers, notes, cluster.warnings + gaps.missing_objects(a.message for a in answers))


class _Placer:
    def __init__(self, state: State) -> None:
        self.state, self._door = state, AdmissionChain(state.cluster)
        self._answers: list[PodFit] = []
        self._alike: dict[object, list[tuple[Pod, PodFit]]] = defaultdict(list)

    def as_waiting(self, pod: Pod) -> Pod:
        state = self.state
        if resident := state.resident_of(pod):
            state.remove(resident)
        queued = (waiting for waiting in state.waiting if waiting.key == pod.key)
        return next(queued, None) or replicas.replacement_of(pod)

    def create(self, pod: Pod, workload: str) -> None:
        try:
            self.place(self._door.admit(pod), workload)
        except RejectedError as error:
            qos = qos_of(self._door.defaulted(pod))
            self._answers.append(PodFit(pod.key, workload, qos, Outcome.REJECTED, str(error)))

    def place(self, pod: Pod, workload: str) -> None:
        decision = cycle.decide(cycle.prepare(pod, self.state))
        answer = self._answer(decision, workload)
        if decision.outcome is Outcome.PREEMPTS and decision.filtering:
            answer.reasons = obstacles_of(decision.filtering)
        cycle.assume(decision)
        self._answers.append(answer)
        cause = decision.message if decision.outcome is Outcome.PENDING else None
        self._alike[workload, decision.outcome, decision.incoming.demand, cause].append(
            (pod, answer)
        )

    def _answer(self, decision: Decision, workload: str) -> PodFit:
        pod, nodes = decision.incoming.pod, self.state.nodes
        feasible = [nodes[number].name for number in decision.feasible.tolist()]
        scores, best = None, feasible
        if decision.totals is not None:
            scores = dict(zip(feasible, decision.totals.astype(int).tolist(), strict=True))
            best = [
                feasible[place] for place in (decision.totals == decision.totals.max()).nonzero()[0]
            ]
        node = None if decision.node is None else nodes[decision.node].name
        victims = sorted(victim.pod.key for victim in decision.victims)
        return PodFit(
            pod.key,
            workload,
            qos_of(pod),
            decision.outcome,
            decision.message,
            feasible,
            scores,
            best,
            node,
            victims,
        )

    def finish(self) -> list[PodFit]:
        """Like pods share one diagnosis."""
        for group in self._alike.values():
            pod, first = group[0]
            if first.verdict is Outcome.FITS:
                self._count_copies(pod, (answer for _, answer in group))
            elif first.verdict is Outcome.PENDING:
                filtering = cycle.decide(
                    cycle.prepare(pod, self.state), may_preempt=False
                ).filtering
                reasons = obstacles_of(filtering) if filtering else []
                fixes = fixes_for(filtering, len(group)) if filtering else []
                for _, answer in group:
                    answer.reasons, answer.fixes, answer.more_copies = reasons, fixes, 0
        return self._answers

    def _count_copies(self, pod: Pod, answers: Iterable[PodFit]) -> None:
        if pod.belongs_to_node:
            return
        count, exact = _more_copies(pod, self.state)
        if (allowed := self._door.quotas.room_for(pod)) is not None and allowed <= count:
            count, exact = allowed, True
        for answer in answers:
            answer.more_copies, answer.more_copies_exact = count, exact


def _more_copies(pod: Pod, state: State) -> tuple[int, bool]:
    """Without preemption. Also whether that is all of them, or only as many as were tried."""
    pod = replace(pod, status=PodStatus())
    decision = cycle.decide(cycle.prepare(pod, state), may_preempt=False)
    if decision.node is None or decision.filtering is None:
        return 0, True
    if _only_room_matters(decision.filtering):
        each = [state.free(name) // units for name, units in needs_of(decision.incoming).items()]
        return int(np.min(each, axis=0)[decision.filtering.feasible].sum()), True
    with state.trial():
        for count in range(_MOST_COPIES):
            copy = replace(pod, metadata=replace(pod.metadata, name=f"{pod.name}+{count}", uid=""))
            if not cycle.assume(cycle.decide(cycle.prepare(copy, state), may_preempt=False)):
                return count, True
    return _MOST_COPIES, False


def _only_room_matters(filtering: Filtering) -> bool:
    incoming = filtering.incoming
    changeable = sum(ruling.probe is not None for ruling in filtering.rulings)
    return changeable == 1 and not incoming.claims and not filtering.nominated
