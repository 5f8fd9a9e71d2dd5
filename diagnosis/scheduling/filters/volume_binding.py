"""VolumeBinding: bound volumes must be reachable, and late-binding claims must be able to bind."""

import math
from collections.abc import Iterator

from diagnosis.model.migration import in_tree_disk, migrated_affinity
from diagnosis.model.node import NodeState
from diagnosis.model.pod import ClaimUse, Pod
from diagnosis.model.selectors import HOSTNAME
from diagnosis.model.snapshot import Snapshot, Version
from diagnosis.model.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from diagnosis.model.volumes import Candidates, class_of, match_volumes
from diagnosis.scheduling.blockers import (
    Blocker,
    ClaimMissing,
    ClaimUnbound,
    NodeCheck,
    NoVolume,
    VolumeElsewhere,
)

# Minor release to its first patch that no longer compares a volume's hostname with a node's name.
_HOSTNAME_BUG_FIXED_IN = {27: math.inf, 28: math.inf, 29: 11, 30: 7, 31: 3}


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    unusable: list[Blocker] = []
    bound: list[tuple[str, PersistentVolume]] = []
    late: list[tuple[PersistentVolumeClaim, StorageClass]] = []
    for use in dict.fromkeys(pod.claims()):
        claim = snapshot.find(PersistentVolumeClaim, pod.namespace, use.name)
        if claim is None:
            unusable.append(ClaimMissing(use.name, "not-generated" if use.ephemeral else "absent"))
        elif fault := _fault(claim, use, pod):
            unusable.append(fault)
        elif claim.bound and (
            volume := snapshot.find(PersistentVolume, "", claim.spec.volume_name)
        ):
            bound.append((claim.name, volume))
        elif (
            not claim.spec.volume_name
            and (kind := class_of(claim, snapshot))
            and kind.waits_for_pod
        ):
            late.append((claim, kind))
        else:
            unusable.append(ClaimUnbound(claim.name))
    if not (unusable or bound or late):
        return None
    # A claim that already names its node skips the existing volumes.
    static = [
        Candidates(claim, snapshot)
        for use in pod.claims()
        for claim, _ in late
        if claim.name == use.name and claim.metadata.annotations.selected_node is None
    ]
    capacities = {claim.name: _capacities(claim, kind, snapshot) for claim, kind in late}
    reachability = [_prepare_bound(name, volume, snapshot) for name, volume in bound]

    def check(node: NodeState) -> Iterator[Blocker]:
        yield from unusable
        for reaches in reachability:
            yield from reaches(node)
        matched = match_volumes(static, node.labels)
        for claim, kind in late:
            if claim.name in matched:
                continue
            if claim.metadata.annotations.selected_node not in (None, node.name):
                yield NoVolume(claim.name, "selected-node")
            elif not kind.provisions:
                yield NoVolume(claim.name, "no-provisioner")
            elif not kind.allows(node.labels):
                yield NoVolume(claim.name, "topology")
            elif not _has_capacity(capacities[claim.name], node):
                yield NoVolume(claim.name, "capacity")

    return check


def _prepare_bound(claim: str, volume: PersistentVolume, snapshot: Snapshot) -> NodeCheck:
    plugin, _ = in_tree_disk(volume.spec) or (None, None)
    driver_label = plugin.zone_label if plugin else ""
    migrated = migrated_affinity(volume, driver_label) if driver_label else None
    named = _hostnames(volume) if _takes_hostnames_for_names(snapshot.version) else set()

    def check(node: NodeState) -> Iterator[Blocker]:
        csi_node = snapshot.find(CSINode, "", node.name) if migrated else None
        if plugin and migrated and csi_node and plugin.is_migrated_on(csi_node):
            reaches = migrated.matches(node.labels)
        else:
            reaches = volume.reaches(node.labels)
        if not reaches or (named and node.name not in named):
            yield VolumeElsewhere(claim, volume.name)

    return check


def _takes_hostnames_for_names(version: Version) -> bool:
    return version[0] == 1 and version[2] < _HOSTNAME_BUG_FIXED_IN.get(version[1], 0)


def _hostnames(volume: PersistentVolume) -> set[str]:
    required, names = volume.spec.node_affinity.required, set[str]()
    for term in required.node_selector_terms if required else ():
        listed = [
            set(each.values)
            for each in term.match_expressions
            if (each.key, each.operator) == (HOSTNAME, "In")
        ]
        names |= set.intersection(*listed) if listed else set()
    return names


def _fault(claim: PersistentVolumeClaim, use: ClaimUse, pod: Pod) -> Blocker | None:
    if claim.status.phase == "Lost":
        return ClaimUnbound(claim.name)
    if claim.deleting:
        return ClaimMissing(claim.name, "deleting")
    if use.ephemeral and not claim.is_controlled_by(pod):
        return ClaimMissing(claim.name, "foreign")
    return None


def _capacities(
    claim: PersistentVolumeClaim, kind: StorageClass, snapshot: Snapshot
) -> list[CSIStorageCapacity] | None:
    """List the published capacities that could hold the claim. None: the driver publishes none."""
    driver = snapshot.find(CSIDriver, "", kind.provisioner) if kind.provisions else None
    if driver is None or not driver.spec.storage_capacity:
        return None
    snapshot.require(CSIStorageCapacity)
    return [
        capacity
        for capacity in snapshot.all(CSIStorageCapacity)
        if capacity.storage_class_name == kind.name
        and (size := capacity.maximum_volume_size or capacity.capacity)
        and size.milli >= claim.size
    ]


def _has_capacity(capacities: list[CSIStorageCapacity] | None, node: NodeState) -> bool:
    return capacities is None or any(
        each.node_topology and each.node_topology.matches(node.labels) for each in capacities
    )
