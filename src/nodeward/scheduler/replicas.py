"""The pods that controllers create: for new manifests, and in place of pods that leave a node."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeward.errors import NodewardError
from nodeward.kube.cluster import Cluster
from nodeward.kube.devices import ClaimStatus, ResourceClaim
from nodeward.kube.meta import (
    Expression,
    LabelSelector,
    Metadata,
    NodeSelector,
    NodeSelectorTerm,
    Object,
    Owner,
)
from nodeward.kube.objects import Node
from nodeward.kube.pods import ClaimReference, Pod, PodTemplate, Toleration, Volume
from nodeward.kube.storage import PersistentVolumeClaim
from nodeward.kube.workloads.base import CustomWorkload, Role
from nodeward.kube.workloads.builtin import DaemonSet, Deployment, ReplicaSet, StatefulSet, Workload
from nodeward.kube.workloads.jobs import job_of
from nodeward.scheduler.admission.defaults import UNREACHABLE
from nodeward.scheduler.cache.claims import to_be_created
from nodeward.scheduler.framework import Incoming
from nodeward.scheduler.plugins import node_affinity, taint_toleration
from nodeward.scheduler.state import State

MAX_REPLICAS = 150_000
"""Kubernetes' own limit for the pods of a cluster."""

_HASH, _REVISION = "pod-template-hash", "new"
DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists", effect=effect)
    for effect, names in [
        ("NoExecute", ["not-ready", "unreachable"]),
        ("NoSchedule", ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]),
    ]
    for name in names
)

_SYSTEM_FOLDER = re.compile(r"/(?:dev|etc|lib|lib64|proc|run|sys|usr|var/log|var/run)(?:/|$)")


Maker = Pod | Workload | CustomWorkload
"""What a manifest can hold that makes pods."""


class Applied(NamedTuple):
    cluster: Cluster
    """With everything from the manifests but their pods."""
    makers: list[Maker]


def apply(cluster: Cluster, manifests: Sequence[Object]) -> Applied:
    makers = [item for item in manifests if isinstance(item, Maker)]
    apart = Pod | Node | PersistentVolumeClaim | ResourceClaim
    others = [item for item in manifests if not isinstance(item, apart)]
    # A claim that exists keeps its devices, and a new one has none, whatever its manifest says.
    others += [
        replace(item, status=ClaimStatus())
        for item in manifests
        if isinstance(item, ResourceClaim) and item.key not in cluster.all(ResourceClaim)
    ]
    replica_sets = [_replica_set(maker) for maker in makers if isinstance(maker, Deployment)]
    cluster = cluster.plus([*others, *replica_sets])
    if (total := sum(_count(maker, cluster) for maker in makers)) > MAX_REPLICAS:
        raise NodewardError(f"the manifests make {total:,} pods; the limit is {MAX_REPLICAS:,}")
    claims = [item for item in manifests if isinstance(item, PersistentVolumeClaim)]
    claims += [
        PersistentVolumeClaim(metadata=Metadata(name, namespace=maker.namespace), spec=each.spec)
        for maker in makers
        if isinstance(maker, StatefulSet)
        for each in maker.spec.volume_claim_templates
        for name in (f"{each.metadata.name}-{maker.name}-{n}" for n in range(maker.replicas))
    ]
    known = cluster.all(PersistentVolumeClaim)
    new = [to_be_created(claim, cluster) for claim in claims if claim.key not in known]
    return Applied(cluster.plus(new), makers)


def _count(maker: Maker, cluster: Cluster) -> int:
    if isinstance(maker, CustomWorkload):
        return maker.copies * max(1, sum(role.pods for role in maker.roles(cluster)))
    return 1 if isinstance(maker, Pod) else maker.replicas


def _replica_set(deployment: Deployment) -> ReplicaSet:
    selector = deployment.spec.selector or LabelSelector()
    selector = replace(selector, match_labels=selector.match_labels | {_HASH: _REVISION})
    metadata = Metadata(f"{deployment.name}-new", namespace=deployment.namespace)
    return ReplicaSet(metadata=metadata, spec=replace(deployment.spec, selector=selector))


def pods_of(maker: Pod | Workload, state: State) -> Iterator[Pod]:
    if isinstance(maker, Pod):
        yield replace(maker, metadata=replace(maker.metadata, uid=""))
    elif isinstance(maker, DaemonSet):
        yield from _daemons(maker, state)
    else:
        yield from (replica_of(maker, str(number)) for number in range(maker.replicas))


def pods_in_role(maker: CustomWorkload, role: Role, copy: int) -> list[Pod]:
    prefix = f"{copy}-" if maker.copies > 1 else ""
    return [pod_in_role(maker, role, f"{prefix}{role.name}-{n}") for n in range(role.pods)]


def pod_in_role(maker: CustomWorkload, role: Role, suffix: str) -> Pod:
    owner = Owner(
        maker.kind, maker.name, maker.api_version or maker.api.versions[0], controller=True
    )
    return _pod(f"{maker.name}-{suffix}", maker.namespace, role.template, owner)


def _pod(name: str, namespace: str, template: PodTemplate, owner: Owner) -> Pod:
    marks = template.metadata
    metadata = Metadata(name, "", namespace, "", marks.labels, marks.annotations, (owner,))
    return Pod(metadata=metadata, spec=template.spec)


def replica_of(maker: Workload, suffix: str, revision: str = _REVISION) -> Pod:
    name = f"{maker.name}-{suffix}"
    spec, labels = maker.template.spec, maker.template.metadata.labels
    owner: Object = maker
    if isinstance(maker, Deployment):
        owner, labels = _replica_set(maker), labels | {_HASH: revision}
    elif isinstance(maker, StatefulSet):
        labels = labels | {"statefulset.kubernetes.io/pod-name": name}
        claimed = [template.metadata.name for template in maker.spec.volume_claim_templates]
        volumes = (Volume(volume, ClaimReference(f"{volume}-{name}")) for volume in claimed)
        others = (volume for volume in spec.volumes if volume.name not in claimed)
        spec = replace(spec, volumes=(*volumes, *others))
    template = PodTemplate(replace(maker.template.metadata, labels=labels), spec)
    controller = Owner(owner.kind, owner.name, owner.api.versions[0], controller=True)
    return _pod(name, maker.namespace, template, controller)


def _daemons(daemon_set: DaemonSet, state: State) -> Iterator[Pod]:
    """Make one pod for each node that the DaemonSet selects and tolerates, tied to that node."""
    spec = daemon_set.template.spec
    spec = replace(spec, tolerations=spec.tolerations + DAEMON_TOLERATIONS)
    incoming = Incoming(Pod(spec=spec), state)
    wanted = ~taint_toleration.untolerated(incoming).blocked
    if (mismatched := node_affinity.mismatched(incoming)) is not None:
        wanted &= ~mismatched
    for name in (state.nodes[number].name for number in wanted.nonzero()[0]):
        term = NodeSelectorTerm(match_fields=(Expression("metadata.name", "In", (name,)),))
        tied = replace(spec.affinity.node_affinity, required=NodeSelector((term,)))
        affinity = replace(spec.affinity, node_affinity=tied)
        yield replace(replica_of(daemon_set, name), spec=replace(spec, affinity=affinity))


def replacement_of(pod: Pod) -> Pod:
    """The pod that a controller creates in place of this one. It keeps the name, for people."""
    metadata = replace(pod.metadata, uid="", creation_timestamp=None)
    return Pod(metadata=metadata, spec=replace(pod.spec, node_name=""))


def why_left_hanging(pod: Pod, cluster: Cluster) -> str | None:
    """Say why nothing replaces a pod on a dead node, whose kubelet never confirms that it stopped."""
    controller, job = pod.controller, job_of(pod, cluster)
    until = "until someone deletes the pod by force, or the node"
    patience = [t.toleration_seconds for t in pod.spec.tolerations if t.tolerates(UNREACHABLE)]
    if patience and all(seconds is None for seconds in patience):
        return f"it tolerates an unreachable node for ever, so it is not replaced {until}"
    if controller and controller.kind == "StatefulSet":
        return f"a StatefulSet does not replace a pod on a dead node {until}"
    if job and (job.spec.pod_replacement_policy == "Failed" or job.spec.pod_failure_policy):
        return f"{job.reference} waits for the pod to fail (podReplacementPolicy) {until}"
    return None


def why_unpredictable(pod: Pod, cluster: Cluster) -> str | None:
    owner = cluster.owner_of(pod)
    if owner and owner.template.spec.node_name:
        return f"{owner.reference} names its node, so the new pod bypasses the scheduler"
    return None


def data_on_node(pod: Pod) -> list[str]:
    """List a pod's hostPath volumes, but for the system's own folders, which every node has."""
    paths = (volume.host_path.path for volume in pod.spec.volumes if volume.host_path)
    return [path for path in paths if not _SYSTEM_FOLDER.match(path)]


def data_on_disk(pod: Pod) -> list[str]:
    return [v.name for v in pod.spec.volumes if v.empty_dir is not None and not v.empty_dir.medium]
