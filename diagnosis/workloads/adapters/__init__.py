"""One adapter for each kind that owns pods. Other code asks the adapter, and tests no kind.

To add a kind of workload:

1. Add the kind of object, as docs/architecture.md says, and list its adapter here.
2. If it replaces its own pods, give it a controller in `simulation/controllers/`.
3. Add the alert label that names it to bot/alerts/webhook.py. In bot/cluster/reader.py, say whether
   it is read as a neighbour.
"""

from diagnosis.model.kinds import group_kind_of
from diagnosis.model.meta import GroupKind, Owner
from diagnosis.workloads.adapters.bare_pod import BarePodAdapter
from diagnosis.workloads.adapters.base import WorkloadAdapter
from diagnosis.workloads.adapters.daemon_set import DaemonSetAdapter
from diagnosis.workloads.adapters.deployment import DeploymentAdapter
from diagnosis.workloads.adapters.job import JobAdapter
from diagnosis.workloads.adapters.replica_set import ReplicaSetAdapter
from diagnosis.workloads.adapters.stateful_set import StatefulSetAdapter

ADAPTERS: dict[GroupKind, WorkloadAdapter] = {
    GroupKind("apps", "Deployment"): DeploymentAdapter(),
    GroupKind("apps", "StatefulSet"): StatefulSetAdapter(),
    GroupKind("apps", "DaemonSet"): DaemonSetAdapter(),
    GroupKind("batch", "Job"): JobAdapter(),
    GroupKind("apps", "ReplicaSet"): ReplicaSetAdapter(),
}
WORKLOAD_KINDS = tuple(key.kind for key in ADAPTERS)

_BY_KIND = {key.kind: adapter for key, adapter in ADAPTERS.items()} | {"Pod": BarePodAdapter()}


def adapter_for(kind: str) -> WorkloadAdapter:
    """Return the adapter of a kind that a snapshot holds: a workload's, or Pod."""
    return _BY_KIND[kind]


def adapter_for_owner(owner: Owner | None) -> WorkloadAdapter | None:
    """Return None for an owner that is none of these workloads, even if its kind has their name."""
    return ADAPTERS.get(group_kind_of(owner)) if owner else None
