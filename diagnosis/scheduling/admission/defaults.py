"""From a template to the pod that admission would store."""

from msgspec.structs import replace

from diagnosis.model.pod import Container, PodAffinity, PodSpec, Resources
from diagnosis.model.policy import PriorityClass, RuntimeClass
from diagnosis.model.quantity import quantity
from diagnosis.model.requests import is_pod_level, requests_of
from diagnosis.model.selectors import Labels, node_tolerations
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.admission.limit_range import limits_in

_DEFAULT_TOLERATIONS = tuple(
    replace(each, toleration_seconds=300)
    for each in node_tolerations("NoExecute", "not-ready", "unreachable")
)


def with_defaults(spec: PodSpec, namespace: str, snapshot: Snapshot) -> PodSpec:
    spec = replace(
        spec,
        containers=tuple(_container(c, spec, namespace, snapshot) for c in spec.containers),
        init_containers=tuple(
            _container(c, spec, namespace, snapshot) for c in spec.init_containers
        ),
        tolerations=spec.tolerations + _DEFAULT_TOLERATIONS,
    )
    if spec.resources:
        spec = replace(spec, resources=_pod_level(spec, spec.resources))
    if runtime := snapshot.get(RuntimeClass, "", spec.runtime_class_name):
        spec = replace(
            spec,
            overhead=runtime.overhead.pod_fixed,
            node_selector=spec.node_selector | runtime.scheduling.node_selector,
            tolerations=spec.tolerations + runtime.scheduling.tolerations,
        )
    for priority in snapshot.all(PriorityClass):
        if priority.name == spec.priority_class_name or (
            priority.global_default and not spec.priority_class_name
        ):
            spec = replace(
                spec,
                priority=priority.value,
                priority_class_name=priority.name,
                preemption_policy=priority.preemption_policy,
            )
    return spec


def with_label_keys(spec: PodSpec, labels: Labels) -> PodSpec:
    """Merge `matchLabelKeys` and `mismatchLabelKeys` into selectors. Twice is the same as once."""
    terms = spec.affinity.pod_affinity.required + spec.affinity.pod_anti_affinity.required
    has_keys = any(term.match_label_keys or term.mismatch_label_keys for term in terms)
    if not (has_keys or any(rule.match_label_keys for rule in spec.topology_spread_constraints)):
        return spec

    def merged(affinity: PodAffinity) -> PodAffinity:
        terms = tuple(
            replace(
                term,
                label_selector=term.label_selector
                and term.label_selector.narrowed(term.match_label_keys, labels, "In").narrowed(
                    term.mismatch_label_keys, labels, "NotIn"
                ),
            )
            for term in affinity.required
        )
        return replace(affinity, required=terms)

    spreads = tuple(
        replace(
            rule,
            label_selector=rule.label_selector
            and rule.label_selector.narrowed(rule.match_label_keys, labels, "In"),
        )
        for rule in spec.topology_spread_constraints
    )
    affinity = replace(
        spec.affinity,
        pod_affinity=merged(spec.affinity.pod_affinity),
        pod_anti_affinity=merged(spec.affinity.pod_anti_affinity),
    )
    return replace(spec, affinity=affinity, topology_spread_constraints=spreads)


def _container(
    container: Container, spec: PodSpec, namespace: str, snapshot: Snapshot
) -> Container:
    limits = container.resources.limits
    # A stated limit becomes the request before any LimitRange is consulted.
    requests = limits | container.resources.requests
    for _, limit in limits_in(namespace, snapshot):
        if limit.type == "Container":
            limits, requests = limit.default | limits, limit.default_request | requests
    ports = container.ports
    if spec.host_network:
        ports = tuple(
            replace(port, host_port=port.host_port or port.container_port) for port in ports
        )
    return replace(container, resources=Resources(requests, limits), ports=ports)


def _pod_level(spec: PodSpec, stated: Resources) -> Resources:
    """A pod-level limit without a request asks for the containers' sum, or else for the limit."""
    if not stated.limits:
        return stated
    summed = requests_of(replace(spec, resources=None, overhead={}))
    implied = {name: quantity(f"{total}m") for name, total in summed.items() if is_pod_level(name)}
    return Resources(stated.limits | implied | stated.requests, stated.limits)
