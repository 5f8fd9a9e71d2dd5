"""DaemonSets."""

from math import ceil

from msgspec.structs import replace

from diagnosis.model.node import NodeState
from diagnosis.model.pod import PodSpec
from diagnosis.model.selectors import node_tolerations
from diagnosis.model.workload import ControllerRevision, RollingUpdate, Strategy, Workload
from diagnosis.workloads.adapters.base import (
    RolloutLimits,
    WorkloadAdapter,
    in_pods,
    limits_that_allow_progress,
)


def runs_on(spec: PodSpec, node: NodeState) -> bool:
    """Whether a DaemonSet wants a pod on a node. Pass the spec that `pod_spec` returns."""
    return spec.node_name in ("", node.name) and node.is_open_to(spec)


class DaemonSetAdapter(WorkloadAdapter):
    short_name = "ds"
    revision_type = ControllerRevision
    rolled_out_counts = ("numberReady",)
    strategy_field = "updateStrategy"
    can_surge = True
    one_pod_per_node = True

    def wanted(self, workload: Workload) -> int:
        return workload.status.desired_number_scheduled

    def strategy(self, workload: Workload) -> Strategy:
        return workload.spec.update_strategy

    def rollout_limits(self, workload: Workload, replicas: int) -> RolloutLimits:
        stated = self.strategy(workload).rolling_update or RollingUpdate()
        surge = ceil(in_pods(stated.max_surge, 0, replicas))
        unavailable = ceil(in_pods(stated.max_unavailable, 1, replicas))
        return limits_that_allow_progress(surge, unavailable, replicas, stated.max_unavailable)

    def replaces_stuck_pods(self, workload: Workload) -> bool:
        return self.strategy(workload).type != "OnDelete"

    def pod_spec(self, template: PodSpec) -> PodSpec:
        names = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
        names += ["network-unavailable"] if template.host_network else []
        added = node_tolerations("NoExecute", "not-ready", "unreachable")
        added += node_tolerations("NoSchedule", *names)
        return replace(template, tolerations=template.tolerations + added)
