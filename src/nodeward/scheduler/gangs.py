"""Pods that make no progress unless all of them run."""

from collections import defaultdict

from nodeward.kube.cluster import Cluster
from nodeward.kube.pods import JOB_INDEX, Pod
from nodeward.kube.workloads import Job
from nodeward.scheduler.state import PodInfo, State

_JOB_SET = "jobset.sigs.k8s.io/jobset-name"
_LEADER_SET = "leaderworkerset.sigs.k8s.io/name"
_LEADER_GROUP = "leaderworkerset.sigs.k8s.io/group-index"
_TRAINING_JOBS = ("PyTorchJob", "MPIJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob")


def gang_of(pod: Pod, cluster: Cluster) -> str | None:
    """Name the gang that a pod belongs to, as `Kind/namespace/name`."""
    labels, owner = pod.labels, pod.controller
    if name := labels.get(_JOB_SET):
        return f"JobSet/{pod.namespace}/{name}"
    if name := labels.get(_LEADER_SET):  # each group serves by itself
        return f"LeaderWorkerSet/{pod.namespace}/{name}-{labels.get(_LEADER_GROUP, 0)}"
    if owner is None:
        return None
    together = owner.kind in _TRAINING_JOBS or (owner.kind == "Job" and _is_indexed(pod, cluster))
    return f"{owner.kind}/{pod.namespace}/{owner.name}" if together else None


def _is_indexed(pod: Pod, cluster: Cluster) -> bool:
    if JOB_INDEX in pod.labels or JOB_INDEX in pod.metadata.annotations:
        return True
    job = cluster.owner_of(pod)
    return isinstance(job, Job) and job.spec.completion_mode == "Indexed"


class Gangs:
    """An index of each gang's pods that are on a node and not terminating."""

    def __init__(self, state: State) -> None:
        self._cluster = state.cluster
        self.members: dict[str, set[PodInfo]] = defaultdict(set)
        for resident in state.all_residents():
            self.update(resident, 1)

    def update(self, resident: PodInfo, sign: int) -> None:
        if not resident.pod.terminating and (gang := gang_of(resident.pod, self._cluster)):
            (self.members[gang].add if sign > 0 else self.members[gang].remove)(resident)
