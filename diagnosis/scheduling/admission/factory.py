"""Makes the pods that a workload would make from a template, as admission would leave them."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from diagnosis.model.doubts import Doubt, Unknowable
from diagnosis.model.kinds import KINDS
from diagnosis.model.meta import Meta, Owner
from diagnosis.model.pod import ClaimSource, Container, NodeAffinity, Pod, PodSpec, Template, Volume
from diagnosis.model.selectors import NODE_NAME, NodeSelector, NodeSelectorTerm, Requirement
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import Workload
from diagnosis.scheduling.admission.defaults import with_defaults, with_label_keys
from diagnosis.scheduling.admission.pod_security import LevelNotMet, enforced_level, unmet_settings
from diagnosis.scheduling.admission.refusals import has_accounts
from diagnosis.workloads.adapters import adapter_for
from diagnosis.workloads.state import WorkloadState

_SET_BY_WEBHOOKS = (
    "affinity", "topology_spread_constraints", "overhead", "scheduler_name", "scheduling_gates",
    "runtime_class_name", "priority", "priority_class_name", "preemption_policy",
)  # fmt: skip


class FieldRewritten(Doubt, frozen=True):
    field: str

    @property
    def message(self) -> str:
        return f"something rewrites its pods' {self.field.replace('_', ' ')} at admission"


class RequestRewritten(Doubt, frozen=True):
    resource: str
    container: str

    @property
    def message(self) -> str:
        return f"something rewrites the {self.resource} request of {self.container} at admission"


class AccountUnread(Doubt, frozen=True):
    account: str

    @property
    def message(self) -> str:
        return f"ServiceAccount {self.account} may no longer exist"


class Sample(NamedTuple):
    """An existing pod, and the template that it was made from."""

    pod: Pod
    template: Template


class PodFactory:
    """Webhooks cannot be run. Whatever they did to the sample is done to each new pod too."""

    def __init__(
        self, workload: Workload, snapshot: Snapshot, sample: Sample | None = None
    ) -> None:
        self._workload, self._snapshot, self._sample = workload, snapshot, sample
        self._adapter = adapter_for(workload.kind)
        # By revision, the last pod whose replicas differ in nothing but their names.
        self._made: dict[str, tuple[Template, Pod, Doubt | None]] = {}

    @classmethod
    def of(cls, state: WorkloadState) -> "PodFactory":
        """Take the workload's newest pod as the sample."""
        made = ((pod, state.template_of(pod)) for pod in reversed(state.pods))
        sample = next((Sample(pod, template) for pod, template in made if template), None)
        return cls(state.workload, state.snapshot, sample)

    def make(
        self, template: Template, name: str, revision: str = "", node: str = ""
    ) -> tuple[Pod, Doubt | None]:
        """Return the pod, and why the real one may differ. `node` is for a DaemonSet's pod."""
        if not node and (known := self._made.get(revision)) and known[0] is template:
            _, like, doubt = known
            return Pod(replace(like.metadata, name=name), like.spec), doubt
        try:
            pod, doubt = self._make(template, name, revision, node, self._sample), None
        except Unknowable as gap:
            pod, doubt = self._make(template, name, revision, node, None), gap.doubt
        claims = self._workload.spec.volume_claim_templates
        if not (node or claims or self._adapter.pod_labels(name)):
            self._made[revision] = template, pod, doubt
        return pod, doubt

    def admission_doubts(self, pod: Pod) -> Iterator[Doubt]:
        """Yield why admission may refuse a pod that was made here, where no fault is certain."""
        if level := enforced_level(pod.namespace, self._snapshot):
            unmet = unmet_settings(pod.spec, level)
            if sample := self._sample:
                stated, admitted = sample.template.spec, sample.pod.spec
                unmet -= unmet_settings(stated, level) - unmet_settings(admitted, level)
            if unmet:
                yield LevelNotMet(level, unmet)
        # Helm, or a prune, deletes the account that an earlier revision used.
        in_use = self._workload.spec.template.spec.service_account_name
        account = pod.spec.service_account_name
        if account not in ("", "default", in_use) and not has_accounts(
            pod.namespace, self._snapshot
        ):
            yield AccountUnread(account)

    def _make(
        self, template: Template, name: str, revision: str, node: str, sample: Sample | None
    ) -> Pod:
        workload, labels = self._workload, {}
        if sample:
            stated = sample.template.metadata.labels
            labels = {key: value for key, value in sample.pod.labels.items() if key not in stated}
        labels |= template.metadata.labels
        if revision:
            labels[self._adapter.revision_label] = revision
        labels |= self._adapter.pod_labels(name)
        spec = self._admitted(template.spec, name, labels, node)
        if sample:
            spec = self._with_injections(spec, *sample)
        api_version = KINDS[workload.kind].api_version
        owner = Owner(workload.kind, workload.name, api_version, workload.metadata.uid, True)
        return Pod(Meta(name, workload.namespace, labels=labels, owner_references=(owner,)), spec)

    def _admitted(self, spec: PodSpec, name: str, labels: dict[str, str], node: str) -> PodSpec:
        spec = self._adapter.pod_spec(spec)
        if node:
            pin = NodeSelectorTerm(match_fields=(Requirement(NODE_NAME, "In", (node,)),))
            pinned = replace(spec.affinity, node_affinity=NodeAffinity(NodeSelector((pin,))))
            spec = replace(spec, affinity=pinned)
        claims = {
            each.metadata.name: ClaimSource(each.name_for(name))
            for each in self._workload.spec.volume_claim_templates
        }
        volumes = [Volume(name=key, persistent_volume_claim=claim) for key, claim in claims.items()]
        volumes += [volume for volume in spec.volumes if volume.name not in claims]
        spec = with_defaults(spec, self._workload.namespace, self._snapshot)
        return with_label_keys(replace(spec, volumes=tuple(volumes)), labels)

    def _with_injections(self, ours: PodSpec, sample: Pod, template: Template) -> PodSpec:
        """A three-way merge: whatever the sample has beyond its own template is added to ours."""
        pin = sample.spec.pinned_to if self._adapter.one_pod_per_node else ""
        base = self._admitted(template.spec, sample.name, sample.labels, pin)
        theirs = with_label_keys(sample.spec, sample.labels)
        overridden = {}
        for field in _SET_BY_WEBHOOKS:
            if _differ(field, theirs, base):
                if _differ(field, ours, base):
                    raise Unknowable(FieldRewritten(field))
                overridden[field] = getattr(theirs, field)
        _check_resources_hold(template.spec, theirs)
        names = {each.name for each in base.all_containers + ours.all_containers}
        volumes = {each.name for each in base.volumes + ours.volumes}
        selector = dict(theirs.node_selector.items() - base.node_selector.items())

        def injected(containers: tuple[Container, ...]) -> tuple[Container, ...]:
            return tuple(each for each in containers if each.name not in names)

        return replace(
            ours,
            containers=ours.containers + injected(theirs.containers),
            init_containers=injected(theirs.init_containers) + ours.init_containers,
            tolerations=ours.tolerations
            + tuple(t for t in theirs.tolerations if t not in base.tolerations),
            node_selector=ours.node_selector | dict(sorted(selector.items())),
            volumes=ours.volumes + tuple(v for v in theirs.volumes if v.name not in volumes),
            **overridden,
        )


def _differ(field: str, *specs: PodSpec) -> bool:
    one, other = (
        each.affinity.with_blank_preferences() if field == "affinity" else getattr(each, field)
        for each in specs
    )
    return bool(one != other)


def _check_resources_hold(template: PodSpec, pod: PodSpec) -> None:
    """A VerticalPodAutoscaler or a webhook may overrule whatever the template asks for."""
    actual = {container.name: container.resources.requests for container in pod.all_containers}
    for container in template.all_containers:
        stated = container.resources.limits | container.resources.requests
        for resource, value in stated.items():
            if actual.get(container.name, stated).get(resource) != value:
                raise Unknowable(RequestRewritten(resource, container.name))
