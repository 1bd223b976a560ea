"""The pods that applying some manifests would create."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeward.errors import NodewardError
from nodeward.kube.cluster import Cluster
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
from nodeward.kube.pods import ClaimReference, Pod, Toleration, Volume
from nodeward.kube.storage import PersistentVolumeClaim
from nodeward.kube.workloads import DaemonSet, Deployment, ReplicaSet, StatefulSet, Workload
from nodeward.scheduler import cycle
from nodeward.scheduler.claims import to_be_created
from nodeward.scheduler.plugins import node_affinity, taint_toleration
from nodeward.scheduler.state import State

MAX_REPLICAS = 150_000
"""Kubernetes' own limit for the pods of a cluster."""

_HASH, _REVISION = "pod-template-hash", "new"
_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists", effect=effect)
    for effect, names in [
        ("NoExecute", ["not-ready", "unreachable"]),
        ("NoSchedule", ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]),
    ]
    for name in names
)


class Applied(NamedTuple):
    cluster: Cluster
    """With everything from the manifests but their pods."""
    makers: list[Pod | Workload]


def apply(cluster: Cluster, manifests: Sequence[Object]) -> Applied:
    makers = [item for item in manifests if isinstance(item, Pod | Workload)]
    if (total := sum(1 if isinstance(m, Pod) else m.replicas for m in makers)) > MAX_REPLICAS:
        raise NodewardError(f"the manifests make {total:,} pods; the limit is {MAX_REPLICAS:,}")
    others = [
        item for item in manifests if not isinstance(item, Pod | Node | PersistentVolumeClaim)
    ]
    cluster = cluster.plus(
        [*others, *(_replica_set(m) for m in makers if isinstance(m, Deployment))]
    )
    claims = [item for item in manifests if isinstance(item, PersistentVolumeClaim)]
    claims += [
        PersistentVolumeClaim(
            metadata=Metadata(name, namespace=maker.namespace), spec=template.spec
        )
        for maker in makers
        if isinstance(maker, StatefulSet)
        for template in maker.spec.volume_claim_templates
        for name in (f"{template.metadata.name}-{maker.name}-{n}" for n in range(maker.replicas))
    ]
    new = [
        to_be_created(c, cluster) for c in claims if c.key not in cluster.all(PersistentVolumeClaim)
    ]
    return Applied(cluster.plus(new), makers)


def _replica_set(deployment: Deployment) -> ReplicaSet:
    selector = deployment.spec.selector or LabelSelector()
    spec = replace(
        deployment.spec,
        selector=replace(selector, match_labels=selector.match_labels | {_HASH: _REVISION}),
    )
    return ReplicaSet(
        metadata=Metadata(f"{deployment.name}-new", namespace=deployment.namespace), spec=spec
    )


def pods_of(maker: Pod | Workload, state: State) -> Iterator[Pod]:
    if isinstance(maker, Pod):
        yield replace(maker, metadata=replace(maker.metadata, uid=""))
    elif isinstance(maker, DaemonSet):
        yield from _daemons(maker, state)
    else:
        yield from (replica_of(maker, str(number)) for number in range(maker.replicas))


def replica_of(maker: Workload, suffix: str, revision: str = _REVISION) -> Pod:
    name, spec, labels = (
        f"{maker.name}-{suffix}",
        maker.template.spec,
        maker.template.metadata.labels,
    )
    owner: Object = maker
    if isinstance(maker, Deployment):
        owner, labels = _replica_set(maker), labels | {_HASH: revision}
    elif isinstance(maker, StatefulSet):
        labels = labels | {"statefulset.kubernetes.io/pod-name": name}
        claimed = [template.metadata.name for template in maker.spec.volume_claim_templates]
        volumes = (Volume(volume, ClaimReference(f"{volume}-{name}")) for volume in claimed)
        spec = replace(
            spec, volumes=(*volumes, *(v for v in spec.volumes if v.name not in claimed))
        )
    owners = (Owner(owner.kind, owner.name, owner.api, controller=True),)
    return Pod(
        metadata=Metadata(name, namespace=maker.namespace, labels=labels, owner_references=owners),
        spec=spec,
    )


def _daemons(daemon_set: DaemonSet, state: State) -> Iterator[Pod]:
    """One for each node that it selects and tolerates, tied to that node."""
    spec = daemon_set.template.spec
    spec = replace(spec, tolerations=spec.tolerations + _DAEMON_TOLERATIONS)
    incoming = cycle.prepare(Pod(spec=spec), state)
    wanted = ~taint_toleration.untolerated(incoming).blocked
    if (mismatched := node_affinity.mismatched(incoming)) is not None:
        wanted &= ~mismatched
    for name in (state.nodes[number].name for number in wanted.nonzero()[0]):
        term = NodeSelectorTerm(match_fields=(Expression("metadata.name", "In", (name,)),))
        tied = replace(spec.affinity.node_affinity, required=NodeSelector((term,)))
        yield replace(
            replica_of(daemon_set, name),
            spec=replace(spec, affinity=replace(spec.affinity, node_affinity=tied)),
        )
