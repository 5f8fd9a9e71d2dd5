"""How to give a claim another class. The field cannot be edited, so it takes a new claim."""

from diagnosis.causes.cause import NextStep, describe_claim, in_cluster, in_namespace
from diagnosis.causes.shell import shell_line
from diagnosis.causes.situation import Situation
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import ClaimTemplate, PersistentVolumeClaim, StorageClass
from diagnosis.wording import joined, lookalike
from diagnosis.workloads.managers import Manager, manager_of

_EMPTY = "The claim was never bound, so it holds no data. Go on only if it is still Pending."
_SHARED = "ReadWriteMany"


def change_class(situation: Situation, claim: PersistentVolumeClaim) -> NextStep:
    """For a claim whose class does not exist, or that has none where there is no default."""
    if old := left_behind(situation.snapshot, claim.ref):
        return NextStep(
            f"Recreate claim {claim.name} on its old volume",
            in_cluster("get", "pv", old),
            f"PersistentVolume {old} belonged to a claim of this name, and a new volume would be"
            " empty. Delete the Pending claim. Create it with that volume's class and volumeName:"
            f" {old}, and then remove only the uid from the volume's claimRef.",
        )
    wanted = claim.class_name
    gentler = "Or mark a class as the default, and delete nothing."
    if wanted:
        gentler = f"Or create a StorageClass named {wanted}, and delete nothing."
    if not (other := _best_class(situation, claim)):
        return NextStep(
            f"Create StorageClass {wanted}" if wanted else "Create a default StorageClass",
            in_cluster("get", "storageclasses,csidrivers"),
            "No class here creates volumes. Install a storage driver if there is none, or create a"
            " PersistentVolume for the claim by hand.",
        )
    if claim.metadata.annotations.bind_completed is not None:
        return describe_claim(claim.name, "It was bound once. Find its volume before you go on.")
    shared = f"Check that {other} offers {_SHARED}." if _SHARED in claim.spec.access_modes else ""
    if situation.options.forecast:
        title = f"Use StorageClass {other} for claim {claim.name}"
        return NextStep(title, in_cluster("get", "storageclasses"), shared)
    return NextStep(
        f"Recreate claim {claim.name} with StorageClass {other}",
        in_namespace("get", "pvc", claim.name),
        joined(
            _EMPTY,
            shared,
            _how(situation, claim, other),
            gentler,
        ),
    )


def left_behind(snapshot: Snapshot, claim: Ref) -> str:
    """Name the volume that an earlier claim of this name had."""
    volumes = snapshot.volumes_on(claim)
    return min(
        (v.name for v in volumes if v.status.phase == "Released" and not v.deleting), default=""
    )


def _best_class(situation: Situation, claim: PersistentVolumeClaim) -> str:
    """Prefer the one that its template has been corrected to, then a like name, then a default."""
    usable = [each for each in situation.snapshot.all(StorageClass) if each.provisions]
    names = [each.name for each in sorted(usable, key=lambda c: (not c.is_default, c.name))]
    made_from = _template_of(situation, claim)
    if made_from and (corrected := made_from[0].spec.storage_class_name) in names:
        return corrected or ""
    return lookalike(claim.class_name, names) or next(iter(names), "")


def _template_of(
    situation: Situation, claim: PersistentVolumeClaim
) -> tuple[ClaimTemplate, str] | None:
    """Return the StatefulSet's template for it, and the name of its pod."""
    for template in situation.workload.spec.volume_claim_templates:
        for pod in situation.pods:
            if claim.name == template.name_for(pod.name):
                return template, pod.name
    return None


def _how(situation: Situation, claim: PersistentVolumeClaim, other: str) -> str:
    """The deletions are not given as commands to copy: by then, the claim may have been bound."""

    def delete(*words: str) -> str:
        return shell_line(in_namespace("delete", *words), situation)

    manager, setting = situation.manager, f"storageClassName: {other}"
    if (owner := claim.controller) and owner.kind == "Pod":
        return (
            f"Set {setting} in the pod's ephemeral volume, in {_source(manager)}. A new pod gets a"
            " new claim."
        )
    if not (made_from := _template_of(situation, claim)):
        manager = manager_of(situation.snapshot, claim)
        return (
            f"Set {setting} for the claim in {_source(manager)}. Run {delete('pvc', claim.name)}"
            f" and then {_deploy(manager)}."
        )
    template, pod = made_from
    both = delete(f"pvc/{claim.name}", f"pod/{pod}")
    if template.spec.storage_class_name == other:
        return f"Its StatefulSet has the right class already, so run {both} and wait."
    return (
        f"(1) Set {setting} in volumeClaimTemplates, in {_source(manager)}. (2) A StatefulSet"
        f" refuses that edit, so run {delete(str(situation.ref), '--cascade=orphan')} (its pods"
        f" and claims stay). (3) Run {both} and then {_deploy(manager)}."
    )


def _source(manager: Manager | None) -> str:
    if manager is None:
        return "your manifest"
    if manager.tool == "helm":
        return f"the values of {manager.label}"
    return f"Git, for {manager.label}" if manager.deploys_from_git else manager.label


def _deploy(manager: Manager | None) -> str:
    if manager is None:
        return "apply the manifest"
    if manager.tool == "helm":
        return "run helm upgrade"
    return "sync it" if manager.deploys_from_git else "let its operator create it again"
