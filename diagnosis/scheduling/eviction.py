"""Whether the eviction API lets a pod go, as far as disruption budgets decide that."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.policy import PodDisruptionBudget
from diagnosis.model.snapshot import Snapshot
from diagnosis.workloads.adapters import adapter_for
from diagnosis.workloads.adapters.base import in_pods
from diagnosis.workloads.owners import lineage


class Allowance(NamedTuple):
    """A budget, with the ready pods that it has and needs."""

    budget: PodDisruptionBudget
    ready: int
    needed: int


class Hold(NamedTuple):
    pod: Ref
    node: str
    # The API refuses every eviction of a pod that has several budgets.
    budgets: Sequence[Allowance]


def covers(budget: PodDisruptionBudget, pod: Pod) -> bool:
    selector = budget.spec.selector
    return (
        budget.namespace == pod.namespace and selector is not None and selector.matches(pod.labels)
    )


def ready_pods_needed(budget: PodDisruptionBudget, pods: list[Pod], snapshot: Snapshot) -> int:
    """`pods` are those that it covers."""
    spec, ready = budget.spec, sum(each.ready for each in pods)
    if isinstance(spec.min_available, int):
        return spec.min_available
    tops = {top.ref: top for pod in pods for top in lineage(snapshot, pod)[:1]}.values()
    adapters = [adapter_for(top.kind) for top in tops]
    # Earlier snapshots lack its rule, and an operator's object does not show how many it wants.
    if (spec.min_available, spec.max_unavailable) == (None, None) or not all(
        a.scalable for a in adapters
    ):
        return ready - budget.status.disruptions_allowed
    wanted = sum(a.wanted(a.as_workload(top)) for a, top in zip(adapters, tops, strict=True))
    if spec.max_unavailable is None:
        return ceil(in_pods(spec.min_available, 0, wanted))
    return max(wanted - ceil(in_pods(spec.max_unavailable, 0, wanted)), 0)


def may_evict(budgets: Sequence[Allowance], *, ready: bool) -> bool:
    if len(budgets) != 1:
        return not budgets
    budget, healthy, needed = budgets[0]
    always = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    return healthy > needed or (not ready and (always or healthy >= needed > 0))
