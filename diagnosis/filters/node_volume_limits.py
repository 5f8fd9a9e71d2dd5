"""NodeVolumeLimits: a CSI driver attaches only so many volumes to a node."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from diagnosis.blockers import AttachLimit, Blocker, ClaimMissing, NodeCheck, everywhere
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import (
    CSINode,
    DiskSources,
    PersistentVolume,
    PersistentVolumeClaim,
    VolumeAttachment,
)
from diagnosis.model.volumes import class_of

_ATTACHMENTS_COUNT_SINCE = (1, 32, 0)
# In-tree plugin to the field that names its disk, and the CSI driver that it migrates to.
_MIGRATED = {
    "kubernetes.io/aws-ebs": ("aws_elastic_block_store", "ebs.csi.aws.com"),
    "kubernetes.io/gce-pd": ("gce_persistent_disk", "pd.csi.storage.gke.io"),
    "kubernetes.io/azure-disk": ("azure_disk", "disk.csi.azure.com"),
    "kubernetes.io/cinder": ("cinder", "cinder.csi.openstack.org"),
    "kubernetes.io/portworx-volume": ("portworx_volume", "pxd.portworx.com"),
}


class _Attachable(NamedTuple):
    driver: str
    handle: str
    # An in-tree volume counts only on nodes that have migrated this plugin.
    plugin: str = ""


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    for use in pod.claims():
        if snapshot.find(PersistentVolumeClaim, pod.namespace, use.name) is None:
            return everywhere(
                ClaimMissing(use.name, "not-generated" if use.ephemeral else "absent")
            )
    ours = list(_volumes(pod, snapshot))
    if not ours:
        return None
    attachments = _attachments(snapshot)

    def check(node: NodeState) -> Iterator[Blocker]:
        csi_node = snapshot.find(CSINode, "", node.name)
        drivers = {volume.driver for volume in ours}
        limits = {
            driver.name: driver.allocatable.count
            for driver in (csi_node and csi_node.spec.drivers) or ()
            if driver.name in drivers and driver.allocatable.count is not None
        }
        if not csi_node or not limits:
            return
        plugins = {"", *csi_node.metadata.annotations.migrated_plugins.split(",")}
        theirs = [v for other in node.pods if other.spec.volumes for v in _volumes(other, snapshot)]
        in_use = {volume[:2] for volume in theirs if volume.plugin in plugins}
        added = {volume[:2] for volume in ours if volume.plugin in plugins} - in_use
        if snapshot.version >= _ATTACHMENTS_COUNT_SINCE:
            snapshot.require(VolumeAttachment)
            in_use |= attachments[node.name]
        attached = Counter(driver for driver, _ in in_use)
        for driver, wanted in sorted(Counter(driver for driver, _ in added).items()):
            if driver in limits and attached[driver] + wanted > limits[driver]:
                yield AttachLimit(driver, limits[driver], attached[driver], wanted)

    return check


def _volumes(pod: Pod, snapshot: Snapshot) -> Iterator[_Attachable]:
    for inline in pod.spec.volumes:
        yield from _in_tree(inline)
    for use in pod.claims():
        claim = snapshot.find(PersistentVolumeClaim, pod.namespace, use.name)
        if claim is None:
            continue
        name = claim.spec.volume_name
        if name and (volume := snapshot.find(PersistentVolume, "", name)):
            if csi := volume.spec.csi:
                yield _Attachable(csi.driver, csi.volume_handle)
            yield from _in_tree(volume.spec)
        elif kind := class_of(claim, snapshot):
            # Its volume is yet to be made, so the claim stands in for it.
            handle = f"claim {claim.namespace}/{claim.name}"
            if kind.provisioner in _MIGRATED:
                yield _Attachable(_MIGRATED[kind.provisioner][1], handle, kind.provisioner)
            else:
                yield _Attachable(kind.provisioner, handle)


def _in_tree(sources: DiskSources) -> Iterator[_Attachable]:
    for plugin, (field, driver) in _MIGRATED.items():
        if disk := getattr(sources, field):
            yield _Attachable(driver, disk.id.rpartition("/")[2], plugin)


def _attachments(snapshot: Snapshot) -> defaultdict[str, set[tuple[str, str]]]:
    by_node = defaultdict(set)
    for attachment in snapshot.all(VolumeAttachment):
        spec = attachment.spec
        volume = snapshot.get(PersistentVolume, "", spec.source.persistent_volume_name)
        if volume and volume.spec.csi:
            by_node[spec.node_name].add((spec.attacher, volume.spec.csi.volume_handle))
    return by_node
