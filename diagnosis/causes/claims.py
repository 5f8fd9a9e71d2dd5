"""Why a claim is missing or unbound: the chain from claim to volume to class."""

from diagnosis.causes.explanation import Explanation, NextStep, Scene
from diagnosis.causes.situation import Situation
from diagnosis.model.quantity import spell
from diagnosis.model.snapshot import Snapshot, Unknowable
from diagnosis.model.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from diagnosis.model.volumes import class_of, mismatch
from diagnosis.scheduling.blockers import ClaimMissing, ClaimUnbound
from diagnosis.wording import listing, lookalike, quoted


def describe_claim(situation: Situation, name: str, advice: str = "") -> NextStep:
    return NextStep(f"Look at claim {name}", situation.kubectl("describe", "pvc", name), advice)


def explain_missing(scene: Scene) -> Explanation:
    situation = scene.situation
    hits = list(scene.hits(ClaimMissing))
    told = [_missing(situation, hit) for hit in hits]
    advice = "Create the claim, or correct claimName in the pod's volumes."
    step = NextStep("See which claims exist", situation.kubectl("get", "pvc"), advice)
    if hits[0].why in ("deleting", "foreign"):
        step = describe_claim(situation, hits[0].claim)
    hope = "It will clear once that claim is made." if hits[0].why == "not-generated" else ""
    return Explanation(scene.code, hits[0].claim, told[0], told[1:3], step, hope)


def _missing(situation: Situation, hit: ClaimMissing) -> str:
    claim = f"PersistentVolumeClaim {hit.claim}"
    match hit.why:
        case "deleting":
            return f"Its {claim} is being deleted, and no new pod may use it."
        case "not-generated":
            return f"The {claim} for its ephemeral volume has not been created yet."
        case "foreign":
            return (
                f"Its ephemeral volume needs the name of {claim}, which belongs to something else."
            )
    claims = situation.snapshot.all(PersistentVolumeClaim)
    hint = ""
    if near := lookalike(hit.claim, (c.name for c in claims if c.namespace == situation.namespace)):
        hint = f" The nearest is {near}."
    elif found := sorted(
        c.namespace for c in claims if c.name == hit.claim and situation.may_name(c.namespace)
    ):
        hint = f" There is one in {listing(found)}, but a pod can use only its own namespace's."
    return f"Its {claim} does not exist in namespace {situation.namespace}.{hint}"


def explain_unbound(scene: Scene) -> Explanation:
    names = [hit.claim for hit in scene.hits(ClaimUnbound)]
    claims = [
        scene.snapshot.get(PersistentVolumeClaim, scene.pod.namespace, name) for name in names
    ]
    told = [why_unbound(scene.situation, claim) for claim in claims if claim]
    advice = (
        "A claim's class cannot be edited, and a Released volume binds again only once its claimRef"
        " is cleared."
    )
    step = describe_claim(scene.situation, names[0], advice)
    coming = all(claim and _is_being_provisioned(scene.situation, claim) for claim in claims)
    hope = "It will clear once the volume is made." if coming else ""
    return Explanation(scene.code, names[0], told[0], told[1:3], step, hope)


def _is_being_provisioned(situation: Situation, claim: PersistentVolumeClaim) -> bool:
    kind = situation.snapshot.get(StorageClass, "", claim.class_name)
    asked = kind is not None and kind.provisions and not claim.spec.volume_name
    return asked and not situation.events(claim, "ProvisioningFailed")


def why_unbound(situation: Situation, claim: PersistentVolumeClaim) -> str:
    try:
        why = _why_unbound(situation.snapshot, claim)
    except Unknowable as gap:
        why = f"is not bound; {gap}."
    failures = situation.events(claim, "ProvisioningFailed", "VolumeMismatch")
    words = f" Its last error: {quoted(failures[0].message)}." if failures else ""
    return f"Its claim {claim.name} {why}{words}"


def _why_unbound(snapshot: Snapshot, claim: PersistentVolumeClaim) -> str:
    if name := claim.spec.volume_name:
        volume = snapshot.find(PersistentVolume, "", name)
        if volume is None:
            return f"names PersistentVolume {name}, which does not exist."
        why = mismatch(volume, claim)
        if not why and volume.class_name != claim.class_name:
            why = f"is of class {volume.class_name or '(none)'}, not {claim.class_name or '(none)'}"
        return f"names PersistentVolume {name}, which {why or 'is not bound to it yet'}."
    classes = sorted(snapshot.all(StorageClass), key=lambda each: (not each.is_default, each.name))
    known = listing(f"{each.name}{' (default)' * each.is_default}" for each in classes)
    if not claim.class_name:
        snapshot.require(StorageClass)
        unset = claim.spec.storage_class_name is None and not any(c.is_default for c in classes)
        no_default = ", the cluster has no default StorageClass," if unset else ","
        return (
            f"is unbound: it names no storage class{no_default} and"
            f" {no_volume_for(claim, snapshot)}"
        )
    kind = class_of(claim, snapshot)
    volumes = [
        each for each in snapshot.all(PersistentVolume) if each.class_name == claim.class_name
    ]
    if kind is None and volumes:
        # A class name that only pairs claims with volumes made by hand needs no object.
        return (
            f"is unbound: nothing provisions class {claim.class_name}, and"
            f" {no_volume_for(claim, snapshot)}"
        )
    if kind is None:
        others = f"The cluster has {known}." if classes else "The cluster has none."
        return f"asks for StorageClass {claim.class_name}, which does not exist. {others}"
    if not kind.provisions:
        return (
            f"is unbound: class {kind.name} makes no volumes, and {no_volume_for(claim, snapshot)}"
        )
    return (
        f"is waiting for {kind.provisioner}, the provisioner of class {kind.name}, to make its"
        " volume."
    )


def no_volume_for(claim: PersistentVolumeClaim, snapshot: Snapshot) -> str:
    """Finish a sentence with why none of the existing volumes will do."""
    snapshot.require(PersistentVolume)
    wanted = f"{spell('storage', claim.size)} {listing(claim.spec.access_modes)}".strip()
    of_class = [
        each for each in snapshot.all(PersistentVolume) if each.class_name == claim.class_name
    ]
    of_class.sort(key=lambda each: (each.status.phase == "Bound", each.name))
    faults = [f"{each.name} {mismatch(each, claim) or _reach(each)}" for each in of_class[:3]]
    return f"no PersistentVolume can give it {wanted}" + (
        f": {'; '.join(faults)}." if faults else "."
    )


def _reach(volume: PersistentVolume) -> str:
    required = volume.spec.node_affinity.required
    return f"is only on nodes with {required}" if required else "is not bound to it yet"
