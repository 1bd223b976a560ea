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
from nodeward.scheduler.cycle import Decision, FitOutcome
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
    verdict: FitOutcome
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
        return any(pod.verdict is not FitOutcome.FITS for pod in self.pods)


class FitQuestion(Struct, frozen=True, kw_only=True):
    pod: str | None = None
    """`namespace/name`, or a name that only one pod has."""
    pending: bool = False
    manifests: Sequence[Object] = ()


def fit(cluster: Cluster, question: FitQuestion, profiles: Profiles) -> Fit:
    """Place the pods that were asked about in turn, so that each finds less room than the last."""
    applied = replicas.apply(cluster, question.manifests)
    placer = _Placer(State(applied.cluster, profiles))
    notes = []
    asked = {pod.key: pod for pod in placer.state.waiting} if question.pending else {}
    if question.pod and (pod := pod_named(cluster, question.pod)).key not in asked:
        asked[pod.key] = placer.as_waiting(pod)
        if not pod.waiting:
            where = "has ended"
            if pod.spec.node_name and not pod.finished:
                where = f"is on {pod.spec.node_name}"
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
    specs = {m.reference: (m if isinstance(m, Pod) else m.template).spec for m in applied.makers}
    if tied := [reference for reference, spec in specs.items() if spec.node_name]:
        notes.append(
            f"With a nodeName, {some_of(tied)} skips the scheduler: a pod that does not fit fails, and does not wait."
        )
    answers = placer.finish()
    missing = gaps.missing_objects(answer.message for answer in answers)
    return Fit(answers, notes, placer.state.warnings + missing)


class _Placer:
    def __init__(self, state: State) -> None:
        self.state, self._admission = state, AdmissionChain(state.cluster)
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
            self.place(self._admission.admit(pod), workload)
        except RejectedError as error:
            qos = qos_of(self._admission.defaulted(pod))
            self._answers.append(PodFit(pod.key, workload, qos, FitOutcome.REJECTED, str(error)))

    def place(self, pod: Pod, workload: str) -> None:
        decision = cycle.decide(pod, self.state)
        answer = self._answer(decision, workload)
        if decision.outcome is FitOutcome.PREEMPTS and decision.filtering:
            answer.reasons = obstacles_of(decision.filtering)
        cycle.assume(decision)
        self._answers.append(answer)
        cause = decision.message if decision.outcome is FitOutcome.PENDING else None
        likeness = workload, decision.outcome, decision.incoming.demand, cause
        self._alike[likeness].append((pod, answer))

    def _answer(self, decision: Decision, workload: str) -> PodFit:
        pod, nodes = decision.incoming.pod, self.state.nodes
        answer = PodFit(pod.key, workload, qos_of(pod), decision.outcome, decision.message or None)
        answer.feasible = answer.best = [nodes[node].name for node in decision.feasible.tolist()]
        if decision.totals is not None:
            totals = decision.totals.astype(int).tolist()
            answer.scores, highest = dict(zip(answer.feasible, totals, strict=True)), max(totals)
            answer.best = [name for name, total in answer.scores.items() if total == highest]
        answer.node = None if decision.node is None else nodes[decision.node].name
        answer.victims = sorted(victim.pod.key for victim in decision.victims)
        return answer

    def finish(self) -> list[PodFit]:
        """Add obstacles, fixes and the room for more copies. Like pods share one diagnosis."""
        for group in self._alike.values():
            pod, first = group[0]
            if first.verdict is FitOutcome.FITS:
                self._count_copies(pod, (answer for _, answer in group))
            elif first.verdict is FitOutcome.PENDING:
                filtering = cycle.decide(pod, self.state, may_preempt=False).filtering
                reasons = obstacles_of(filtering) if filtering else []
                fixes = fixes_for(filtering, len(group)) if filtering else []
                for _, answer in group:
                    answer.reasons, answer.fixes, answer.more_copies = reasons, fixes, 0
        return self._answers

    def _count_copies(self, pod: Pod, answers: Iterable[PodFit]) -> None:
        if pod.belongs_to_node:
            return
        count, exact = _more_copies(pod, self.state)
        if (allowed := self._admission.quotas.room_for(pod)) is not None and allowed <= count:
            count, exact = allowed, True
        for answer in answers:
            answer.more_copies, answer.more_copies_exact = count, exact


def _more_copies(pod: Pod, state: State) -> tuple[int, bool]:
    """Count the copies that fit without preemption, and say whether the count is complete."""
    pod = replace(pod, status=PodStatus())
    decision = cycle.decide(pod, state, may_preempt=False)
    if decision.node is None or decision.filtering is None:
        return 0, True
    if _only_room_matters(decision.filtering):
        each = [state.free(name) // units for name, units in needs_of(decision.incoming).items()]
        return int(np.min(each, axis=0)[decision.filtering.feasible].sum()), True
    with state.trial():
        for count in range(_MOST_COPIES):
            copy = replace(pod, metadata=replace(pod.metadata, name=f"{pod.name}+{count}", uid=""))
            if not cycle.place(copy, state):
                return count, True
    return _MOST_COPIES, False


def _only_room_matters(filtering: Filtering) -> bool:
    changeable = sum(result.probe is not None for result in filtering.results)
    return changeable == 1 and not filtering.reserves and not filtering.nominated
