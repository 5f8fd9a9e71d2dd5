"""Why a placed pod's volumes do not attach or mount, from the objects as well as the events."""

from collections.abc import Iterator

from msgspec import Struct

from diagnosis.causes.cause import Cause, Explanation, describe_pod
from diagnosis.causes.claims import UnboundClaim, unbound_claim
from diagnosis.causes.quotes import most_specific_first
from diagnosis.causes.situation import PodNames, Situation
from diagnosis.model.doubts import Unknowable
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import (
    CSIDriver,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from diagnosis.model.volumes import users_of
from diagnosis.scheduling.codes import Code
from diagnosis.wording import listing, quoted

MOUNT_EVENTS = ("FailedMount", "FailedAttachVolume", "FailedMapVolume")
# Fewer than other causes describe, to leave room for the kubelet's own message.
_MOST_FAULTS = 2


class ClaimAbsent(Struct, frozen=True):
    claim: str

    @property
    def message(self) -> str:
        return f"Its claim {self.claim} does not exist."


class SchedulerBypassed(Struct, frozen=True):
    claim: str

    @property
    def message(self) -> str:
        return (
            f"Its claim {self.claim} waits for the scheduler to choose a node"
            " (WaitForFirstConsumer), but the pod sets nodeName, which bypasses the scheduler. Use"
            " a nodeSelector instead."
        )


class VolumeOutOfReach(Struct, frozen=True):
    claim: str
    volume: PersistentVolume

    @property
    def message(self) -> str:
        return (
            f"Its claim {self.claim} is bound to volume {self.volume.name}, which needs"
            f" {self.volume.spec.node_affinity.required}."
        )


class AttachedElsewhere(Struct, frozen=True):
    claim: str
    access_modes: tuple[str, ...]
    node: str
    user: PodNames | None = None

    @property
    def message(self) -> str:
        holder = f"{self.user} has it on" if self.user else "it is still attached to"
        return (
            f"Its claim {self.claim} is {listing(self.access_modes)}, so it attaches to one node at"
            f" a time, and {holder} {self.node}."
        )


class DriverNotRegistered(Struct, frozen=True):
    claim: str
    driver: str

    @property
    def message(self) -> str:
        return (
            f"Its claim {self.claim} needs the driver {self.driver}, which is not registered on the"
            " node."
        )


_MountFault = (
    ClaimAbsent
    | SchedulerBypassed
    | UnboundClaim
    | VolumeOutOfReach
    | AttachedElsewhere
    | DriverNotRegistered
)


class VolumesNotMounted(Cause, frozen=True):
    CODE = Code.VOLUME_MOUNT
    pod: str
    node: str
    # Each with the name of its claim.
    faults: list[tuple[str, _MountFault]]
    kubelet_error: str
    # Whether a rollout is deadlocked over a volume that attaches to one node at a time.
    held_by_own_old_pod: bool

    @property
    def topic(self) -> str:
        return self.faults[0][0] if self.faults else ""

    def explain(self) -> Explanation:
        sentences = [fault.message for _, fault in self.faults[:_MOST_FAULTS]]
        if self.kubelet_error:
            sentences.append(f"The cluster says {quoted(self.kubelet_error)}.")
        lead = f"Its volumes cannot be mounted on {self.node}. {sentences[0]}"
        advice = "The kubelet tries again by itself when the volume is available."
        if self.held_by_own_old_pod:
            lead += (
                " That is its own old pod, and the rollout stops it only after this one is ready."
            )
            advice = (
                "With such a volume, the workload must replace its pods in place or use Recreate."
            )
        return Explanation(lead, sentences[1:], describe_pod(self.pod, advice))


def unmounted_volumes(situation: Situation, pod: Pod) -> VolumesNotMounted | None:
    events = most_specific_first(situation.events(pod, *MOUNT_EVENTS))
    faults = [
        (use.name, fault) for use in pod.claims() for fault in _faults(situation, pod, use.name)
    ]
    if not events and not faults:
        return None
    error, deadlocked = events[0].message if events else "", _waits_for_old_pod(situation, pod)
    return VolumesNotMounted(pod.name, pod.spec.node_name, faults, error, deadlocked)


def _waits_for_old_pod(situation: Situation, pod: Pod) -> bool:
    if not situation.rolling or situation.history.is_old(pod):
        return False
    snapshot = situation.snapshot
    claims = (snapshot.get(PersistentVolumeClaim, pod.namespace, use.name) for use in pod.claims())
    return any(
        user.live and user in situation.pods and situation.history.is_old(user)
        for claim in claims
        if claim and _attaches_once(claim, snapshot)
        for user in _users_elsewhere(claim, snapshot, pod.spec.node_name)[:1]
    )


def _attaches_once(claim: PersistentVolumeClaim, snapshot: Snapshot) -> bool:
    volume = snapshot.get(PersistentVolume, "", claim.spec.volume_name)
    if volume is None or {"ReadWriteMany", "ReadOnlyMany"} & set(volume.spec.access_modes):
        return False
    driver = snapshot.get(CSIDriver, "", volume.spec.csi.driver) if volume.spec.csi else None
    return driver is None or driver.spec.attach_required


def _users_elsewhere(claim: PersistentVolumeClaim, snapshot: Snapshot, node: str) -> list[Pod]:
    return [u for u in users_of(claim, snapshot) if u.spec.node_name != node and not u.pending]


def _faults(situation: Situation, pod: Pod, name: str) -> Iterator[_MountFault]:
    snapshot, node = situation.snapshot, pod.spec.node_name
    try:
        claim = snapshot.find(PersistentVolumeClaim, pod.namespace, name)
    except Unknowable:
        return
    if claim is None:
        yield ClaimAbsent(name)
    elif not claim.bound:
        kind = snapshot.get(StorageClass, "", claim.class_name)
        bypassed = kind and kind.waits_for_pod and claim.metadata.annotations.selected_node is None
        yield SchedulerBypassed(name) if bypassed else unbound_claim(situation, claim)
    elif volume := snapshot.get(PersistentVolume, "", claim.spec.volume_name):
        if node in snapshot.nodes and not volume.reaches(snapshot.nodes[node].labels):
            yield VolumeOutOfReach(name, volume)
        if _attaches_once(claim, snapshot):
            yield from _attached_elsewhere(situation, claim, volume, node)
        csi, registered = volume.spec.csi, snapshot.get(CSINode, "", node)
        if csi and registered and all(d.name != csi.driver for d in registered.spec.drivers or ()):
            yield DriverNotRegistered(name, csi.driver)


def _attached_elsewhere(
    situation: Situation, claim: PersistentVolumeClaim, volume: PersistentVolume, node: str
) -> Iterator[AttachedElsewhere]:
    snapshot, modes = situation.snapshot, volume.spec.access_modes
    if users := _users_elsewhere(claim, snapshot, node):
        user = situation.pod_names([users[0].ref])
        yield AttachedElsewhere(claim.name, modes, users[0].spec.node_name, user)
    elif attached := [
        each.spec.node_name
        for each in snapshot.all(VolumeAttachment)
        if each.spec.source.persistent_volume_name == volume.name and each.spec.node_name != node
    ]:
        yield AttachedElsewhere(claim.name, modes, min(attached))
