"""A pod that no workload owns. It is edited as if it were the template of one."""

from diagnosis.model.meta import Object
from diagnosis.model.pod import Pod, Template
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import Workload, WorkloadSpec
from diagnosis.workloads.adapters.base import WorkloadAdapter


class BarePodAdapter(WorkloadAdapter):
    short_name = "po"
    runs_to_completion = True
    fixed_template = True

    def as_workload(self, subject: Object) -> Workload:
        assert isinstance(subject, Pod)
        return Workload(subject.metadata, WorkloadSpec(Template(subject.metadata, subject.spec)))

    def missing(self, workload: Workload, pods: list[Pod], snapshot: Snapshot) -> int:
        return 0
