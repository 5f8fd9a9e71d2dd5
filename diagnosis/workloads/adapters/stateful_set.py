"""StatefulSets."""

from itertools import count

from diagnosis.model.pod import Pod
from diagnosis.model.workload import ControllerRevision, Strategy, Workload
from diagnosis.workloads.adapters.base import WorkloadAdapter


def is_ordered(stateful_set: Workload) -> bool:
    """Whether it creates and replaces a pod only while all the pods before it are ready."""
    return stateful_set.spec.pod_management_policy != "Parallel"


def pod_name(stateful_set: Workload, index: int) -> str:
    return f"{stateful_set.name}-{stateful_set.spec.ordinals.start + index}"


class StatefulSetAdapter(WorkloadAdapter):
    short_name = "sts"
    revision_type = ControllerRevision
    strategy_field = "updateStrategy"
    scalable = True
    stateful = True

    def waits_for(self, workload: Workload, pods: list[Pod]) -> Pod | None:
        return next((pod for pod in pods if not pod.ready), None) if is_ordered(workload) else None

    def next_pod_name(self, workload: Workload, pods: list[Pod]) -> str:
        taken = {pod.name for pod in pods}
        return next(name for index in count() if (name := pod_name(workload, index)) not in taken)

    def strategy(self, workload: Workload) -> Strategy:
        return workload.spec.update_strategy

    def replaces_stuck_pods(self, workload: Workload) -> bool:
        return not is_ordered(workload) and self.strategy(workload).type != "OnDelete"

    def needs_partition(self, workload: Workload, revision: str) -> bool:
        strategy = self.strategy(workload)
        unstated = strategy.type != "OnDelete" and strategy.rolling_update is None
        return is_ordered(workload) and unstated and revision == workload.status.current_revision

    def stopped_by_scaling(self, workload: Workload, placed: list[Pod]) -> list[Pod]:
        # It removes its highest ordinals, even when lower ones are Pending.
        kept = {pod_name(workload, index) for index in range(len(placed))}
        return [pod for pod in placed if pod.name not in kept]

    def pod_labels(self, name: str) -> dict[str, str]:
        return {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": name.rpartition("-")[2],
        }
