"""Makes the pods that a workload would make from a template, as admission would leave them."""

from msgspec.structs import replace

from diagnosis.model.meta import Meta, Owner
from diagnosis.model.pod import (
    ClaimSource,
    Container,
    NodeAffinity,
    Pod,
    PodSpec,
    Template,
    Volume,
)
from diagnosis.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from diagnosis.model.snapshot import Snapshot, Unknowable
from diagnosis.model.workload import DaemonSet, Deployment, StatefulSet, Workload
from diagnosis.scheduling.admission.defaults import as_daemon, with_defaults, with_label_keys
from diagnosis.workloads.revisions import REVISION_LABEL, TEMPLATE_HASH

_SET_BY_WEBHOOKS = (
    "affinity", "topology_spread_constraints", "overhead", "scheduler_name", "scheduling_gates",
    "runtime_class_name", "priority", "priority_class_name", "preemption_policy",
)  # fmt: skip


class PodFactory:
    """Webhooks cannot be run. What they did to a living pod, the witness, is done again."""

    def __init__(
        self, workload: Workload, snapshot: Snapshot, witness: tuple[Pod, Template] | None = None
    ) -> None:
        self._workload, self._snapshot = workload, snapshot
        self._witness = witness

    def make(self, template: Template, name: str, revision: str = "", node: str = "") -> Pod:
        """`node` is the one that a DaemonSet's pod is for."""
        workload = self._workload
        labels = dict(self._witness[0].labels) if self._witness else {}
        for key in self._witness[1].metadata.labels if self._witness else ():
            labels.pop(key, None)
        labels |= template.metadata.labels
        if revision:
            labels[TEMPLATE_HASH if isinstance(workload, Deployment) else REVISION_LABEL] = revision
        if isinstance(workload, StatefulSet):
            labels["statefulset.kubernetes.io/pod-name"] = name
            labels["apps.kubernetes.io/pod-index"] = name.rpartition("-")[2]
        spec = self._admitted(template.spec, name, labels, node)
        if self._witness:
            spec = self._with_injections(spec, *self._witness)
        owner = Owner(workload.kind, workload.name, uid=workload.metadata.uid, controller=True)
        return Pod(Meta(name, workload.namespace, labels=labels, owner_references=(owner,)), spec)

    def _admitted(self, spec: PodSpec, name: str, labels: dict[str, str], node: str) -> PodSpec:
        if isinstance(self._workload, DaemonSet):
            spec = as_daemon(spec)
        if node:
            pin = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),))
            pinned = replace(spec.affinity, node_affinity=NodeAffinity(NodeSelector((pin,))))
            spec = replace(spec, affinity=pinned)
        claims = {
            each.metadata.name: ClaimSource(f"{each.metadata.name}-{name}")
            for each in self._workload.spec.volume_claim_templates
        }
        volumes = [Volume(name=key, persistent_volume_claim=claim) for key, claim in claims.items()]
        volumes += [volume for volume in spec.volumes if volume.name not in claims]
        spec = with_defaults(spec, self._workload.namespace, self._snapshot)
        return with_label_keys(replace(spec, volumes=tuple(volumes)), labels)

    def _with_injections(self, ours: PodSpec, witness: Pod, template: Template) -> PodSpec:
        """A three-way merge: whatever the witness has beyond its own template is added to ours."""
        pin = witness.spec.pinned_to if isinstance(self._workload, DaemonSet) else ""
        base = self._admitted(template.spec, witness.name, witness.labels, pin)
        theirs = with_label_keys(witness.spec, witness.labels)
        overridden = {}
        for field in _SET_BY_WEBHOOKS:
            if getattr(theirs, field) != getattr(base, field):
                if getattr(ours, field) != getattr(base, field):
                    raise Unknowable(
                        f"something rewrites its pods' {field.replace('_', ' ')} at admission"
                    )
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


def _check_resources_hold(template: PodSpec, pod: PodSpec) -> None:
    """A VerticalPodAutoscaler or a webhook may overrule whatever the template asks for."""
    actual = {container.name: container.resources.requests for container in pod.all_containers}
    for container in template.all_containers:
        stated = container.resources.limits | container.resources.requests
        for resource, value in stated.items():
            if actual.get(container.name, stated).get(resource) != value:
                raise Unknowable(
                    f"something rewrites the {resource} request of {container.name} at admission"
                )
