"""The list of operators, and which workload and gang a pod belongs to."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from nodeward.kube import kueue
from nodeward.kube.cluster import Cluster
from nodeward.kube.pod_groups import PartMinimums, group_of
from nodeward.kube.pods import Pod
from nodeward.kube.workloads import (
    jobs,
    jobset,
    jupyterhub,
    kserve,
    kubeflow,
    kubeflow_notebook,
    leader_worker_set,
    others,
    ray,
    train_job,
    volcano,
)
from nodeward.kube.workloads.base import Member, WorkloadKind

WORKLOAD_KINDS = [
    train_job.KIND,
    jobset.KIND,
    leader_worker_set.KIND,
    kubeflow.KIND,
    ray.KIND,
    volcano.KIND,
    kserve.KIND,
    kubeflow_notebook.KIND,
    jupyterhub.KIND,
]
"""A kind stands before those that it builds on."""
_LABELS = frozenset(kind.label for kind in WORKLOAD_KINDS)
_PLAIN_OWNERS = ("ReplicaSet", "DaemonSet")


def _candidates(pod: Pod, cluster: Cluster) -> Iterator[WorkloadKind]:
    owner, marked = pod.controller, not _LABELS.isdisjoint(pod.metadata.labels)
    if marked or (owner and owner.kind not in _PLAIN_OWNERS):  # which passes over most pods
        yield from WORKLOAD_KINDS
    if owner and (cluster.site_kinds or owner.kind not in _PLAIN_OWNERS):
        yield others.SITE_KIND


def membership(pod: Pod, cluster: Cluster) -> tuple[WorkloadKind, Member] | None:
    """Find the custom workload that a pod is part of."""
    for kind in _candidates(pod, cluster):
        if member := kind.member(pod, cluster):
            return kind, member
    return None


def title_of(reference: str, pod: Pod) -> str | UnsetType:
    """Name a pod's workload for people, where its reference would mislead them."""
    if reference.startswith("Job/") and volcano.has_made(pod):
        return volcano.title(reference)
    return UNSET


def titles_of(workloads: Iterable[tuple[str, Pod]]) -> dict[str, str] | UnsetType:
    """Give the titles of the workloads that need one, by reference. Each comes with a pod of its."""
    titles = {name: title for name, pod in workloads if (title := title_of(name, pod))}
    return titles or UNSET


class Gang(NamedTuple):
    reference: str
    minimum: int | None = None
    """With how many of its pods it still works. None means all."""
    parts: PartMinimums = PartMinimums()
    fails_together: bool = True
    """Whether one pod's failure is known to stop the others. A queue's or scheduler's group may serve."""

    def falls_short(self, before: int, left: Collection[Pod]) -> bool:
        """Say whether it stops when only these of its pods are left."""
        return len(left) < (self.minimum or before) or bool(self.parts.unmet(left))


def gang_of(pod: Pod, cluster: Cluster) -> Gang | None:
    """Find the gang that a pod belongs to: by its workload, else by its queue or its scheduler."""
    found, owner, group = membership(pod, cluster), pod.controller, group_of(pod, cluster)
    parts = group.given.part_minimums if group and group.given else PartMinimums()
    if found and (member := found[1]).gang:
        return Gang(member.gang, member.minimum, member.parts if member.parts.least else parts)
    if owner and owner.kind == "Job" and jobs.is_indexed(pod, cluster):
        return Gang(f"Job/{pod.namespace}/{owner.name}")
    if workload := kueue.pod_group_of(pod):
        return Gang(workload, fails_together=False)
    if not group or group.minimum == 1:
        return None
    return Gang(group.reference, group.minimum, parts, fails_together=False)
