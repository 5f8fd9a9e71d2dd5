"""Where a simulation comes to rest, and what it could not follow."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from diagnosis.model.doubts import BeyondSimulation, Doubt
from diagnosis.model.kueue import QUEUE_LABEL
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.policy import ResourceQuota
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.admission.quota import QuotaUsage
from diagnosis.scheduling.admission.refusals import AdmissionFault
from diagnosis.scheduling.eviction import Hold
from diagnosis.scheduling.preemption import Preemption
from diagnosis.simulation.controllers.base import Controller
from diagnosis.simulation.edited import EditedWorkload
from diagnosis.simulation.workload import Replica, SimulatedWorkload
from diagnosis.templates.changes import changes
from diagnosis.workloads.stuck import lacking_pods

_POLICY_KINDS = ("LimitRange", "ResourceQuota")


@dataclass(frozen=True)
class WorkloadOutcome:
    # Whether it has all the pods that it wants, up to date and on nodes.
    fits: bool
    snapshot: Snapshot
    replicas: list[Replica]
    wanted: int
    # The pod that could not be placed, or that admission refused for these faults.
    stuck: Pod | None
    faults: list[AdmissionFault]
    # How many pods of its last revision were created.
    created: int
    # Why the real cluster may end differently.
    doubts: list[Doubt]
    # What its pods evicted in order to get their nodes.
    preemptions: list[Preemption]
    # Of a drain: the evictions that are refused for ever, and whether nothing served meanwhile.
    held_by: list[Hold]
    went_dark: bool

    @property
    def placed(self) -> list[Replica]:
        return [replica for replica in self.replicas if replica.node]


@dataclass(frozen=True)
class Outcome:
    snapshot: Snapshot
    workloads: dict[Ref, WorkloadOutcome]
    quotas: list[QuotaUsage]
    # Whether every pod that can have a node at all had one at once, with room to spare.
    is_roomy: bool = False

    @property
    def fits(self) -> bool:
        return all(each.fits for each in self.workloads.values())


def outcome_of(controller: Controller, crowded: Collection[str]) -> WorkloadOutcome:
    """`crowded` names the namespaces in which more pods would wait than were simulated."""
    workload, replicas = controller.workload, controller.replicas
    unplaced = [replica for replica in replicas if not replica.node]
    unplaced.sort(key=lambda replica: replica.revision != workload.revision)
    stuck, faults = workload.refused or (unplaced[0].pod if unplaced else None, [])
    created = workload.created[workload.revision]
    unread = _unread_policies(workload.state.snapshot, workload.state.namespace) if created else ()
    rivals = [QuotaContested()] if created and _has_rivals_for_quota(workload, crowded) else []
    labels = workload.state.subject.labels | workload.state.workload.spec.template.metadata.labels
    queue = [QueueNotSimulated(labels[QUEUE_LABEL])] if created and QUEUE_LABEL in labels else []
    return WorkloadOutcome(
        fits=controller.done(),
        snapshot=workload.cluster.snapshot,
        replicas=replicas,
        wanted=controller.wanted,
        stuck=stuck,
        faults=faults,
        created=created,
        doubts=[*workload.doubts, *unread, *rivals, *queue, *_other_controllers(workload.edited)],
        preemptions=workload.preemptions,
        held_by=workload.held_by,
        went_dark=workload.went_dark,
    )


class QueueNotSimulated(Doubt, frozen=True):
    queue: str

    @property
    def message(self) -> str:
        return f"Kueue must first admit the new pods to queue {self.queue}, which is not simulated"


class PolicyUnread(Doubt, frozen=True):
    kind: str
    # Set where just this one could not be decoded.
    name: str = ""

    @property
    def message(self) -> str:
        if self.name:
            return f"{self.kind} {self.name} could not be decoded"
        return f"{self.kind} objects were not read"


def _unread_policies(snapshot: Snapshot, namespace: str) -> Iterator[Doubt]:
    yield from (PolicyUnread(kind) for kind in _POLICY_KINDS if kind in snapshot.unread)
    for ref, _ in snapshot.skipped:
        if ref.kind in _POLICY_KINDS and ref.namespace == namespace:
            yield PolicyUnread(ref.kind, ref.name)


class QuotaContested(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "other workloads wait for the same quota, and their pods may take the room first"


def _has_rivals_for_quota(workload: SimulatedWorkload, crowded: Collection[str]) -> bool:
    snapshot, namespace = workload.state.snapshot, workload.state.namespace
    if not snapshot.all(ResourceQuota, namespace):
        return False
    short = snapshot.remember(
        ("lacking pods", namespace), lambda: lacking_pods(snapshot, namespace)
    )
    return namespace in crowded or any(each.ref not in workload.cluster.followed for each in short)


class ControllerBehind(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "its controller has not yet acted on its latest change"


class RolloutStepsUnknown(BeyondSimulation, frozen=True):
    @property
    def message(self) -> str:
        return "the Rollout's later steps are not simulated"


def _other_controllers(edited: EditedWorkload) -> Iterator[Doubt]:
    """Yield what would be done to the workload by controllers that are not simulated."""
    state = edited.state
    current, template = state.history.current, state.workload.spec.template
    if state.rollout and current and len(state.all_pods) > len(state.pods):
        yield RolloutStepsUnknown()
    elif current and changes(current.template, template):
        yield ControllerBehind()
