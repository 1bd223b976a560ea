"""Workloads, each with what its pods are like, the pods that it has, and their OOM kills."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nodeward.kube.cluster import Cluster, find_kind
from nodeward.kube.meta import IGNORE, Object
from nodeward.kube.pods import Container, Pod
from nodeward.kube.quantity import MEMORY
from nodeward.kube.workloads import HorizontalPodAutoscaler, Workload
from nodeward.scheduler import replicas
from nodeward.scheduler.admission import AdmissionChain
from nodeward.scheduler.admission.defaults import with_default_requests

_SIGKILL = 137
Place = tuple[str, int | None]


class Subject(Struct, frozen=True, eq=False):
    __hash__ = object.__hash__

    reference: str
    sample: Pod
    """A pod as it would be created now, with its defaults."""
    maker: Workload | None
    pods: list[Pod]
    """Those in the cluster, finished ones too."""
    replicas: int
    autoscaler: HorizontalPodAutoscaler | None
    place: Place | None

    @property
    def kind(self) -> str:
        return self.reference.partition("/")[0]

    @property
    def name(self) -> str:
        return self.reference.rpartition("/")[2]

    @property
    def is_custom(self) -> bool:
        """Whether its pods' controller is of a kind that nodeward does not read."""
        owner = self.sample.controller
        return owner is not None and find_kind(owner.api_version, owner.kind) is None

    @property
    def running(self) -> list[Pod]:
        return [p for p in self.pods if p.spec.node_name and not p.finished and not p.terminating]

    @property
    def containers(self) -> tuple[Container, ...]:
        return self.sample.spec.lasting_containers

    @property
    def ignored_rules(self) -> list[str]:
        holders = [self.sample, *([self.maker, self.maker.template] if self.maker else [])]
        return [rule for holder in holders for rule in ignored_by(holder.metadata.annotations)]


def ignored_by(annotations: Mapping[str, str]) -> list[str]:
    return annotations.get(IGNORE, "").replace(",", " ").split()


def _top_owner(item: Object, cluster: Cluster) -> str:
    """Return the reference of the Deployment or CronJob, and not that of its ReplicaSet or Job."""
    for _ in range(3):
        owner = item.controller
        if owner is None or owner.kind == "Node":
            break
        if not isinstance(item, Pod) and not find_kind(owner.api_version, owner.kind):
            break
        if (found := cluster.owner_of(item)) is None:
            suffix = f"-{item.labels.get('pod-template-hash')}"
            if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
                return f"Deployment/{item.namespace}/{owner.name.removesuffix(suffix)}"
            return f"{owner.kind}/{item.namespace}/{owner.name}"
        item = found
    return item.reference


def subjects_of(
    cluster: Cluster, manifests: Sequence[Object] | None, places: Mapping[str, Place]
) -> list[Subject]:
    """List the manifests' workloads, or with none, the cluster's. `cluster` holds the manifests."""
    pods: dict[str, list[Pod]] = defaultdict(list)
    tops: dict[object, str] = {}
    for pod in cluster.all(Pod).values():
        owners = pod.metadata.owner_references
        owned = owners and owners[0].kind != "Node" and owners[0].controller
        family = (pod.metadata.namespace, owners) if owned else pod.key
        if family not in tops:
            tops[family] = _top_owner(pod, cluster)
        pods[tops[family]].append(pod)
    given: dict[str, Object]
    if manifests is None:
        workloads = (item for item in cluster.without(Pod) if isinstance(item, Workload))
        given = {w.reference: w for w in workloads if _top_owner(w, cluster) == w.reference}
    else:
        given = {item.reference: item for item in manifests if isinstance(item, Pod | Workload)}
    scalers = {scaler.target: scaler for scaler in cluster.all(HorizontalPodAutoscaler).values()}
    admission, subjects = AdmissionChain(cluster), []
    for reference in sorted({*given, *(pods if manifests is None else ())}):
        item, own, scaler = given.get(reference), pods.get(reference, []), scalers.get(reference)
        alive = [pod for pod in own if not pod.finished]
        maker = item if isinstance(item, Workload) else None
        if maker and maker.template.spec.containers:
            sample = admission.defaulted(replicas.replica_of(maker, "0"))
        elif isinstance(item, Pod):
            sample = admission.defaulted(item)
        elif own:  # it is too late for a LimitRange
            newest = max(alive or own, key=lambda pod: pod.metadata.creation_timestamp or "")
            sample = replace(newest, spec=with_default_requests(newest.spec))
        else:
            continue
        count = len(alive) or int(item is not None)
        if maker and maker.kind != "DaemonSet":
            count = maker.replicas
        if scaler and manifests is not None:  # a manifest with an autoscaler leaves replicas out
            count = max(count, scaler.spec.min_replicas)
        place = places.get(reference)
        subjects.append(Subject(reference, sample, maker, own, count, scaler, place))
    return subjects


class Kill(NamedTuple):
    pod: Pod
    container: str
    certain: bool
    """Exit code 137 alone also fits a failed probe, or a stop that took too long."""
    limit: int | None


def kills_of(subject: Subject) -> Iterator[Kill]:
    for pod in subject.pods:
        for status in pod.status.container_statuses + pod.status.init_container_statuses:
            if status.state.terminated is None and status.last_state.terminated is None:
                continue
            ends = [end for end in (status.state.terminated, status.last_state.terminated) if end]
            certain = any(end.reason == "OOMKilled" for end in ends)
            explained = pod.terminating or pod.status.reason  # such as Evicted
            if certain or (any(end.exit_code == _SIGKILL for end in ends) and not explained):
                own = (c for c in pod.spec.all_containers if c.name == status.name)
                limit = next((c.resources.limits.units().get(MEMORY) for c in own), None)
                yield Kill(pod, status.name, certain, limit)
