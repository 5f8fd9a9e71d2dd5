"""Why a claim gets no volume: its driver is failing or has another name, or a quota refused it."""

import re

from diagnosis.causes.cause import Cause, Culprit, Explanation, NextStep, in_cluster
from diagnosis.causes.claims import AwaitsProvisioner, UnboundClaim
from diagnosis.causes.culprits.agents import storage_agent
from diagnosis.causes.label_typos import is_misspelling
from diagnosis.causes.not_created import QuotaExceeded
from diagnosis.causes.situation import Situation
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import CSIDriver, CSINode, PersistentVolume, PersistentVolumeClaim
from diagnosis.scheduling.admission.new_claims import ephemeral_claims
from diagnosis.scheduling.admission.quota import QuotaUsage
from diagnosis.wording import joined


class DriverNotInstalled(Culprit, frozen=True):
    """`ref` is the StorageClass."""

    driver: str
    installed: str

    @property
    def is_fixed_by_hand(self) -> bool:
        return True

    def explain(self, symptom: Cause) -> Explanation:
        lead = (
            f"StorageClass {self.ref.name} uses the driver {self.driver}, which is not installed."
            f" The cluster has {self.installed}."
        )
        step = NextStep(
            f"Use a StorageClass of {self.installed}, or install {self.driver}",
            in_cluster("get", "storageclasses,csidrivers"),
            "You cannot edit a class's provisioner or a claim's class, so another class needs a"
            " new claim.",
        )
        return Explanation(joined(lead, symptom.explain().lead), step=step)


class ClaimOverQuota(Culprit, frozen=True):
    """The pod exists, and the claim of its ephemeral volume was refused."""

    refusal: QuotaExceeded

    def explain(self, symptom: Cause) -> Explanation:
        words = self.refusal.explain()
        return words._replace(details=[*words.details, symptom.explain().lead])


def behind_unbound(situation: Situation, unbound: UnboundClaim) -> Culprit:
    if not isinstance(unbound.why, AwaitsProvisioner):
        return Culprit(unbound.claim.ref)
    driver, kind = unbound.why.provisioner, Ref("StorageClass", "", unbound.claim.class_name)
    if agent := storage_agent(situation, driver):
        return agent
    # A provisioner that has answered is installed, whether or not it has registered.
    if not unbound.last_error and (similar := _like_driver(driver, situation.snapshot)):
        return DriverNotInstalled(kind, driver, similar)
    return Culprit(unbound.claim.ref if unbound.last_error else kind)


def _like_driver(driver: str, snapshot: Snapshot) -> str:
    """Return the installed driver that this one, which is not installed, was meant to be."""
    if {"CSIDriver", "CSINode"} & snapshot.unread.keys():
        return ""
    installed = {each.name for each in snapshot.all(CSIDriver)}
    installed |= {each.name for node in snapshot.all(CSINode) for each in node.spec.drivers or ()}
    if driver in installed:
        return ""
    # The first words name the kind of disk: ebs.csi.aws.com is not like efs.csi.aws.com.
    kind = re.sub(r"(?<=\.csi)\..*", "", driver)
    alike = (n for n in sorted(installed) if n.startswith(f"{kind}.") or is_misspelling(driver, n))
    return next(alike, "")


def behind_mount(situation: Situation, pod: Pod) -> Culprit | None:
    snapshot = situation.snapshot
    for use in pod.claims():
        claim = snapshot.get(PersistentVolumeClaim, pod.namespace, use.name)
        volume = claim and snapshot.get(PersistentVolume, "", claim.spec.volume_name)
        if volume and (csi := volume.spec.csi):
            on_node = storage_agent(situation, csi.driver, pod.spec.node_name)
            if agent := on_node or storage_agent(situation, csi.driver):
                return agent
    return None


def claim_over_quota(situation: Situation, pod: Pod) -> ClaimOverQuota | None:
    snapshot = situation.snapshot
    absent = [each for each in ephemeral_claims(pod, snapshot) if not snapshot.lookup(each.ref)]
    if not (faults := list(QuotaUsage(pod.namespace, snapshot).claim_refusals(absent))):
        return None
    return ClaimOverQuota(
        Ref("ResourceQuota", pod.namespace, faults[0].quota), QuotaExceeded(faults)
    )
