"""VolumeZone: a node must match the zone and region labels of the pod's volumes."""

from collections.abc import Iterator

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import PersistentVolume, PersistentVolumeClaim
from diagnosis.model.volumes import ZONE_LABELS, class_of
from diagnosis.scheduling.blockers import (
    Blocker,
    ClaimMissing,
    ClaimUnbound,
    NodeCheck,
    VolumeElsewhere,
    everywhere,
)


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    pins: list[tuple[VolumeElsewhere, list[str]]] = []
    for use in pod.claims():
        if use.ephemeral:
            continue
        claim = snapshot.find(PersistentVolumeClaim, pod.namespace, use.name)
        if claim is None:
            return everywhere(ClaimMissing(use.name, "absent"))
        name = claim.spec.volume_name
        if not name and (kind := class_of(claim, snapshot)) and kind.waits_for_pod:
            continue
        volume = snapshot.find(PersistentVolume, "", name) if name else None
        if volume is None:
            return everywhere(ClaimUnbound(use.name))
        for label in ZONE_LABELS:
            zones = volume.labels.get(label, "").split("__")
            if all(zones):
                pins.append((VolumeElsewhere(use.name, name, label), zones))
    if not pins:
        return None

    def check(node: NodeState) -> Iterator[Blocker]:
        # A node with no zone label at all is assumed to be in a single-zone cluster.
        if any(label in node.labels for label in ZONE_LABELS):
            for pin, zones in pins:
                if node.labels.get(pin.label, node.labels.get(ZONE_LABELS[pin.label])) not in zones:
                    yield pin

    return check
