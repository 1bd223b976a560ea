"""Claims, volumes and what provides them."""

from msgspec import field

from nodeward.kube.meta import ApiResource, LabelSelector, Metadata, NodeSelector, Object, Part
from nodeward.kube.quantity import NO_RESOURCES, Resources

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
LEGACY_CLASS = "volume.beta.kubernetes.io/storage-class"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
ANNOTATIONS = BIND_COMPLETED, SELECTED_NODE, LEGACY_CLASS, DEFAULT_CLASS
_V1 = "storage.k8s.io/v1"


class PhaseStatus(Part, frozen=True):
    phase: str = ""


class ClaimSize(Part, frozen=True):
    requests: Resources = NO_RESOURCES


class ClaimSpec(Part, frozen=True):
    access_modes: tuple[str, ...] = ()
    storage_class_name: str | None = None
    volume_name: str = ""
    volume_mode: str = "Filesystem"
    resources: ClaimSize = ClaimSize()
    selector: LabelSelector | None = None


class ClaimTemplate(Part, frozen=True):
    metadata: Metadata = Metadata()
    spec: ClaimSpec = ClaimSpec()


class PersistentVolumeClaim(Object, frozen=True):
    api = ApiResource("persistentvolumeclaims")
    spec: ClaimSpec = ClaimSpec()
    status: PhaseStatus = PhaseStatus()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(LEGACY_CLASS) or self.spec.storage_class_name or ""

    @property
    def size(self) -> int:
        return self.spec.resources.requests.get("storage", 0)

    @property
    def bound(self) -> bool:
        completed = BIND_COMPLETED in self.metadata.annotations or self.status.phase == "Bound"
        return completed and bool(self.spec.volume_name)


class ClaimName(Part, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class VolumeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class Csi(Part, frozen=True):
    driver: str = ""


class VolumeSpec(Part, frozen=True):
    capacity: Resources = NO_RESOURCES
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    claim_ref: ClaimName | None = None
    node_affinity: VolumeAffinity = VolumeAffinity()
    csi: Csi | None = None
    aws_elastic_block_store: Part | None = None
    gce_persistent_disk: Part | None = None
    azure_disk: Part | None = None


class PersistentVolume(Object, frozen=True):
    api = ApiResource("persistentvolumes")
    namespaced = False
    spec: VolumeSpec = VolumeSpec()
    status: PhaseStatus = PhaseStatus()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(LEGACY_CLASS) or self.spec.storage_class_name

    @property
    def size(self) -> int:
        return self.spec.capacity.get("storage", 0)


class TopologyLabel(Part, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class TopologyTerm(Part, frozen=True):
    match_label_expressions: tuple[TopologyLabel, ...] = ()


class StorageClass(Object, frozen=True):
    api = ApiResource("storageclasses", (_V1,))
    namespaced = False
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def waits_for_pod(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"


class VolumeCount(Part, frozen=True):
    count: int | None = None


class NodeDriver(Part, frozen=True):
    name: str = ""
    allocatable: VolumeCount = VolumeCount()


class NodeDrivers(Part, frozen=True):
    drivers: tuple[NodeDriver, ...] = ()


class CSINode(Object, frozen=True):
    api = ApiResource("csinodes", (_V1,))
    namespaced = False
    spec: NodeDrivers = NodeDrivers()


class DriverSpec(Part, frozen=True):
    storage_capacity: bool = False


class CSIDriver(Object, frozen=True):
    api = ApiResource("csidrivers", (_V1,))
    namespaced = False
    spec: DriverSpec = DriverSpec()


class CSIStorageCapacity(Object, frozen=True):
    api = ApiResource("csistoragecapacities", (_V1, "storage.k8s.io/v1beta1"))
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: str | int | None = None
    maximum_volume_size: str | int | None = None


class AttachmentSource(Part, frozen=True):
    volume: str = field(name="persistentVolumeName", default="")


class AttachmentSpec(Part, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object, frozen=True):
    api = ApiResource("volumeattachments", (_V1,))
    namespaced = False
    spec: AttachmentSpec = AttachmentSpec()
