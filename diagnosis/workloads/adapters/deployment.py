"""Deployments."""

from math import ceil, floor

from diagnosis.model.meta import condition
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import ReplicaSet, RollingUpdate, Strategy, Workload
from diagnosis.workloads.adapters.base import (
    TEMPLATE_HASH,
    RolloutLimits,
    WorkloadAdapter,
    in_pods,
    limits_that_allow_progress,
)


class DeploymentAdapter(WorkloadAdapter):
    short_name = "deploy"
    revision_type = ReplicaSet
    revision_label = TEMPLATE_HASH
    creates_pods = False
    pod_name_suffixes = (2,)
    undo_restores_annotations = True
    rolled_out_counts = ("replicas", "readyReplicas", "updatedReplicas")
    strategy_field = "strategy"
    can_surge = True
    overlaps_pods = True
    scalable = True

    def missing(self, workload: Workload, pods: list[Pod], snapshot: Snapshot) -> int:
        missing = super().missing(workload, pods, snapshot)
        failure = condition(workload.status.conditions, "ReplicaFailure")
        if not failure or failure.status != "True":
            return missing
        # A rollout's surge is missing too, and only the ReplicaSets ask for it.
        asked = sum(each.spec.replicas for each in snapshot.controlled_by(ReplicaSet, workload))
        return max(missing, asked - sum(pod.live for pod in pods))

    def strategy(self, workload: Workload) -> Strategy:
        return workload.spec.strategy

    def rollout_limits(self, workload: Workload, replicas: int) -> RolloutLimits:
        stated = self.strategy(workload).rolling_update or RollingUpdate()
        surge = ceil(in_pods(stated.max_surge, "25%", replicas))
        most = "25%" if stated.max_unavailable is None else stated.max_unavailable
        return limits_that_allow_progress(surge, floor(in_pods(most, 0, replicas)), replicas, most)

    def replaces_stuck_pods(self, workload: Workload) -> bool:
        return True
