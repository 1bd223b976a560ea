"""Where pods would go, or why they would not."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import UNSET, Struct, UnsetType

from nodeward.kube.cluster import Cluster
from nodeward.kube.meta import Labels, Object
from nodeward.kube.pods import Pod
from nodeward.kube.workloads.base import CustomWorkload
from nodeward.kube.workloads.members import titles_of
from nodeward.scheduler import batches, gaps, replicas
from nodeward.scheduler.batches import Batch
from nodeward.scheduler.cycle import FitOutcome
from nodeward.scheduler.kueue.admission import Admission
from nodeward.scheduler.naming import pod_named, without_kind
from nodeward.scheduler.placer import Placer, PodFit
from nodeward.scheduler.profile import Profiles
from nodeward.scheduler.state import State
from nodeward.words import all_of, counted, some_of


class Fit(Struct, frozen=True):
    pods: list[PodFit]
    notes: list[str]
    warnings: list[str]
    queues: list[Admission] = []
    titles: dict[str, str] | UnsetType = UNSET
    """What to call a workload for people, where its reference would mislead them."""

    @property
    def actionable(self) -> bool:
        return any(pod.verdict is not FitOutcome.FITS for pod in self.pods)


class FitQuestion(Struct, frozen=True, kw_only=True):
    pod: str | None = None
    """`namespace/name`, or a name that only one pod has. A job that waits may stand for its pods."""
    pending: bool = False
    manifests: Sequence[Object] = ()
    in_scope: Callable[[str, Labels, Labels], bool] = lambda namespace, own, workloads: True
    """Which of the Pending pods to answer for. The others take their room all the same."""


def fit(cluster: Cluster, question: FitQuestion, profiles: Profiles) -> Fit:
    """Place the pods that were asked about in turn, so that each finds less room than the last."""
    applied = replicas.apply(cluster, question.manifests)
    state = State(applied.cluster, profiles)
    placer, notes = Placer(state), []
    queued: list[Batch] = []
    if question.pending or question.pod:
        queued = [*batches.of_unstarted(cluster), *batches.of_queued(cluster, state)]
    asked = {pod.key: pod for pod in state.waiting} if question.pending else {}
    named = _pods_of_job(question.pod, queued, state) if question.pod else []
    if question.pod and not named:
        named = [pod := pod_named(cluster, question.pod)]
        if not pod.waiting:
            where = (
                f"is on {pod.spec.node_name}"
                if pod.spec.node_name and not pod.finished
                else "has ended"
            )
            notes.append(f"{pod.key} {where}; this is where it would go if it were created again.")
    keys, in_queue = {pod.key for pod in named}, {pod.key for batch in queued for pod in batch.pods}
    for pod in named:
        if pod.key not in in_queue:
            asked |= {each.key: each for each in placer.as_waiting(pod)}
    waiting = batches.of_waiting((pod for key, pod in asked.items() if key not in in_queue), state)
    hidden = 0
    for batch in (*waiting, *queued):
        first = batch.pods[0]
        shown = not keys.isdisjoint(pod.key for pod in batch.pods)
        if question.pending and not shown:
            shown = question.in_scope(first.namespace, first.labels, batch.labels)
            hidden += 0 if shown else len(batch.pods)
        placer.answer_for(batch, shown=shown)
    samples = {batch.workload: batch.pods[0] for batch in (*waiting, *queued)}
    for batch in batches.of_manifests(applied.makers, state):
        placer.create(batch)
        samples[batch.workload] = batch.pods[0]
    answers = placer.finish()
    if hidden:
        notes.append(f"-n and -l leave out {counted(hidden, 'Pending pod')}.")
    if question.pending:
        notes += _suspended(cluster, question, {batch.workload for batch in queued})
    notes += [*_about_manifests(applied, cluster), *placer.notes]
    missing = gaps.missing_objects(answer.message for answer in answers)
    return Fit(
        answers, notes, state.warnings + missing, placer.admissions, titles_of(samples.items())
    )


def _pods_of_job(name: str, queued: Sequence[Batch], state: State) -> list[Pod]:
    """Find the pods of a job that waits, unless a pod has that name."""
    name, pods = without_kind(name), state.cluster.all(Pod)
    if name in pods or any(pod.name == name for pod in pods.values()):
        return []
    jobs = [*queued, *batches.of_waiting(state.waiting, state)]
    return [
        pod for batch in jobs if f"/{batch.workload}".endswith(f"/{name}") for pod in batch.pods
    ]


def _suspended(cluster: Cluster, question: FitQuestion, queued: set[str]) -> Iterator[str]:
    jobs = (job for job in batches.suspended_jobs(cluster) if job.reference not in queued)
    if names := [job.reference for job in jobs if question.in_scope(job.namespace, job.labels, {})]:
        yield f"Suspended, and in no queue: {all_of(names)}."


def _about_manifests(applied: replicas.Applied, cluster: Cluster) -> Iterator[str]:
    if existing := [m.reference for m in applied.makers if m.key in cluster.all(type(m))]:
        yield f"The cluster already has {some_of(existing)}; these pods are counted in addition to those."
    tied = []
    for maker in applied.makers:
        if isinstance(maker, CustomWorkload):
            specs = [role.template.spec for role in maker.roles(applied.cluster)]
        else:
            specs = [(maker if isinstance(maker, Pod) else maker.template).spec]
        if any(spec.node_name for spec in specs):
            tied.append(maker.reference)
    if tied:
        yield f"With a nodeName, {some_of(tied)} skips the scheduler: a pod that does not fit fails, and does not wait."
