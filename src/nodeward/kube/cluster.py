"""A cluster as a set of objects."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from datetime import datetime
from typing import Any, TypeVar, cast

from nodeward.kube.meta import Labels, Object
from nodeward.kube.objects import Namespace
from nodeward.kube.site_kinds import SiteKinds
from nodeward.kube.workloads.builtin import Workload, built_in_kind

T = TypeVar("T", bound=Object)
V = TypeVar("V")


class Cluster:
    """Objects by kind and key. Of two with one kind and key, the later counts."""

    def __init__(self, items: Iterable[Object] = (), warnings: Iterable[str] = ()) -> None:
        self.warnings = list(warnings)
        self.unread: Set[type[Object]] = frozenset()
        """The kinds that the API server would not list."""
        self.site_kinds: SiteKinds = {}
        self.now: datetime | None = None
        """When it is asked about."""
        self._by_kind: dict[type[Object], dict[str, Object]] = defaultdict(dict)
        self._derived: dict[object, Any] = {}
        for item in items:
            self._by_kind[type(item)][item.key] = item

    @classmethod
    def of(cls, by_kind: Mapping[type[Object], Mapping[str, Object]]) -> "Cluster":
        """Build one from objects that are sorted by kind and key already."""
        cluster = cls()
        cluster._by_kind |= {kind: dict(items) for kind, items in by_kind.items()}
        return cluster

    def __iter__(self) -> Iterator[Object]:
        return (item for items in list(self._by_kind.values()) for item in items.values())

    def all(self, kind: type[T]) -> Mapping[str, T]:
        """Return the objects of a kind, by `namespace/name`, or by name if it has no namespace."""
        return cast(Mapping[str, T], self._by_kind[kind])

    def find(self, kind: type[T], namespace: str, name: str) -> T | None:
        return self.all(kind).get(f"{namespace}/{name}" if kind.namespaced else name)

    def derived(self, compute: Callable[["Cluster"], V]) -> V:
        """Compute something of the objects once, such as an index."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        found: V = self._derived[compute]
        return found

    def within(self, kind: type[T], namespace: str) -> list[T]:
        return sorted(
            (o for o in self.all(kind).values() if o.namespace == namespace), key=lambda o: o.name
        )

    def plus(self, items: Iterable[Object]) -> "Cluster":
        joined = copy.copy(self)
        joined.warnings, joined._by_kind = list(self.warnings), copy.copy(self._by_kind)
        joined._derived = {}
        for kind, added in Cluster(items)._by_kind.items():
            joined._by_kind[kind] = self._by_kind[kind] | added
        return joined

    def without(self, *kinds: type[Object]) -> "Cluster":
        rest = self.plus(())
        rest._by_kind |= {kind: {} for kind in kinds}
        return rest

    def owner_of(self, item: Object) -> Workload | None:
        """Find an object's controller, if that is a built-in workload and is here."""
        owner = item.controller
        if owner is None or (kind := built_in_kind(owner)) is None:
            return None
        return cast(Workload | None, self._by_kind[kind].get(f"{item.namespace}/{owner.name}"))

    def owner_names(self, pods: Iterable[Object]) -> list[str]:
        """Name the pods' controllers and those above them, each as `Kind/namespace/name`."""
        return sorted({name for pod in pods for name in self._owner_names(pod)})

    def _owner_names(self, pod: Object) -> list[str]:
        names: list[str] = []
        item: Object | None = pod
        while item and (owner := item.controller):
            if (name := f"{owner.kind}/{pod.namespace}/{owner.name}") in names:
                break
            names.append(name)
            item = self.owner_of(item)
        return names

    def namespace_labels(self, name: str) -> Labels:
        found = self.all(Namespace).get(name)
        return {**(found.labels if found else {}), "kubernetes.io/metadata.name": name}
