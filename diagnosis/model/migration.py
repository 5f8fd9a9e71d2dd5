"""In-tree disks, which the scheduler treats as volumes of the CSI drivers that replaced them."""

from typing import NamedTuple

from msgspec.structs import replace

from diagnosis.model.selectors import ZONE, Labels, NodeSelector, NodeSelectorTerm, Requirement
from diagnosis.model.storage import CSINode, Disk, DiskSources, PersistentVolume
from diagnosis.model.volumes import ZONE_LABELS

_BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"


class Plugin(NamedTuple):
    name: str
    field: str
    driver: str
    # The node label by which the driver, and so the scheduler, knows a node's zone.
    zone_label: str = ""

    def is_migrated_on(self, node: CSINode) -> bool:
        return self.name in node.metadata.annotations.migrated_plugins.split(",")


_GCE = Plugin(
    "kubernetes.io/gce-pd", "gce_persistent_disk", "pd.csi.storage.gke.io", "topology.gke.io/zone"
)
PORTWORX = Plugin("kubernetes.io/portworx-volume", "portworx_volume", "pxd.portworx.com")
PLUGINS = (
    Plugin(
        "kubernetes.io/aws-ebs",
        "aws_elastic_block_store",
        "ebs.csi.aws.com",
        "topology.ebs.csi.aws.com/zone",
    ),
    Plugin(
        "kubernetes.io/cinder",
        "cinder",
        "cinder.csi.openstack.org",
        "topology.cinder.csi.openstack.org/zone",
    ),
    Plugin("kubernetes.io/azure-disk", "azure_disk", "disk.csi.azure.com"),
    _GCE,
    PORTWORX,
)


def in_tree_disk(sources: DiskSources) -> tuple[Plugin, Disk] | None:
    for plugin in PLUGINS:
        if disk := getattr(sources, plugin.field):
            return plugin, disk
    return None


def handle_of(plugin: Plugin, disk: Disk, volume_labels: Labels) -> str:
    """Return the disk's identity under its driver. An inline volume has no labels."""
    if plugin.field == "aws_elastic_block_store":
        return disk.id.rpartition("/")[2]
    if plugin is not _GCE:
        return disk.id
    zones = volume_labels.get(_BETA_ZONE) or volume_labels.get(ZONE) or "UNSPECIFIED"
    region = zones.partition("__")[0].rpartition("-")[0]
    place = f"regions/{region}" if "__" in zones else f"zones/{zones}"
    return f"projects/UNSPECIFIED/{place}/disks/{disk.id}"


def migrated_affinity(volume: PersistentVolume, driver_label: str) -> NodeSelector | None:
    """Return the volume's node affinity with its zone, stated or labelled, under a driver's key."""
    required = volume.spec.node_affinity.required
    terms = required.node_selector_terms if required else (NodeSelectorTerm(),)
    keys = {each.key for term in terms for each in term.match_expressions}
    zone_key = next(
        (key for known in (keys, volume.labels) for key in (ZONE, _BETA_ZONE) if key in known), None
    )
    if zone_key is None:
        return required
    renamed = {zone_key: driver_label}
    if zone_key == _BETA_ZONE:
        renamed = ZONE_LABELS | renamed
    added: tuple[Requirement, ...] = ()
    if not any(e.values for term in terms for e in term.match_expressions if e.key == zone_key):
        del renamed[zone_key]
        if zones := tuple(filter(None, volume.labels.get(zone_key, "").split("__"))):
            added = (Requirement(driver_label, "In", zones),)
        elif required is None:
            return None

    def translated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        kept = (replace(e, key=renamed.get(e.key, e.key)) for e in term.match_expressions)
        return replace(term, match_expressions=(*kept, *added))

    return NodeSelector(tuple(map(translated, terms)))
