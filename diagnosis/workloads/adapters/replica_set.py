"""A ReplicaSet that no Deployment owns."""

from diagnosis.workloads.adapters.base import WorkloadAdapter


class ReplicaSetAdapter(WorkloadAdapter):
    short_name = "rs"
    scalable = True
