"""Where a pod's request comes from."""

from diagnosis.causes.situation import Situation
from diagnosis.model.pod import Container, Pod, PodSpec
from diagnosis.model.quantity import is_countable, spell
from diagnosis.model.requests import is_pod_level
from diagnosis.scheduling.admission.limit_range import limits_in
from diagnosis.wording import listing


def origin(situation: Situation, pod: Pod, resource: str) -> tuple[str, bool]:
    """Say whose request it is, and whether that would surprise someone reading the manifest."""
    spec = pod.spec
    parts = []
    if spec.resources and resource in spec.resources.requests and is_pod_level(resource):
        parts.append(f"the pod-level request of {spec.resources.requests[resource]}")
        plain = False
    else:
        counted = [(c, _source(situation, pod, c, resource)) for c in _counted(spec, resource)]
        several = len(counted) > 1 or resource in spec.overhead
        for container, source in counted:
            amount = f"{container.resources.requests[resource]} for " if several else ""
            parts.append(f"{amount}{_role(container, spec)} {container.name}{source}")
        plain = all(c in spec.containers and not source for c, source in counted)
    if resource in spec.overhead:
        parts.append(
            f"{spec.overhead[resource]} overhead of RuntimeClass {spec.runtime_class_name}"
        )
    if len(parts) > 1:
        return f"That adds up from {listing(parts, 4)}.", True
    return f"That comes from {''.join(parts)}.", not plain


def _counted(spec: PodSpec, resource: str) -> list[Container]:
    """List the containers that run together at the pod's hungriest moment, largest first."""

    def asked(container: Container) -> int:
        stated = container.resources.requests.get(resource)
        return stated.milli if stated else 0

    sidecars: list[Container] = []
    moments = []
    for container in spec.init_containers:
        if container.is_sidecar:
            sidecars.append(container)
        else:
            moments.append([container, *sidecars])
    peak = max(
        [[*spec.containers, *sidecars], *moments], key=lambda moment: sum(map(asked, moment))
    )
    return sorted(filter(asked, peak), key=asked, reverse=True)


def _role(container: Container, spec: PodSpec) -> str:
    if container.is_sidecar:
        return "sidecar"
    return "container" if container in spec.containers else "init container"


def _source(situation: Situation, pod: Pod, container: Container, resource: str) -> str:
    value = container.resources.requests[resource]
    equals_limit = container.resources.limits.get(resource) == value and not is_countable(resource)
    template = situation.template_of(pod) or (
        situation.workload and situation.workload.spec.template
    )
    if template:
        stated = next((c for c in template.spec.all_containers if c.name == container.name), None)
        if stated is None:
            return " (injected at admission)"
        if resource in stated.resources.requests:
            return ""
        if resource in stated.resources.limits:
            return " (it sets only a limit, which is copied to the request)" if equals_limit else ""
    elif not _defaulted(pod, container, resource):
        return " (equal to its limit, as when only a limit is set)" if equals_limit else ""
    for name, limit in limits_in(pod.namespace, situation.snapshot):
        if limit.default_request.get(resource) == value:
            return f" (it sets none, so this is the default of LimitRange {name})"
    return " (it sets none, so admission filled this in)"


def _defaulted(pod: Pod, container: Container, resource: str) -> bool:
    """Read LimitRanger's note: "... set: cpu, memory request for container app; ..."."""
    for clause in pod.metadata.annotations.limit_ranger.partition(": ")[2].split("; "):
        resources, _, owner = clause.partition(" request for ")
        if owner.endswith(f"container {container.name}") and resource in resources.split(", "):
            return True
    return False


def stated_total(spec: PodSpec, resource: str, total: int) -> str:
    """Spell a pod's request as its manifest does, so that the reader can search for it."""
    stated = (container.resources.requests.get(resource) for container in spec.all_containers)
    return next(
        (str(each) for each in stated if each and each.milli == total), spell(resource, total)
    )
