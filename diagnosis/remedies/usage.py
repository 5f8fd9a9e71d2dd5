"""What a workload's pods really use, where the metrics API says, and what else a cut affects."""

from collections.abc import Mapping

from diagnosis.causes.situation import Situation
from diagnosis.model.quantity import Quantity, quantity, spell
from diagnosis.model.workload import HorizontalPodAutoscaler, PodMetrics
from diagnosis.scheduling.admission.limit_range import Side
from diagnosis.simulation.edits import WHOLE_POD
from diagnosis.wording import agree, count, joined, listing
from diagnosis.workloads.managers import autoscaler_of

# Usage is shown rounded up to these.
_STEPS = {"cpu": 1, "memory": quantity("1Mi").milli}


def _usage(situation: Situation, resource: str) -> list[dict[str, int]]:
    """Return, for each pod that has metrics, what each container and the whole pod use."""
    found = (situation.snapshot.get(PodMetrics, p.namespace, p.name) for p in situation.all_pods)
    pods = [
        {each.name: each.usage[resource].milli for each in pod.containers if resource in each.usage}
        for pod in found
        if pod
    ]
    return [used | {WHOLE_POD: sum(used.values())} for used in pods if used]


def killed_at(situation: Situation) -> dict[str, Quantity]:
    """Return the highest memory limit at which each container was last OOMKilled."""
    kills = [
        (container.name, limit)
        for pod in situation.all_pods
        for status in pod.status.container_statuses
        if (ended := status.state.terminated or status.last_state.terminated)
        and ended.reason == "OOMKilled"
        for container in pod.spec.containers
        if container.name == status.name and (limit := container.resources.limits.get("memory"))
    ]
    return dict(sorted(kills, key=lambda kill: kill[1].milli))


def is_too_small(
    situation: Situation, resource: str, values: Mapping[tuple[str, Side], Quantity]
) -> bool:
    """Whether the pods are known to need more."""
    needs = _usage(situation, resource)
    if resource == "memory":
        needs.append({name: limit.milli + 1 for name, limit in killed_at(situation).items()})
    elif not _scales_on(situation, resource):
        return False  # A container may use more cpu than it requests.
    return any(
        value.milli < used.get(container, 0)
        for used in needs
        for (container, _), value in values.items()
    )


def _scales_on(situation: Situation, resource: str) -> HorizontalPodAutoscaler | None:
    autoscaler = autoscaler_of(situation.snapshot, situation.top)
    return autoscaler if autoscaler and autoscaler.follows_request_of(resource) else None


def usage_note(situation: Situation, *resources: str) -> str:
    amounts, pods = list[str](), 0
    for resource in filter(_STEPS.__contains__, resources):
        if used := [each[WHOLE_POD] for each in _usage(situation, resource)]:
            most = -(-max(used) // _STEPS[resource]) * _STEPS[resource]
            amounts, pods = [*amounts, f"{spell(resource, most)} {resource}"], len(used)
    if not amounts:
        return ""
    use = agree(pods, "uses", "each use up to")
    return f"Right now, its {count(pods, 'running pod')} {use} {listing(amounts)}."


def cut_warnings(situation: Situation, resource: str) -> str:
    scales = ""
    if autoscaler := _scales_on(situation, resource):
        scales = (
            f"HorizontalPodAutoscaler {autoscaler.name} compares usage with this request, so it"
            " will ask for more replicas."
        )
    return joined(usage_note(situation, resource), scales)
