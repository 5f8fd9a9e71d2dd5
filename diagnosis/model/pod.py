"""Pods and pod templates, without env values, commands or args."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec import field
from msgspec.structs import force_setattr, replace

from diagnosis.model.cleaning import cleaned_image
from diagnosis.model.meta import (
    Condition,
    Explained,
    Meta,
    Named,
    Object,
    Slim,
    Time,
    clean,
    condition,
)
from diagnosis.model.quantity import Quantity
from diagnosis.model.selectors import (
    Labels,
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    Taint,
    Toleration,
)
from diagnosis.model.storage import ClaimTemplate, DiskSources

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DEFAULT_SCHEDULER = "default-scheduler"
EXEC_FORMAT_ERROR = "exec format error"
HOOK_ERROR = "PostStartHookError"


class Resources(Slim, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class Port(Slim, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class KeyRef(Named, frozen=True):
    key: str = ""


class EnvSource(Slim, frozen=True):
    """Which ConfigMap or Secret a container needs. Never what it holds."""

    config_map_key_ref: KeyRef | None = None
    secret_key_ref: KeyRef | None = None
    config_map_ref: Named | None = None
    secret_ref: Named | None = None


class EnvVar(Slim, frozen=True):
    value_from: EnvSource = EnvSource()


class Capabilities(Slim, frozen=True):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class Profile(Slim, frozen=True):
    type: str = ""


class SecurityContext(Slim, frozen=True):
    """A pod's or a container's. None is unset, which for a container means the pod's value."""

    privileged: bool | None = None
    allow_privilege_escalation: bool | None = None
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    capabilities: Capabilities | None = None
    seccomp_profile: Profile | None = None


class RestartRule(Slim, frozen=True):
    action: str = ""


class Container(Slim, frozen=True):
    name: str
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    env: tuple[EnvVar, ...] = ()
    env_from: tuple[EnvSource, ...] = ()
    security_context: SecurityContext | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "image", cleaned_image(self.image))
        if self.env:
            force_setattr(self, "env", tuple(filter(_LITERAL.__ne__, self.env)))

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


_LITERAL = EnvVar()


class PodAffinityTerm(Slim, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    @property
    def is_local(self) -> bool:
        """Whether it covers just its owner's namespace."""
        return not self.namespaces and self.namespace_selector is None


class NodePreference(Slim, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class PodPreference(Slim, frozen=True):
    weight: int = 0
    pod_affinity_term: PodAffinityTerm = PodAffinityTerm()


class NodeAffinity(Slim, frozen=True):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[NodePreference, ...] = field(default=(), name=PREFERRED)


class PodAffinity(Slim, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[PodPreference, ...] = field(default=(), name=PREFERRED)


class Affinity(Slim, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()

    def with_blank_preferences(self) -> "Affinity":
        """For comparing. Preferences never block, and a snapshot may lack their content."""
        blanked: dict[str, Slim] = {}
        if self.node_affinity.preferred:
            blanked["node_affinity"] = NodeAffinity(self.node_affinity.required)
        for name in ("pod_affinity", "pod_anti_affinity"):
            if (rules := getattr(self, name)).preferred:
                blanks = (PodPreference(),) * len(rules.preferred)
                blanked[name] = PodAffinity(rules.required, blanks)
        return replace(self, **blanked) if blanked else self


class Spread(Slim, frozen=True):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int | None = None
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"

    @property
    def is_hard(self) -> bool:
        return self.when_unsatisfiable == "DoNotSchedule"


class ClaimSource(Slim, frozen=True):
    claim_name: str = ""


class EphemeralSource(Slim, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class SecretSource(Slim, frozen=True):
    secret_name: str = ""


class ImageSource(Slim, frozen=True):
    reference: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "reference", cleaned_image(self.reference))


class Volume(DiskSources, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    config_map: Named | None = None
    secret: SecretSource | None = None
    image: ImageSource | None = None
    host_path: Slim | None = None
    empty_dir: Slim | None = None


class DeviceClaim(Named, frozen=True):
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Slim, frozen=True):
    pod_group_name: str = ""


class WorkloadRef(Named, frozen=True):
    """What 1.35 has in place of a SchedulingGroup."""

    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(Slim, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[DeviceClaim, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    image_pull_secrets: tuple[Named, ...] = ()
    scheduler_name: str = DEFAULT_SCHEDULER
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = "PreemptLowerPriority"
    runtime_class_name: str = ""
    service_account_name: str = ""
    host_network: bool = False
    host_users: bool = True
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None
    host_pid: bool = field(default=False, name="hostPID")
    host_ipc: bool = field(default=False, name="hostIPC")
    security_context: SecurityContext | None = None
    active_deadline_seconds: int | None = None

    @property
    def pinned_to(self) -> str:
        """The one node that its affinity names, as a DaemonSet's pod's does."""
        required = self.affinity.node_affinity.required
        if required is None:
            return ""
        names = {
            next((f.values[0] for f in term.match_fields if f.operator == "In" and f.values), "")
            for term in required.node_selector_terms
        }
        return names.pop() if len(names) == 1 else ""

    @property
    def group_name(self) -> str:
        """The gang that kube-scheduler places it with."""
        if self.scheduling_group:
            return self.scheduling_group.pod_group_name
        return self.workload_ref.pod_group if self.workload_ref else ""

    @property
    def selector_requirements(self) -> list[Requirement]:
        """Its nodeSelector, in the form that a node affinity has."""
        return [Requirement(k, "In", (v,)) for k, v in sorted(self.node_selector.items())]

    @property
    def all_node_requirements(self) -> list[Requirement]:
        """Every label that its nodeSelector or any required term mentions."""
        required = self.affinity.node_affinity.required
        terms = required.node_selector_terms if required else ()
        return [*self.selector_requirements, *(r for t in terms for r in t.match_expressions)]

    @property
    def all_containers(self) -> tuple[Container, ...]:
        return self.containers + self.init_containers

    @property
    def has_host_ports(self) -> bool:
        return any(port.host_port for each in self.all_containers for port in each.ports)

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)

    def tolerates_all(self, taints: tuple[Taint, ...]) -> bool:
        return not taints or all(self.tolerates(taint) for taint in taints if taint.blocks)

    def selects(self, labels: Labels, node_name: str) -> bool:
        """Whether both the nodeSelector and the required node affinity hold."""
        for key, value in self.node_selector.items():
            if labels.get(key) != value:
                return False
        required = self.affinity.node_affinity.required
        return required is None or required.matches(labels, node_name)


class Terminated(Slim, frozen=True):
    """Its message can hold the container's log, so one known phrase is all that is kept of it."""

    exit_code: int = 0
    reason: str = ""
    message: str = ""

    def __post_init__(self) -> None:
        clean(self, "reason")
        if self.message:
            kept = EXEC_FORMAT_ERROR if EXEC_FORMAT_ERROR in self.message else ""
            force_setattr(self, "message", kept)


class Waiting(Explained, frozen=True):
    def __post_init__(self) -> None:
        # The kubelet quotes the hook's command and its output.
        if self.reason.startswith(HOOK_ERROR):
            force_setattr(self, "reason", HOOK_ERROR)
            force_setattr(self, "message", "")
        super().__post_init__()


class ContainerState(Slim, frozen=True):
    waiting: Waiting | None = None
    running: Slim | None = None
    terminated: Terminated | None = None


class AppliedResources(Slim, frozen=True):
    requests: dict[str, Quantity] = {}


class ContainerStatus(Named, frozen=True):
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()
    restart_count: int = 0
    # Whether it runs and has passed its startup probe. None in the snapshots of earlier versions.
    started: bool | None = None
    resources: AppliedResources | None = None
    allocated_resources: dict[str, Quantity] | None = None


class PodStatus(Explained, frozen=True):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    start_time: Time | None = None
    # Its pod-level resources, as far as a resize has got.
    resources: AppliedResources | None = None
    allocated_resources: dict[str, Quantity] | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[DeviceClaim, ...] = ()


class ClaimUse(NamedTuple):
    name: str
    ephemeral: bool


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def live(self) -> bool:
        return not self.finished and not self.deleting

    @property
    def pending(self) -> bool:
        return self.status.phase == "Pending" and not self.deleting

    @property
    def ready(self) -> bool:
        found = condition(self.status.conditions, "Ready")
        return found is not None and found.status == "True" and self.live

    @property
    def refusal(self) -> Condition | None:
        """The scheduler's latest message about a pod that it has not placed."""
        found = condition(self.status.conditions, "PodScheduled")
        return found if found and found.status == "False" else None

    @property
    def waiting_since(self) -> datetime | None:
        """When it was first refused. Events would tell only of the latest try."""
        refusal = self.refusal
        return (refusal and refusal.last_transition_time) or self.metadata.creation_timestamp

    @property
    def bound_at(self) -> datetime | None:
        found = condition(self.status.conditions, "PodScheduled")
        return (found and found.last_transition_time) or self.metadata.creation_timestamp

    def on(self, node_name: str) -> "Pod":
        return replace(self, spec=replace(self.spec, node_name=node_name))

    def started(self) -> "Pod":
        ready = Condition(type="Ready", status="True")
        claims = self.status.resource_claim_statuses
        status = PodStatus(phase="Running", conditions=(ready,), resource_claim_statuses=claims)
        return replace(self, status=status)

    def claims(self) -> Iterator[ClaimUse]:
        for volume in self.spec.volumes:
            if volume.persistent_volume_claim:
                yield ClaimUse(volume.persistent_volume_claim.claim_name, ephemeral=False)
            elif volume.ephemeral:
                yield ClaimUse(f"{self.name}-{volume.name}", ephemeral=True)


class Template(Slim, frozen=True):
    metadata: Meta = Meta()
    spec: PodSpec = PodSpec()
