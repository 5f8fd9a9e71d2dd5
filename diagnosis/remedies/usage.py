"""What a workload's pods really use, where the metrics API says, and what else a cut affects."""

from collections.abc import Mapping

from diagnosis.causes.situation import Situation
from diagnosis.model.quantity import Quantity, quantity, spell
from diagnosis.model.workload import PodMetrics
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


def is_below_usage(
    situation: Situation, resource: str, values: Mapping[tuple[str, Side], Quantity]
) -> bool:
    return any(
        value.milli < used.get(container, 0)
        for used in _usage(situation, resource)
        for (container, _), value in values.items()
    )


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
    autoscaler, scales = autoscaler_of(situation.snapshot, situation.top), ""
    if autoscaler and autoscaler.follows_request_of(resource):
        scales = (
            f"HorizontalPodAutoscaler {autoscaler.name} compares usage with this request, so it"
            " will ask for more replicas."
        )
    return joined(usage_note(situation, resource), scales)
