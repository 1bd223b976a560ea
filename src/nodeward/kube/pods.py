"""Pods, and all that their specs and statuses hold."""

from collections.abc import Callable
from typing import Literal

from msgspec import Raw, field
from msgspec.structs import replace

from nodeward.kube.meta import (
    ApiResource,
    LabelSelector,
    Metadata,
    NodeSelector,
    NodeSelectorTerm,
    Object,
    Part,
    StatusCondition,
)
from nodeward.kube.quantity import NO_RESOURCES, Resources
from nodeward.kube.storage import ClaimTemplate

MIRROR = "kubernetes.io/config.mirror"
JOB_INDEX = "batch.kubernetes.io/job-completion-index"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NO_LIST = Raw(b"[]")


class Requirements(Part, frozen=True):
    requests: Resources = NO_RESOURCES
    limits: Resources = NO_RESOURCES


class Port(Part, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(name="hostIP", default="")
    protocol: str = "TCP"


class RestartRule(Part, frozen=True):
    action: str = ""


class Container(Part, frozen=True):
    name: str = ""
    image: str = ""
    resources: Requirements = Requirements()
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    # Large, and seldom needed: `runtime_settings` decodes them.
    env: Raw = NO_LIST
    command: Raw = NO_LIST
    args: Raw = NO_LIST
    env_from: Raw = NO_LIST
    restart_policy_rules: tuple[RestartRule, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Whether this init container keeps running beside the others."""
        return self.restart_policy == "Always"


class Taint(Part, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        value = f"={self.value}" if self.value else ""
        return f"{self.key}{value}:{self.effect}"


class Toleration(Part, frozen=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        equal = self.operator in ("", "Equal") and self.value == taint.value
        return equal or self.operator == "Exists"


class PreferredNodes(Part, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Part, frozen=True):
    required: NodeSelector | None = field(name=_REQUIRED, default=None)
    preferred: tuple[PreferredNodes, ...] = field(name=_PREFERRED, default=())


class PodTerm(Part, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPods(Part, frozen=True):
    weight: int = 0
    pod_affinity_term: PodTerm = PodTerm()


class PodAffinity(Part, frozen=True):
    required: tuple[PodTerm, ...] = field(name=_REQUIRED, default=())
    preferred: tuple[PreferredPods, ...] = field(name=_PREFERRED, default=())


class Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Part, frozen=True):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class ClaimReference(Part, frozen=True):
    claim_name: str = ""


class EmptyDir(Part, frozen=True):
    medium: str = ""


class Ephemeral(Part, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class Disk(Part, frozen=True):
    """A disk named in the pod itself. Each kind has its own word for the name."""

    pd_name: str = ""
    volume_id: str = field(name="volumeID", default="")
    iqn: str = ""
    pool: str = ""
    image: str = ""
    read_only: bool = False


class HostPath(Part, frozen=True):
    path: str = ""


class Volume(Part, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimReference | None = None
    ephemeral: Ephemeral | None = None
    empty_dir: EmptyDir | None = None
    host_path: HostPath | None = None
    gce_persistent_disk: Disk | None = None
    aws_elastic_block_store: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None


class Named(Part, frozen=True):
    name: str = ""


class PodClaim(Part, frozen=True):
    """An entry of a pod's resource claims: a claim's name, or the template for one."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Part, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: Resources = NO_RESOURCES
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    restart_policy: str = ""
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    runtime_class_name: str = ""
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    active_deadline_seconds: int | None = None
    host_users: bool | None = None

    @property
    def all_containers(self) -> tuple[Container, ...]:
        return self.init_containers + self.containers

    @property
    def lasting_containers(self) -> tuple[Container, ...]:
        """Those that run for as long as the pod does: the apps, and then the sidecars."""
        return *self.containers, *(c for c in self.init_containers if c.is_sidecar)

    def map_containers(self, change: Callable[[Container], Container]) -> "PodSpec":
        inits, apps = tuple(map(change, self.init_containers)), tuple(map(change, self.containers))
        return replace(self, init_containers=inits, containers=apps)


class Termination(Part, frozen=True):
    exit_code: int = 0
    reason: str = ""
    finished_at: str | None = None
    started_at: str | None = None


class ContainerState(Part, frozen=True):
    terminated: Termination | None = None
    waiting: Part | None = None
    """Only its presence is read."""


class ContainerStatus(Part, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Resources = NO_RESOURCES
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()


class PodStatus(Part, frozen=True):
    phase: str = ""
    conditions: tuple[StatusCondition, ...] = ()
    start_time: str | None = None
    nominated_node_name: str = ""
    qos_class: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    reason: str = ""
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: PodClaim | None = None
    message: str = ""
    """The kubelet's, as for an eviction. It quotes no program."""


class Pod(Object, frozen=True):
    api = ApiResource("pods")
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def priority(self) -> int:
        return self.spec.priority or 0

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def waiting(self) -> bool:
        """Whether it is for the scheduler to place."""
        return not (self.spec.node_name or self.finished or self.terminating)

    @property
    def ready(self) -> bool:
        """Whether it is Ready. With no conditions, as in a hand-written file, its phase decides."""
        if not self.status.conditions:
            return self.status.phase in ("Running", "")
        return any(c.type == "Ready" and c.status == "True" for c in self.status.conditions)

    @property
    def claim_entries(self) -> tuple[PodClaim, ...]:
        """Its resource claims that need devices. The one for extended resources has no name."""
        entries, status = self.spec.resource_claims, self.status
        if needless := [
            s.name for s in status.resource_claim_statuses if not s.resource_claim_name
        ]:
            entries = tuple(entry for entry in entries if entry.name not in needless)
        extended = status.extended_resource_claim_status
        return (*entries, extended) if extended else entries

    def claim_name(self, entry: PodClaim) -> str:
        """Name the ResourceClaim of an entry. It is empty until one is made from the template."""
        for status in self.status.resource_claim_statuses:
            if status.name == entry.name:
                return status.resource_claim_name
        return entry.resource_claim_name

    @property
    def belongs_to_node(self) -> bool:
        """Whether it is a DaemonSet or mirror pod, which no drain moves."""
        owner = self.controller
        return MIRROR in self.metadata.annotations or (
            owner is not None and owner.kind in ("DaemonSet", "Node")
        )


class PodTemplate(Part, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()
