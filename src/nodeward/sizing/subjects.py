"""Workloads, each with what its pods are like and the pods that it has."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nodeward.kube.cluster import KINDS, Cluster
from nodeward.kube.meta import IGNORE, Object
from nodeward.kube.pods import Container, Pod
from nodeward.kube.workloads import HorizontalPodAutoscaler, Workload
from nodeward.scheduler import replicas
from nodeward.scheduler.admission import Door
from nodeward.scheduler.admission.defaults import with_default_requests

Place = tuple[str, int | None]

_NO_WORD = r"(?![a-z]*[aeiouy][a-z]*\b)"
"""Hashes and random suffixes have no vowels, which tells `api-x7k2p` from `api-proxy`."""
_RANDOM = _NO_WORD + "[a-z0-9]{5}"
_LONGEST_NAME, _LONGEST_STEM = 63, 58
"""A generated name is cut to make room for its random suffix."""
_SUFFIXES = {
    "Deployment": _NO_WORD + "[a-z0-9]{5,10}-[a-z0-9]{5}",
    "StatefulSet": r"\d+",
    "CronJob": r"\d+-(?:\d+-)?[a-z0-9]{5}",
    "Job": r"(?:\d+-)?" + _RANDOM,
}
"""What each kind adds to its own name in the names of its pods. The others add five letters."""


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
    def running(self) -> list[Pod]:
        return [p for p in self.pods if p.spec.node_name and not p.finished and not p.terminating]

    @property
    def containers(self) -> list[Container]:
        """Those that run for as long as the pod does."""
        spec = self.sample.spec
        return [*spec.containers, *(c for c in spec.init_containers if c.is_sidecar)]

    @property
    def ignored_rules(self) -> list[str]:
        holders = [self.sample, *([self.maker, self.maker.template] if self.maker else [])]
        return [rule for holder in holders for rule in ignored_by(holder.metadata.annotations)]


def ignored_by(annotations: Mapping[str, str]) -> list[str]:
    return annotations.get(IGNORE, "").replace(",", " ").split()


def _top_owner(item: Object, cluster: Cluster) -> str:
    """The reference of the Deployment or CronJob, and not that of its ReplicaSet or Job."""
    for _ in range(3):
        owner = item.controller
        if (
            owner is None
            or owner.kind == "Node"
            or (not isinstance(item, Pod) and owner.kind not in KINDS)
        ):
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
    """Those of the manifests, or without any, all of the cluster's. It holds the manifests too."""
    pods: dict[str, list[Pod]] = defaultdict(list)
    tops: dict[object, str] = {}
    for pod in cluster.all(Pod).values():
        owners = pod.metadata.owner_references
        family = (
            (pod.metadata.namespace, owners)
            if owners and owners[0].kind != "Node" and owners[0].controller
            else pod.key
        )
        if family not in tops:
            tops[family] = _top_owner(pod, cluster)
        pods[tops[family]].append(pod)
    items = (
        (item for item in cluster if not isinstance(item, Pod)) if manifests is None else manifests
    )
    given = {
        item.reference: item
        for item in items
        if isinstance(item, Pod | Workload)
        and (manifests is not None or _top_owner(item, cluster) == item.reference)
    }
    scalers = {scaler.target: scaler for scaler in cluster.all(HorizontalPodAutoscaler).values()}
    door, subjects = Door(cluster), []
    for reference in sorted({*given, *(pods if manifests is None else ())}):
        item, own, scaler = given.get(reference), pods.get(reference, []), scalers.get(reference)
        alive = [pod for pod in own if not pod.finished]
        maker = item if isinstance(item, Workload) else None
        if maker and maker.template.spec.containers:
            sample = door.defaulted(replicas.replica_of(maker, "0"))
        elif isinstance(item, Pod):
            sample = door.defaulted(item)
        elif own:  # it is too late for a LimitRange
            newest = max(alive or own, key=lambda pod: pod.metadata.creation_timestamp or "")
            sample = replace(newest, spec=with_default_requests(newest.spec))
        else:
            continue
        count = (
            maker.replicas
            if maker and maker.kind != "DaemonSet"
            else len(alive) or int(item is not None)
        )
        if scaler and manifests is not None:  # a manifest with an autoscaler leaves replicas out
            count = max(count, scaler.spec.min_replicas)
        subjects.append(
            Subject(reference, sample, maker, own, count, scaler, places.get(reference))
        )
    return subjects


class Owners:
    """Finds the subject of a pod that may be long gone."""

    def __init__(self, subjects: Iterable[Subject]) -> None:
        self.by_name: dict[tuple[str, str], list[Subject]] = defaultdict(list)
        self._by_pod: dict[str, Subject] = {}
        self._long: list[Subject] = []
        for subject in subjects:
            if len(subject.name) + len("-0123456789-") > _LONGEST_STEM and subject.kind != "Pod":
                self._long.append(subject)
            self.by_name[subject.sample.namespace, subject.name].append(subject)
            self._by_pod |= dict.fromkeys((pod.key for pod in subject.pods), subject)

    def of_pod(
        self, namespace: str, pod: str, recorded: tuple[str, str] | None = None
    ) -> Subject | None:
        """`recorded` is its owner's kind and name, where something has kept that."""
        if known := self._by_pod.get(f"{namespace}/{pod}"):
            return known
        if recorded:
            return next(
                (
                    s
                    for s in self.by_name.get((namespace, recorded[1]), ())
                    if s.kind == recorded[0]
                ),
                None,
            )
        return next(self._by_pattern(namespace, pod), None)

    def _by_pattern(self, namespace: str, pod: str) -> Iterator[Subject]:
        words = pod.split("-")
        for cut in range(len(words), 0, -1):
            for subject in self.by_name.get((namespace, "-".join(words[:cut])), ()):
                pattern = "" if subject.kind == "Pod" else _SUFFIXES.get(subject.kind, _RANDOM)
                if re.fullmatch(pattern, "-".join(words[cut:])):
                    yield subject
        if len(pod) == _LONGEST_NAME:
            cut_short = [
                s
                for s in self._long
                if s.sample.namespace == namespace and pod.startswith(f"{s.name}-"[:_LONGEST_STEM])
            ]
            yield from cut_short if len(cut_short) == 1 else ()
