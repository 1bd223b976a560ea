"""A set of objects."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar, cast, get_args

from nodeward.kube import objects, storage
from nodeward.kube.meta import Labels, Object
from nodeward.kube.objects import Namespace, Node
from nodeward.kube.pods import Pod
from nodeward.kube.workloads import HorizontalPodAutoscaler, Workload

T = TypeVar("T", bound=Object)

_KINDS: list[type[Object]] = [
    Node,
    Pod,
    Namespace,
    objects.Service,
    objects.PodDisruptionBudget,
    objects.PriorityClass,
    objects.RuntimeClass,
    objects.LimitRange,
    objects.ResourceQuota,
    *get_args(Workload),
    HorizontalPodAutoscaler,
    storage.PersistentVolumeClaim,
    storage.PersistentVolume,
    storage.StorageClass,
    storage.CSINode,
    storage.CSIDriver,
    storage.CSIStorageCapacity,
    storage.VolumeAttachment,
]
KINDS = {kind.__name__: kind for kind in _KINDS}
"""Every kind that nodeward reads."""


class Cluster:
    """Of two objects with one kind and name, the later counts."""

    def __init__(self, items: Iterable[Object] = (), warnings: Iterable[str] = ()) -> None:
        self.warnings = list(warnings)
        self._by_kind: dict[type[Object], dict[str, Object]] = {kind: {} for kind in KINDS.values()}
        for item in items:
            self._by_kind[type(item)][item.key] = item

    @classmethod
    def of(cls, by_kind: Mapping[type[Object], Mapping[str, Object]]) -> "Cluster":
        """From objects that are sorted by kind and key already."""
        cluster = cls()
        cluster._by_kind |= {kind: dict(items) for kind, items in by_kind.items()}
        return cluster

    def __iter__(self) -> Iterator[Object]:
        return (item for items in self._by_kind.values() for item in items.values())

    def all(self, kind: type[T]) -> Mapping[str, T]:
        """By `namespace/name`, or by name for a kind that has no namespace."""
        return cast(Mapping[str, T], self._by_kind[kind])

    def within(self, kind: type[T], namespace: str) -> list[T]:
        return sorted(
            (o for o in self.all(kind).values() if o.namespace == namespace), key=lambda o: o.name
        )

    def plus(self, items: Iterable[Object]) -> "Cluster":
        joined = Cluster(items, self.warnings)
        for kind, known in self._by_kind.items():
            added = joined._by_kind[kind]
            joined._by_kind[kind] = known | added if added else known
        return joined

    def without(self, *kinds: type[Object]) -> "Cluster":
        rest = self.plus(())
        rest._by_kind |= {kind: {} for kind in kinds}
        return rest

    def owner_of(self, item: Object) -> Workload | None:
        """Its controller, if that is a built-in workload and is here."""
        owner = item.controller
        if (
            owner is None
            or (kind := KINDS.get(owner.kind)) is None
            or not is_built_in(kind, owner.api_version)
        ):
            return None
        found = self._by_kind[kind].get(f"{item.namespace}/{owner.name}")
        return found if isinstance(found, Workload) else None

    def namespace_labels(self, name: str) -> Labels:
        found = self.all(Namespace).get(name)
        return {**(found.labels if found else {}), "kubernetes.io/metadata.name": name}


def is_built_in(kind: type[Object], api_version: str) -> bool:
    """Longhorn has a `Node`, Knative a `Service` and Volcano a `Job`."""
    if api_version in (kind.api, ""):
        return True
    return api_version.rpartition("/")[0] in (kind.api.rpartition("/")[0], "extensions")
