"""The controllers that make pods, their revisions, their owners, and what sizes them."""

import re
from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import force_setattr

from diagnosis.model.meta import Annotations, Condition, Meta, Named, Object, Ref, Slim, Time, clean
from diagnosis.model.pod import Template
from diagnosis.model.quantity import Quantity
from diagnosis.model.selectors import LabelSelector
from diagnosis.model.storage import ClaimTemplate, ObjectReference

# `kubectl --record` writes its whole command, and any flag or value in that may be a secret.
_COMMAND = re.compile(r"(?:\S*[/\\])?(kubectl)(?:\.exe)?((?: [a-z][a-z0-9./-]*(?= |$))*)")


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
    service_name: str = ""
    pod_management_policy: str = "OrderedReady"
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    managed_by: str = ""
    backoff_limit: int = 6
    pod_failure_policy: Slim | None = None


class WorkloadStatus(Slim, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    desired_number_scheduled: int = 0
    current_revision: str = ""
    current_replicas: int = 0
    succeeded: int = 0
    failed: int = 0


class Workload(Object, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()


class Write(Slim, frozen=True):
    time: Time | None = None
    subresource: str = ""


class RevisionAnnotations(Annotations, frozen=True):
    change_cause: str = field(default="", name="kubernetes.io/change-cause")

    def __post_init__(self) -> None:
        if command := _COMMAND.match(self.change_cause):
            force_setattr(self, "change_cause", "".join(command.groups()))
        clean(self, "change_cause")
        super().__post_init__()


class RevisionMeta(Meta, frozen=True):
    """A reused revision keeps its creation time, so its writes help to date a rollout."""

    annotations: RevisionAnnotations = RevisionAnnotations()
    managed_fields: tuple[Write, ...] = ()


class FieldSet(Slim, frozen=True):
    spec: dict[str, Any] = field(default={}, name="f:spec")


class Writer(Write, frozen=True):
    """A field manager, with the names of the fields of the spec that it wrote last."""

    manager: str = ""
    operation: str = ""
    fields_v1: FieldSet | None = field(default=None, name="fieldsV1")
    # The same as JSON, which takes a tenth of the memory.
    spec_fields: str = ""

    def __post_init__(self) -> None:
        if fields := self.fields_v1:
            force_setattr(self, "fields_v1", None)
            if fields.spec:
                force_setattr(self, "spec_fields", msgspec.json.encode(fields.spec).decode())


class ManagedMeta(Meta, frozen=True):
    managed_fields: tuple[Writer, ...] = ()


class Deployment(Workload, frozen=True):
    metadata: ManagedMeta


class ReplicaSet(Workload, frozen=True):
    metadata: RevisionMeta


class StatefulSet(Workload, frozen=True):
    metadata: ManagedMeta


class DaemonSet(Workload, frozen=True):
    metadata: ManagedMeta


class Job(Workload, frozen=True):
    pass


class JobTemplate(Slim, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()


class CronJobSpec(Slim, frozen=True):
    job_template: JobTemplate = JobTemplate()
    concurrency_policy: str = "Allow"
    suspend: bool = False


class CronJob(Object, frozen=True):
    spec: CronJobSpec = CronJobSpec()


class CustomOwner(Object, frozen=True):
    """An operator's object. It is never read: it is known from the references of what it owns."""

    owner_kind: str
    group: str

    @property
    def kind(self) -> str:
        return self.owner_kind

    @property
    def ref(self) -> Ref:
        return Ref(self.owner_kind, self.metadata.namespace, self.metadata.name)

    @property
    def resource(self) -> str:
        """Its name for kubectl, with the group, since two add-ons may use one kind."""
        kind = self.owner_kind.partition(".")[0].lower()
        return f"{kind}{self.group and '.'}{self.group}/{self.name}"

    @property
    def is_rollout(self) -> bool:
        return self.owner_kind == "Rollout" and self.group in ("", "argoproj.io")


class RevisionSpec(Slim, frozen=True):
    template: Template = Template()


class RevisionData(Slim, frozen=True):
    spec: RevisionSpec = RevisionSpec()


class ControllerRevision(Object, frozen=True):
    metadata: RevisionMeta
    revision: int = 0
    data: RevisionData = RevisionData()


class MetricTarget(Slim, frozen=True):
    type: str = ""


class ResourceMetric(Named, frozen=True):
    target: MetricTarget = MetricTarget()


class Metric(Slim, frozen=True):
    resource: ResourceMetric | None = None
    container_resource: ResourceMetric | None = None


class AutoscalerSpec(Slim, frozen=True):
    metrics: tuple[Metric, ...] = ()
    scale_target_ref: ObjectReference = ObjectReference()
    min_replicas: int = 1
    max_replicas: int = 1


class HorizontalPodAutoscaler(Object, frozen=True):
    spec: AutoscalerSpec = AutoscalerSpec()

    @property
    def target(self) -> Ref:
        return Ref(self.spec.scale_target_ref.kind, self.namespace, self.spec.scale_target_ref.name)

    def follows_request_of(self, resource: str) -> bool:
        """Whether it scales on usage as a share of this request. With no metric, it is cpu."""
        stated = (each.resource or each.container_resource for each in self.spec.metrics)
        shares = {m.name for m in stated if m and m.target.type == "Utilization"}
        return resource in (shares if self.spec.metrics else {"cpu"})


class ContainerUsage(Named, frozen=True):
    usage: dict[str, Quantity] = {}


class PodMetrics(Object, frozen=True):
    containers: tuple[ContainerUsage, ...] = ()
