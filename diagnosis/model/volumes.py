"""How claims, volumes and pods relate. Filters, causes and simulations share these rules."""

from collections.abc import Iterable
from enum import Enum, auto

from diagnosis.model.pod import ClaimUse, Pod
from diagnosis.model.selectors import Labels, LabelSelector, Requirement
from diagnosis.model.snapshot import BASELINE, Snapshot, Version
from diagnosis.model.storage import PersistentVolume, PersistentVolumeClaim, StorageClass

_ATTRIBUTES_MATCH_SINCE = (1, 31, 0)
ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}


def users_of(claim: PersistentVolumeClaim, snapshot: Snapshot) -> list[Pod]:
    """List the placed pods that mount a claim by name."""
    use = ClaimUse(claim.name, ephemeral=False)
    placed = snapshot.occupants(claim.namespace, LabelSelector())
    return sorted((p for p in placed if p.spec.volumes and use in p.claims()), key=lambda p: p.name)


def node_requirements(volume: PersistentVolume) -> list[Requirement]:
    """List what a node needs in order to reach a volume, by its first term and its labels."""
    required = volume.spec.node_affinity.required
    terms = required.node_selector_terms[:1] if required else ()
    zones = [
        Requirement(current, "In", tuple(volume.labels[label].split("__")))
        for label, current in ZONE_LABELS.items()
        if label in volume.labels
    ]
    return [each for term in terms for each in term.match_expressions] + zones


def class_of(claim: PersistentVolumeClaim, snapshot: Snapshot) -> StorageClass | None:
    return snapshot.find(StorageClass, "", claim.class_name) if claim.class_name else None


class Mismatch(Enum):
    """Why a volume of a claim's class cannot be given to it, on any node."""

    TAKEN = auto()
    TOO_SMALL = auto()
    VOLUME_MODE = auto()
    ATTRIBUTES_CLASS = auto()
    DELETING = auto()
    NOT_AVAILABLE = auto()
    LABELS = auto()
    ACCESS_MODES = auto()


def mismatch(
    volume: PersistentVolume, claim: PersistentVolumeClaim, version: Version = BASELINE
) -> Mismatch | None:
    reserved = volume.is_reserved_for(claim)
    if volume.spec.claim_ref and not reserved:
        return Mismatch.TAKEN
    if volume.size < claim.size:
        return Mismatch.TOO_SMALL
    if volume.spec.volume_mode != claim.spec.volume_mode:
        return Mismatch.VOLUME_MODE
    attributes = {volume.spec.volume_attributes_class_name, claim.spec.volume_attributes_class_name}
    if len(attributes) > 1 and version >= _ATTRIBUTES_MATCH_SINCE:
        return Mismatch.ATTRIBUTES_CLASS
    if volume.deleting:
        return Mismatch.DELETING
    if reserved:
        return None
    if volume.status.phase != "Available":
        return Mismatch.NOT_AVAILABLE
    if claim.spec.selector and not claim.spec.selector.matches(volume.labels):
        return Mismatch.LABELS
    if not set(claim.spec.access_modes) <= set(volume.spec.access_modes):
        return Mismatch.ACCESS_MODES
    return None


def candidates_for(claim: PersistentVolumeClaim, snapshot: Snapshot) -> list[PersistentVolume]:
    """List the existing volumes that a claim could take, smallest first."""
    snapshot.require(PersistentVolume)
    version = snapshot.version
    suitable = [
        volume
        for volume in snapshot.all(PersistentVolume)
        if volume.class_name == claim.class_name and not mismatch(volume, claim, version)
    ]
    # With a volume reserved for it, no other is tried.
    reserved = [volume for volume in suitable if volume.spec.claim_ref]
    return sorted(reserved or suitable, key=lambda volume: (volume.size, volume.name))


def match_volumes(
    claims: Iterable[tuple[PersistentVolumeClaim, list[PersistentVolume]]], labels: Labels
) -> dict[str, PersistentVolume]:
    """Give each claim, smallest first, the first of its candidates that this node can reach.

    The scheduler looks for a volume for each mention of a claim, so one named twice needs two.
    """
    matched: dict[str, PersistentVolume] = {}
    taken = set()
    for claim, candidates in sorted(claims, key=lambda pair: pair[0].size):
        for volume in candidates:
            if volume.name not in taken and volume.reaches(labels):
                matched.setdefault(claim.name, volume)
                taken.add(volume.name)
                break
        else:
            matched.pop(claim.name, None)
    return matched


def volume_requirements(pod: Pod, snapshot: Snapshot) -> list[Requirement]:
    """List the labels that a pod's volumes ask of a node, and those that its classes ask."""
    needs: list[Requirement] = []
    for use in pod.claims():
        claim = snapshot.get(PersistentVolumeClaim, pod.namespace, use.name)
        if claim and (volume := snapshot.get(PersistentVolume, "", claim.spec.volume_name)):
            needs += node_requirements(volume)
        elif claim and (kind := snapshot.get(StorageClass, "", claim.class_name)):
            allowed: dict[str, tuple[str, ...]] = {}
            for rule in (r for t in kind.allowed_topologies for r in t.match_label_expressions):
                allowed[rule.key] = (*allowed.get(rule.key, ()), *rule.values)
            needs += [Requirement(key, "In", values) for key, values in allowed.items()]
    return needs
