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
    labels, owner = pod.labels, pod.controller
    if name := labels.get(_JOB_SET):
        return f"JobSet/{pod.namespace}/{name}"
    if name := labels.get(_LEADER_SET):  # each group serves by itself
        return f"LeaderWorkerSet/{pod.namespace}/{name}-{labels.get(_LEADER_GROUP, 0)}"
    if owner is None or owner.kind not in (*_TRAINING_JOBS, "Job"):
        return None
    job = cluster.owner_of(pod)
    together = (
        owner.kind in _TRAINING_JOBS
        or JOB_INDEX in labels
        or JOB_INDEX in pod.metadata.annotations
        or (isinstance(job, Job) and job.spec.completion_mode == "Indexed")
    )
    return f"{owner.kind}/{pod.namespace}/{owner.name}" if together else None


class Gangs:
    def __init__(self, state: State) -> None:
        self._cluster = state.cluster
        self.members: dict[str, set[PodInfo]] = defaultdict(set)
        for resident in state.all_residents():
            self.update(resident, 1)

    def update(self, resident: PodInfo, sign: int) -> None:
        if not resident.pod.terminating and (gang := gang_of(resident.pod, self._cluster)):
            (self.members[gang].add if sign > 0 else self.members[gang].remove)(resident)
