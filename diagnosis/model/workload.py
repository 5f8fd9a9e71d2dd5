"""The controllers that make pods, their revisions, and the autoscaler that sizes them."""

from diagnosis.model.meta import Condition, Meta, Object, Slim, Time
from diagnosis.model.pod import Template
from diagnosis.model.selectors import LabelSelector
from diagnosis.model.storage import ClaimTemplate, ObjectReference


class RollingUpdate(Slim, frozen=True):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None
    partition: int = 0


class Strategy(Slim, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate | None = None


class Ordinals(Slim, frozen=True):
    start: int = 0


class WorkloadSpec(Slim, frozen=True):
    """The fields of all five kinds. Each kind fills its own."""

    template: Template = Template()
    selector: LabelSelector | None = None
    replicas: int = 1
    strategy: Strategy = Strategy()
    update_strategy: Strategy = Strategy()
    paused: bool = False
    pod_management_policy: str = "OrderedReady"
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False


class WorkloadStatus(Slim, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    desired_number_scheduled: int = 0
    current_revision: str = ""
    current_replicas: int = 0
    succeeded: int = 0


class Workload(Object, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()


class Write(Slim, frozen=True):
    time: Time | None = None
    subresource: str = ""


class RevisionMeta(Meta, frozen=True):
    """A reused revision keeps its creation time, so its writes help to date a rollout."""

    managed_fields: tuple[Write, ...] = ()


class Deployment(Workload, frozen=True):
    pass


class ReplicaSet(Workload, frozen=True):
    metadata: RevisionMeta


class StatefulSet(Workload, frozen=True):
    pass


class DaemonSet(Workload, frozen=True):
    pass


class Job(Workload, frozen=True):
    pass


class RevisionSpec(Slim, frozen=True):
    template: Template = Template()


class RevisionData(Slim, frozen=True):
    spec: RevisionSpec = RevisionSpec()


class ControllerRevision(Object, frozen=True):
    metadata: RevisionMeta
    revision: int = 0
    data: RevisionData = RevisionData()


class AutoscalerSpec(Slim, frozen=True):
    scale_target_ref: ObjectReference = ObjectReference()
    min_replicas: int = 1
    max_replicas: int = 1


class HorizontalPodAutoscaler(Object, frozen=True):
    spec: AutoscalerSpec = AutoscalerSpec()
