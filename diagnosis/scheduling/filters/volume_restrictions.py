"""VolumeRestrictions: ReadWriteOncePod claims and inline disks have one user at a time."""

from collections.abc import Iterator

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod, Volume
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import Disk, PersistentVolumeClaim
from diagnosis.model.volumes import users_of
from diagnosis.scheduling.blockers import (
    Blocker,
    ClaimInUse,
    ClaimMissing,
    DiskInUse,
    NodeCheck,
    everywhere,
)


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    in_use: list[Blocker] = []
    for use in pod.claims():
        if use.ephemeral:
            continue
        claim = snapshot.find(PersistentVolumeClaim, pod.namespace, use.name)
        if claim is None:
            return everywhere(ClaimMissing(use.name, "absent"))
        if "ReadWriteOncePod" in claim.spec.access_modes:
            in_use += [ClaimInUse(use.name, user.ref) for user in users_of(claim, snapshot)[:1]]
    disks = [
        volume
        for volume in pod.spec.volumes
        if volume.aws_elastic_block_store
        or volume.gce_persistent_disk
        or volume.iscsi
        or volume.rbd
    ]
    if not disks and not in_use:
        return None

    def check(node: NodeState) -> Iterator[Blocker]:
        for volume in disks:
            conflicts = [
                (other.ref, disk.id)
                for other in node.pods
                for held in other.spec.volumes
                if (disk := _conflict(volume, held))
            ]
            if conflicts:
                holder, disk_id = min(conflicts)
                yield DiskInUse(disk_id, holder)
        yield from in_use

    return check


def _conflict(one: Volume, other: Volume) -> Disk | None:
    ours, theirs = one.aws_elastic_block_store, other.aws_elastic_block_store
    if ours and theirs:
        return ours if ours.id == theirs.id else None
    for ours, theirs in (
        (one.gce_persistent_disk, other.gce_persistent_disk),
        (one.iscsi, other.iscsi),
        (one.rbd, other.rbd),
    ):
        if not ours or not theirs or (ours.read_only and theirs.read_only):
            continue
        same_cluster = not one.rbd or set(ours.monitors) & set(theirs.monitors)
        if (ours.id, ours.pool) == (theirs.id, theirs.pool) and same_cluster:
            return ours
    return None
