"""Which workload owns a pod, and which pods a workload has."""

from diagnosis.model.meta import Object, Ref
from diagnosis.model.pod import Pod
from diagnosis.model.selectors import LabelSelector
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import Deployment, Workload
from diagnosis.workloads.adapters import adapter_for_owner
from diagnosis.workloads.adapters.base import TEMPLATE_HASH


def lineage(snapshot: Snapshot, obj: Object) -> list[Object]:
    """List the workloads above an object from the top down, and then the object itself."""
    chain = [obj]
    while (owner := _owner(snapshot, chain[0])) and all(owner is not each for each in chain):
        chain.insert(0, owner)
    return chain


def subject_of(snapshot: Snapshot, ref: Ref) -> Ref:
    """Return the workload at the top of an object's owners, or else the object itself."""
    obj = snapshot.lookup(ref)
    return lineage(snapshot, obj)[0].ref if obj else ref


def _owner(snapshot: Snapshot, obj: Object) -> Object | None:
    named = obj.controller
    if named is None or adapter_for_owner(named) is None:
        return None
    owner = snapshot.lookup(Ref(named.kind, obj.namespace, named.name))
    if owner is None and named.kind in snapshot.unread and TEMPLATE_HASH in obj.labels:
        # Dumps often leave the ReplicaSets out. Each is named after its Deployment.
        name = named.name.removesuffix(f"-{obj.labels[TEMPLATE_HASH]}")
        return snapshot.get(Deployment, obj.namespace, name) if name != named.name else None
    return owner if owner and obj.is_controlled_by(owner) else None


def pods_of(snapshot: Snapshot, workload: Object) -> list[Pod]:
    """List a workload's unfinished pods, oldest first. A pod is its own only pod."""
    if not isinstance(workload, Workload):
        return [workload] if isinstance(workload, Pod) else []
    namespace = workload.namespace
    candidates = snapshot.bound(namespace, workload.spec.selector or LabelSelector())
    candidates += [pod for pod in snapshot.waiting if pod.metadata.namespace == namespace]
    ref = workload.ref
    owned = [pod for pod in candidates if any(o.ref == ref for o in lineage(snapshot, pod)[:-1])]
    return sorted(owned, key=lambda pod: (pod.created, pod.name))
