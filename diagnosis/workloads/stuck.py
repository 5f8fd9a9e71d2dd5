"""Which workloads are stuck."""

from diagnosis.model.kinds import KINDS
from diagnosis.model.meta import Object, Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.workloads.adapters import WORKLOAD_KINDS, adapter_for
from diagnosis.workloads.owners import pods_of, subject_of


def stuck_subjects(snapshot: Snapshot) -> list[Ref]:
    """List the workloads and bare pods that have a Pending pod, or lack one that they want."""
    stuck = {subject_of(snapshot, pod.ref) for pod in snapshot.all(Pod) if pod.pending}
    for kind in () if "Pod" in snapshot.unread else WORKLOAD_KINDS:
        others = [each for each in snapshot.all(KINDS[kind].type) if each.ref not in stuck]
        stuck.update(each.ref for each in others if _lacks_pods(snapshot, each))
    return sorted(stuck, key=lambda ref: (ref.namespace, ref.name, ref.kind))


def _lacks_pods(snapshot: Snapshot, obj: Object) -> bool:
    adapter = adapter_for(obj.kind)
    workload = adapter.as_workload(obj)
    if workload.deleting or workload.spec.suspend or not adapter.wanted(workload):
        return False
    if subject_of(snapshot, workload.ref) != workload.ref:
        return False
    pods = pods_of(snapshot, workload)
    return adapter.missing(workload, pods, snapshot) > 0 and not adapter.waits_for(workload, pods)
