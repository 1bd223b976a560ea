"""Whether a pod that leaves its node comes back, and as what."""

from msgspec.structs import replace

from nodeward.kube.cluster import KINDS, Cluster, is_built_in
from nodeward.kube.pods import Pod, PodStatus
from nodeward.kube.workloads import Job
from nodeward.scheduler.admission.defaults import UNREACHABLE


def replacement_of(pod: Pod) -> Pod:
    """It keeps the name, so that people can follow it."""
    return Pod(
        metadata=replace(pod.metadata, uid="", creation_timestamp=None),
        spec=replace(pod.spec, node_name=""),
        status=PodStatus(),
    )


def why_not_replaced(
    pod: Pod, cluster: Cluster, *, node_died: bool, failures: int = 0
) -> str | None:
    """`failures` counts the pods of the same owner that the simulation has ended before."""
    if (controller := pod.controller) is None:
        return "it has no controller, so nothing will create it again"
    owner = cluster.owner_of(pod)
    job = owner if isinstance(owner, Job) else None
    if job and job.status.failed + failures >= job.spec.retries:
        return f"{job.reference} has no retries left (backoffLimit), so it fails"
    if not node_died:
        return None
    # A dead kubelet never confirms that its pods have stopped.
    until = "until someone deletes the pod by force, or the node"
    patience = [t.toleration_seconds for t in pod.spec.tolerations if t.tolerates(UNREACHABLE)]
    if patience and all(seconds is None for seconds in patience):
        return f"it tolerates an unreachable node for ever, so it is not replaced {until}"
    if controller.kind == "StatefulSet":
        return f"a StatefulSet does not replace a pod on a dead node {until}"
    if job and (job.spec.pod_replacement_policy == "Failed" or job.spec.pod_failure_policy):
        return f"{job.reference} waits for the pod to fail (podReplacementPolicy) {until}"
    return None


def why_unpredictable(pod: Pod, cluster: Cluster) -> str | None:
    owner = cluster.owner_of(pod)
    if owner and owner.template.spec.node_name:
        return f"{owner.reference} names its node, so the new pod bypasses the scheduler"
    return None


def assumption_about(pod: Pod, cluster: Cluster) -> str | None:
    controller = pod.controller
    if controller is None or cluster.owner_of(pod):
        return None
    if (kind := KINDS.get(controller.kind)) and is_built_in(kind, controller.api_version):
        return f"A {controller.kind} that the dump lacks is assumed to replace its pods."
    return f"The controller of {controller.kind} objects is assumed to replace their pods, on any node."


def data_on_disk(pod: Pod) -> list[str]:
    return [v.name for v in pod.spec.volumes if v.empty_dir is not None and not v.empty_dir.medium]
