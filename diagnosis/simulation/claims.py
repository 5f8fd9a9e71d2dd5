"""What happens to a pod's claims in a simulation. Each step also says what it cannot be sure of."""

from msgspec.structs import replace

from diagnosis.model.doubts import Doubt
from diagnosis.model.meta import Annotations, Meta, Owner
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import (
    ObjectReference,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from diagnosis.model.volumes import candidates_for, match_volumes, users_of
from diagnosis.model.workload import Workload


class NeedsProvisioning(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "a new volume has to be provisioned, which cannot be simulated"


class ClaimHeldElsewhere(Doubt, frozen=True):
    claim: str
    node: str

    @property
    def message(self) -> str:
        return (
            f"a new pod may go to a different node from {self.node}, which holds the ReadWriteOnce"
            f" claim {self.claim}"
        )


def create_for(pod: Pod, workload: Workload, snapshot: Snapshot) -> tuple[Snapshot, Doubt | None]:
    """Make the claims of a new pod's ephemeral volumes, and of its StatefulSet's templates."""
    templates = {
        f"{each.metadata.name}-{pod.name}": each
        for each in workload.spec.volume_claim_templates
        if not snapshot.get(
            PersistentVolumeClaim, pod.namespace, f"{each.metadata.name}-{pod.name}"
        )
    } | {
        f"{pod.name}-{v.name}": v.ephemeral.volume_claim_template
        for v in pod.spec.volumes
        if v.ephemeral
    }
    doubt = None
    for name, template in templates.items():
        owners = (Owner("Pod", pod.name, controller=True),)
        metadata = replace(
            template.metadata, name=name, namespace=pod.namespace, owner_references=owners
        )
        claim = PersistentVolumeClaim(metadata, template.spec)
        defaults = [each for each in snapshot.all(StorageClass) if each.is_default]
        if claim.spec.storage_class_name is None and defaults:
            newest = max(defaults, key=lambda each: (each.created, each.name))
            claim = replace(claim, spec=replace(claim.spec, storage_class_name=newest.name))
        snapshot = snapshot.updated([claim])
        kind = snapshot.get(StorageClass, "", claim.class_name)
        if kind and kind.waits_for_pod:
            continue
        if "PersistentVolume" not in snapshot.unread and (
            volumes := candidates_for(claim, snapshot)
        ):
            snapshot = _bound(claim, volumes[0], snapshot)
        elif kind and kind.provisions:
            snapshot, doubt = (
                _bound(claim, PersistentVolume(Meta(name)), snapshot),
                NeedsProvisioning(),
            )
    return snapshot, doubt


def bind_for(pod: Pod, snapshot: Snapshot) -> tuple[Snapshot, Doubt | None]:
    """Bind the late-binding claims of a pod that has just been given its node."""
    found = (snapshot.get(PersistentVolumeClaim, pod.namespace, use.name) for use in pod.claims())
    claims = [claim for claim in found if claim]
    doubt: Doubt | None = None
    node = snapshot.nodes.get(pod.spec.node_name)
    late = [claim for claim in claims if not claim.bound]
    static = [] if "PersistentVolume" in snapshot.unread else late
    matched = match_volumes(
        ((c, candidates_for(c, snapshot)) for c in static), node.labels if node else {}
    )
    for claim in late:
        if claim.name in matched:
            snapshot = _bound(claim, matched[claim.name], snapshot)
        else:
            doubt = NeedsProvisioning()
    for claim in claims:
        holders = {user.spec.node_name for user in users_of(claim, snapshot)} - {pod.spec.node_name}
        if holders and claim.spec.access_modes == ("ReadWriteOnce",):
            doubt = ClaimHeldElsewhere(claim.name, min(holders))
    return snapshot, doubt


def _bound(claim: PersistentVolumeClaim, volume: PersistentVolume, snapshot: Snapshot) -> Snapshot:
    marked = replace(claim.metadata, annotations=Annotations(bind_completed="yes"))
    reference = ObjectReference(claim.kind, claim.namespace, claim.name)
    return snapshot.updated([
        replace(claim, metadata=marked, spec=replace(claim.spec, volume_name=volume.name)),
        replace(volume, spec=replace(volume.spec, claim_ref=reference)),
    ])  # fmt: skip
