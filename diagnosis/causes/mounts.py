"""Why a placed pod's volumes do not attach or mount, from the objects as well as the events."""

from collections.abc import Iterator

from diagnosis.causes.claims import why_unbound
from diagnosis.causes.explanation import Explanation
from diagnosis.causes.peers import describe_pod
from diagnosis.causes.quotes import most_telling
from diagnosis.causes.situation import Situation
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot, Unknowable
from diagnosis.model.storage import (
    CSIDriver,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from diagnosis.model.volumes import users_of
from diagnosis.wording import listing, quoted

MOUNT_EVENTS = ("FailedMount", "FailedAttachVolume", "FailedMapVolume")


def explain_mounts(situation: Situation, pod: Pod) -> Explanation | None:
    events = most_telling(situation.events(pod, *MOUNT_EVENTS))
    faults = [
        (use.name, fault) for use in pod.claims() for fault in _faults(situation, pod, use.name)
    ]
    if not events and not faults:
        return None
    told = [fault for _, fault in faults[:2]] + [
        f"The cluster says {quoted(e.message)}." for e in events[:1]
    ]
    lead = f"Its volumes cannot be mounted on {pod.spec.node_name}. {told[0]}"
    advice = "The kubelet tries again by itself once the volume is free to mount."
    if waits_for_own_old_pod(situation, pod):
        lead += " That is its own old pod, which the rollout stops only once this one is ready."
        advice = "With such a volume, the workload must replace its pods in place or use Recreate."
    step = describe_pod(situation, pod.name, advice)
    return Explanation("volume-mount", faults[0][0] if faults else "", lead, told[1:], step)


def waits_for_own_old_pod(situation: Situation, pod: Pod) -> bool:
    """Whether a rollout is deadlocked over a volume that attaches to one node at a time."""
    if not situation.rolling or situation.history.is_old(pod):
        return False
    claims = (
        situation.snapshot.get(PersistentVolumeClaim, pod.namespace, use.name)
        for use in pod.claims()
    )
    return any(
        user.live and user in situation.pods and situation.history.is_old(user)
        for claim in claims
        if claim and _attaches_once(claim, situation.snapshot)
        for user in _holders(claim, situation.snapshot, pod.spec.node_name)[:1]
    )


def _attaches_once(claim: PersistentVolumeClaim, snapshot: Snapshot) -> bool:
    volume = snapshot.get(PersistentVolume, "", claim.spec.volume_name)
    if volume is None or {"ReadWriteMany", "ReadOnlyMany"} & set(volume.spec.access_modes):
        return False
    driver = snapshot.get(CSIDriver, "", volume.spec.csi.driver) if volume.spec.csi else None
    return driver is None or driver.spec.attach_required


def _holders(claim: PersistentVolumeClaim, snapshot: Snapshot, besides: str) -> list[Pod]:
    return [u for u in users_of(claim, snapshot) if u.spec.node_name != besides and not u.pending]


def _faults(situation: Situation, pod: Pod, name: str) -> Iterator[str]:
    snapshot, node = situation.snapshot, pod.spec.node_name
    try:
        claim = snapshot.find(PersistentVolumeClaim, pod.namespace, name)
    except Unknowable:
        return
    if claim is None:
        yield f"Its claim {name} does not exist."
    elif not claim.bound:
        kind = snapshot.get(StorageClass, "", claim.class_name)
        if kind and kind.waits_for_pod and claim.metadata.annotations.selected_node is None:
            yield (
                f"Its claim {name} waits for the scheduler to choose a node (WaitForFirstConsumer),"
                " but the pod sets nodeName, which bypasses the scheduler. Use a nodeSelector"
                " instead."
            )
        else:
            yield why_unbound(situation, claim)
    elif volume := snapshot.get(PersistentVolume, "", claim.spec.volume_name):
        if node in snapshot.nodes and not volume.reaches(snapshot.nodes[node].labels):
            yield (
                f"Its claim {name} is bound to volume {volume.name}, which needs"
                f" {volume.spec.node_affinity.required}."
            )
        yield from _held_elsewhere(situation, claim, volume, node)
        csi, registered = volume.spec.csi, snapshot.get(CSINode, "", node)
        if csi and registered and all(d.name != csi.driver for d in registered.spec.drivers or ()):
            yield (
                f"Its claim {name} needs the driver {csi.driver}, which is not registered on the"
                " node."
            )


def _held_elsewhere(
    situation: Situation, claim: PersistentVolumeClaim, volume: PersistentVolume, node: str
) -> Iterator[str]:
    snapshot = situation.snapshot
    if not _attaches_once(claim, snapshot):
        return
    one_node = (
        f"Its claim {claim.name} is {listing(volume.spec.access_modes)}, so it attaches to one node"
        " at a time"
    )
    users = _holders(claim, snapshot, node)
    attached = sorted(
        each.spec.node_name
        for each in snapshot.all(VolumeAttachment)
        if each.spec.source.persistent_volume_name == volume.name and each.spec.node_name != node
    )
    if users:
        yield (
            f"{one_node}, and {situation.name_pods([users[0].ref])} has it on"
            f" {users[0].spec.node_name}."
        )
    elif attached:
        yield f"{one_node}, and it is still attached to {attached[0]}."
