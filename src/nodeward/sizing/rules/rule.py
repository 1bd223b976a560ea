"""What a rule is given, and what it yields."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from nodeward.kube.cluster import Cluster
from nodeward.kube.pods import Container
from nodeward.kube.quantity import MEMORY, approximately
from nodeward.logs import OomKill
from nodeward.scheduler.state import State
from nodeward.sizing.subjects import Subject
from nodeward.sizing.usage import FleetUsage, Usage


class Severity(StrEnum):
    """How bad a finding is, the worst first."""

    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Input(StrEnum):
    CLUSTER = "a cluster (--cluster or --kubeconfig)"
    ALL_WORKLOADS = "a whole cluster (no -f)"
    CLUSTER_OR_QUOTA = "a cluster, or a ResourceQuota among the manifests"

    USAGE = "usage (--prometheus or --usage)"
    THROTTLING = "cAdvisor's container_cpu_cfs_* series (--prometheus)"
    GPU_METRICS = "dcgm-exporter's series, with pod labels (--prometheus)"


class Problem(NamedTuple):
    severity: Severity
    object: str
    container: str | None
    message: str
    """What will happen, with the figures."""
    fix: str


class AuditInputs(Struct, frozen=True):
    """All that the audit knows."""

    subjects: Sequence[Subject]
    state: State
    usage: FleetUsage
    oom_kills: Sequence[OomKill]

    @property
    def cluster(self) -> Cluster:
        return self.state.cluster

    def containers(self) -> Iterator[tuple[Subject, Container]]:
        return ((s, container) for s in self.subjects if s.replicas for container in s.containers)

    def measured(self) -> Iterator[tuple[Subject, Container, Usage]]:
        for subject, container in self.containers():
            if usage := self.usage.containers.get((subject.reference, container.name)):
                yield subject, container, usage


def size(units: float) -> str:
    return approximately(MEMORY, units)
