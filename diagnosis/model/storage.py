"""Claims, volumes, classes, and what CSI drivers publish."""

from collections.abc import Hashable

from msgspec import field

from diagnosis.model.cleaning import cleaned_link
from diagnosis.model.meta import Meta, Object, Ref, Slim, clean
from diagnosis.model.quantity import Quantity
from diagnosis.model.selectors import HOSTNAME, Labels, LabelSelector, NodeSelector

NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Disk(Slim, frozen=True):
    """The identifying fields of every in-tree disk type. Each type fills its own."""

    volume_id: str = field(default="", name="volumeID")
    pd_name: str = ""
    disk_uri: str = field(default="", name="diskURI")
    volume_path: str = ""
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = ""
    image: str = ""
    read_only: bool = False

    @property
    def id(self) -> str:
        return (
            self.volume_id
            or self.pd_name
            or self.disk_uri
            or self.volume_path
            or self.iqn
            or self.image
        )


class DiskSources(Slim, frozen=True):
    """The in-tree disks that a pod's volume and a PersistentVolume can both name."""

    aws_elastic_block_store: Disk | None = None
    gce_persistent_disk: Disk | None = None
    azure_disk: Disk | None = None
    cinder: Disk | None = None
    portworx_volume: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None


class StorageRequest(Slim, frozen=True):
    requests: dict[str, Quantity] = {}


class ClaimSpec(Slim, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: StorageRequest = StorageRequest()
    storage_class_name: str | None = None
    volume_name: str = ""
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    selector: LabelSelector | None = None


class ClaimTemplate(Slim, frozen=True):
    metadata: Meta = Meta()
    spec: ClaimSpec = ClaimSpec()

    def name_for(self, pod: str) -> str:
        return f"{self.metadata.name}-{pod}"


class Phase(Slim, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: Phase = Phase()

    @property
    def class_name(self) -> str:
        return _class_name(self.metadata, self.spec.storage_class_name)

    @property
    def bound(self) -> bool:
        """The scheduler uses these two marks, whatever the phase says."""
        return bool(self.spec.volume_name) and self.metadata.annotations.bind_completed is not None

    @property
    def size(self) -> int:
        return _storage(self.spec.resources.requests)


class CsiSource(Slim, frozen=True):
    driver: str = ""
    volume_handle: str = ""

    def __post_init__(self) -> None:
        clean(self, "volume_handle", how=cleaned_link)


class ObjectReference(Slim, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    field_path: str = ""


class VolumeAffinity(Slim, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(DiskSources, frozen=True):
    capacity: dict[str, Quantity] = {}
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    claim_ref: ObjectReference | None = None
    node_affinity: VolumeAffinity = VolumeAffinity()
    csi: CsiSource | None = None
    # Only whether it is one of these, which attach to a node as the other disks do.
    fc: Slim | None = None
    vsphere_volume: Slim | None = None

    @property
    def is_attached_disk(self) -> bool:
        """Whether it is of an in-tree type that must attach to a node before it is mounted."""
        cloud = self.aws_elastic_block_store, self.gce_persistent_disk, self.azure_disk, self.cinder
        return any((*cloud, self.iscsi, self.rbd, self.fc, self.vsphere_volume))


class PersistentVolume(Object, frozen=True):
    spec: VolumeSpec = VolumeSpec()
    status: Phase = Phase()

    @property
    def class_name(self) -> str:
        return _class_name(self.metadata, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return _storage(self.spec.capacity)

    def reaches(self, labels: Labels) -> bool:
        required = self.spec.node_affinity.required
        return required is None or required.matches(labels)

    def shelves(self) -> set[Hashable]:
        """Say where a snapshot files it: under its claim, or else under labels of its nodes.

        A node that reaches it has one of those labels. None stands for any node.
        """
        if ref := self.spec.claim_ref:
            return {Ref("PersistentVolumeClaim", ref.namespace, ref.name)}
        required = self.spec.node_affinity.required
        labels: list[tuple[str, str] | None] = [] if required else [None]
        for term in required.node_selector_terms if required else ():
            listed = [each for each in term.match_expressions if each.operator == "In"]
            if narrowest := min(listed, key=lambda each: each.key != HOSTNAME, default=None):
                labels += [(narrowest.key, value) for value in narrowest.values]
            else:
                labels.append(None)
        return {(self.class_name, label) for label in labels}

    def is_reserved_for(self, claim: PersistentVolumeClaim) -> bool:
        ref = self.spec.claim_ref
        if ref is None or (ref.namespace, ref.name) != (claim.namespace, claim.name):
            return False
        return ref.uid in ("", claim.metadata.uid)


class TopologyRequirement(Slim, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Slim, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()
    # None where a snapshot did not record it.
    allow_volume_expansion: bool | None = False

    @property
    def waits_for_pod(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", NO_PROVISIONER)

    @property
    def is_default(self) -> bool:
        return self.metadata.annotations.default_class == "true"

    def allows(self, labels: Labels) -> bool:
        return not self.allowed_topologies or any(
            term.match_label_expressions
            and all(labels.get(each.key) in each.values for each in term.match_label_expressions)
            for term in self.allowed_topologies
        )


class AttachCount(Slim, frozen=True):
    count: int | None = None


class NodeDriver(Slim, frozen=True):
    name: str
    allocatable: AttachCount = AttachCount()


class CSINodeSpec(Slim, frozen=True):
    drivers: tuple[NodeDriver, ...] | None = None


class CSINode(Object, frozen=True):
    spec: CSINodeSpec = CSINodeSpec()


class CSIDriverSpec(Slim, frozen=True):
    storage_capacity: bool = False
    attach_required: bool = True
    # The API server drops it where the scheduler would ignore it.
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(Object, frozen=True):
    spec: CSIDriverSpec = CSIDriverSpec()


class CSIStorageCapacity(Object, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(Slim, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Slim, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object, frozen=True):
    spec: AttachmentSpec = AttachmentSpec()


def _class_name(metadata: Meta, declared: str | None) -> str:
    annotated = metadata.annotations.storage_class
    return (declared or "") if annotated is None else annotated


def _storage(quantities: dict[str, Quantity]) -> int:
    return quantities["storage"].milli if "storage" in quantities else 0
