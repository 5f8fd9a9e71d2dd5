"""Which workload owns a pod, and which pods a workload has."""

from collections import defaultdict
from collections.abc import Iterable

from diagnosis.model.kinds import outer_owner
from diagnosis.model.meta import Annotations, Object, Ref
from diagnosis.model.pod import Pod
from diagnosis.model.selectors import LabelSelector
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import CustomOwner, Deployment, Workload
from diagnosis.workloads.adapters import adapter_for, adapter_for_owner
from diagnosis.workloads.adapters.base import TEMPLATE_HASH


def lineage(snapshot: Snapshot, obj: Object) -> list[Object]:
    """List the workloads above an object from the top down, and then the object itself."""
    chain = [obj]
    while (owner := _owner(snapshot, chain[0])) and all(owner is not each for each in chain):
        chain.insert(0, owner)
    return chain


def subject_of(snapshot: Snapshot, ref: Ref) -> Ref:
    """Return what a report about this object is about: the top of its owners, or else itself."""
    obj = snapshot.lookup(ref)
    if not isinstance(obj, Pod | Workload):
        return ref
    top = lineage(snapshot, obj)[0]
    # A workload with rollouts of its own stays a subject, as one operator's object may own many.
    return (None if adapter_for(top.kind).revision_type else outer_owner(top)) or top.ref


def holder_of(snapshot: Snapshot, pod: Pod) -> Ref:
    """Like `subject_of`, but it also names a workload that was not read."""
    subject, owner = subject_of(snapshot, pod.ref), pod.controller
    if subject != pod.ref or not (owner and adapter_for_owner(owner)):
        return subject
    name = owner.name.removesuffix(f"-{pod.labels.get(TEMPLATE_HASH)}")
    return Ref(owner.kind if name == owner.name else "Deployment", pod.namespace, name)


def owner_of(snapshot: Snapshot, obj: Object) -> Object | None:
    """Return the CronJob, the Rollout or the operator's object that controls this one."""
    ref = outer_owner(obj)
    return snapshot.lookup(ref) if ref else None


def is_rollout(obj: Object) -> bool:
    return isinstance(obj, CustomOwner) and obj.is_rollout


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
    if isinstance(workload, Pod):
        return [workload]
    if not isinstance(workload, Workload):
        pods = (pod for each in snapshot.members(workload.ref) for pod in pods_of(snapshot, each))
        return sorted((p for p in pods if not p.finished), key=lambda p: (p.created, p.name))
    namespace = workload.namespace
    placed = snapshot.bound(namespace, workload.spec.selector or LabelSelector())
    waiting = snapshot.remember(
        ("waiting by owner", namespace),
        lambda: _by_owner(snapshot, (p for p in snapshot.waiting if p.namespace == namespace)),
    )
    owned = _by_owner(snapshot, placed).get(workload.ref, []) + waiting.get(workload.ref, [])
    return sorted(owned, key=lambda pod: (pod.created, pod.name))


def _by_owner(snapshot: Snapshot, pods: Iterable[Pod]) -> dict[Ref, list[Pod]]:
    found = defaultdict(list)
    for pod in pods:
        for owner in lineage(snapshot, pod)[:-1]:
            found[owner.ref].append(pod)
    return found


def annotations_for(snapshot: Snapshot, subject: Ref) -> list[Annotations]:
    """List those that apply to a subject: its own first, and its namespace's last."""
    found = snapshot.lookup(subject)
    # An operator's object is never read, so the newest thing that it owns speaks for it.
    own = snapshot.members(subject)[-1] if isinstance(found, CustomOwner) else found
    namespace = snapshot.lookup(Ref("Namespace", "", subject.namespace))
    return [each.metadata.annotations for each in (own, namespace) if each]
