"""Volcano's Job, as of August 2026. Its policies turn an eviction into an action."""

from msgspec.structs import replace

from nodeward.kube.cluster import Cluster
from nodeward.kube.meta import ApiResource, Part
from nodeward.kube.pod_groups import PartMinimums, group_of
from nodeward.kube.pods import Pod, PodTemplate
from nodeward.kube.workloads import base
from nodeward.kube.workloads.base import Consequence, Fate, Member, Role, Spent
from nodeward.kube.workloads.builtin import EVICTED_EXIT_CODES, Count, Job

_NAME, _TASK = "volcano.sh/job-name", "volcano.sh/task-spec"
_ENDING = ("AbortJob", "TerminateJob", "CompleteJob")
_RESTARTING = ("RestartJob", "RestartTask", "RestartPartition", "RestartPod")


class LifecyclePolicy(Part, frozen=True):
    action: str = ""
    event: str = ""
    events: tuple[str, ...] = ()
    exit_code: int | None = None

    def matches(self, event: str) -> bool:
        by_code = event == "PodFailed" and self.exit_code in EVICTED_EXIT_CODES
        return by_code or not {event, "*"}.isdisjoint((self.event, *self.events))


class Task(Part, frozen=True):
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    template: PodTemplate = PodTemplate()
    policies: tuple[LifecyclePolicy, ...] = ()


class VolcanoJobSpec(Part, frozen=True):
    scheduler_name: str = "volcano"
    priority_class_name: str = ""
    min_available: Count = 0
    max_retry: int = 0
    tasks: tuple[Task, ...] = ()
    policies: tuple[LifecyclePolicy, ...] = ()


class JobState(Part, frozen=True):
    phase: str = ""


class VolcanoJobStatus(Part, frozen=True):
    state: JobState = JobState()
    retry_count: int = 0


class VolcanoJob(base.CustomWorkload, frozen=True, tag="Job"):
    api = ApiResource("jobs", ("batch.volcano.sh/v1alpha1",), custom=True)
    spec: VolcanoJobSpec = VolcanoJobSpec()
    status: VolcanoJobStatus = VolcanoJobStatus()

    def roles(self, cluster: Cluster) -> list[Role]:
        roles = []
        for place, task in enumerate(self.spec.tasks):
            name, spec = task.name or f"default{place}", task.template.spec
            if spec.scheduler_name in ("", "default-scheduler"):
                spec = replace(spec, scheduler_name=self.spec.scheduler_name or "volcano")
            priority = spec.priority_class_name or self.spec.priority_class_name
            template = replace(task.template, spec=replace(spec, priority_class_name=priority))
            at, labels = f"/spec/tasks/{place}/template", {_NAME: self.name, _TASK: name}
            roles.append(base.role_at(at, name, template, task.replicas, labels))
        return roles

    @property
    def _task_minimums(self) -> dict[str, int]:
        return {
            task.name or f"default{place}": task.replicas
            if task.min_available is None
            else task.min_available
            for place, task in enumerate(self.spec.tasks)
        }

    @property
    def min_available(self) -> int:
        return self.spec.min_available or sum(self._task_minimums.values())

    @property
    def part_minimums(self) -> PartMinimums:
        """Volcano goes by the tasks' own only if the job's minimum covers them all."""
        tasks = self._task_minimums
        return PartMinimums(_TASK, tasks if sum(tasks.values()) <= self.min_available else {})

    @property
    def awaits_scheduler(self) -> bool:
        return self.status.state.phase == "Pending"

    @property
    def finished(self) -> bool:
        return self.status.state.phase in ("Completed", "Failed", "Terminated", "Aborted")

    def actions_on_eviction(self, task: str) -> set[str]:
        """Find the actions for both events: from 1.12.3 on, an evicted pod first counts as failed."""
        own = (policy for each in self.spec.tasks if each.name == task for policy in each.policies)
        policies = [*own, *self.spec.policies]
        return {
            next((policy.action for policy in policies if policy.matches(event)), "SyncJob")
            for event in ("PodFailed", "PodEvicted")
        }


def title(reference: str) -> str:
    """Name one for people. Its reference alone is that of a batch Job too."""
    return f"Volcano {reference}"


def has_made(pod: Pod) -> bool:
    """Say whether a pod is a Volcano Job's. One that is made from a manifest has only the label."""
    owner = pod.controller
    return _NAME in pod.labels or (owner is not None and owner.group == VolcanoJob.api.group)


def member(pod: Pod, cluster: Cluster) -> Member | None:
    owner = pod.controller
    if owner is None or (owner.kind, owner.group) != ("Job", VolcanoJob.api.group):
        return None
    job, group = cluster.find(VolcanoJob, pod.namespace, owner.name), group_of(pod, cluster)
    minimum = job.min_available if job else group and group.minimum
    reference = gang = f"Job/{pod.namespace}/{owner.name}"
    if cluster.find(Job, pod.namespace, owner.name):  # whose pods must not count as this one's
        gang = f"Job.{owner.group}/{pod.namespace}/{owner.name}"
    return Member(
        reference,
        pod.labels.get(_TASK, ""),
        gang,
        minimum,
        job.part_minimums if job else PartMinimums(),
    )


def consequence(pod: Pod, cluster: Cluster, spent: Spent) -> Consequence:
    assert pod.controller, "it is asked only about members"
    name, task = pod.controller.name, pod.labels.get(_TASK, "")
    job, called = (
        cluster.find(VolcanoJob, pod.namespace, name),
        title(f"Job/{pod.namespace}/{name}"),
    )
    if job is None:
        return base.lacking(VolcanoJob, called, cluster, Fate.MOVES)
    actions = job.actions_on_eviction(task)
    if ending := sorted(actions.intersection(_ENDING)):
        return Consequence(
            Fate.FAILS, f"{called} ends when it loses a pod (its policy is {ending[0]})"
        )
    if actions.isdisjoint(_RESTARTING):
        return base.MOVES
    # It counts the restart first, and fails once that count reaches the limit.
    used, limit = job.status.retry_count + spent.restarts, (job.spec.max_retry or 3) - 1
    if used >= limit:
        return Consequence(Fate.FAILS, f"{called} has no retries left (maxRetry), so it fails")
    restart = f"restart {used + 1} of {limit}"
    if "RestartJob" in actions:
        return Consequence(Fate.RESTARTS, f"it restarts as a whole ({restart})")
    if actions & {"RestartTask", "RestartPartition"}:
        return Consequence(
            Fate.RESTARTS, f"its task {task} restarts ({restart})", within={_TASK: task}
        )
    return base.MOVES


KIND = base.WorkloadKind((VolcanoJob,), _NAME, member, consequence)
