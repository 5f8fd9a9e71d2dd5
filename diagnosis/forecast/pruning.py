"""Deletes the objects that a change prunes, with all that they own."""

from collections.abc import Collection, Iterator

from diagnosis.model.meta import Object, Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import PersistentVolume, PersistentVolumeClaim
from diagnosis.model.workload import ReplicaSet, Workload
from diagnosis.scheduling.admission.quota import QuotaUsage
from diagnosis.wording import count
from diagnosis.workloads.owners import pods_of


def pruned(refs: Collection[Ref], snapshot: Snapshot) -> tuple[Snapshot, set[str]]:
    """Also name the nodes that pods have left."""
    tops = filter(None, map(snapshot.lookup, refs))
    gone = {each.ref: each for top in tops for each in _with_its_own(top, snapshot)}
    usages = {ref.namespace: QuotaUsage(ref.namespace, snapshot) for ref in gone}
    opened = set()
    for each in gone.values():
        if isinstance(each, Pod) and not each.finished:
            usages[each.namespace].charge(each.spec, -1)
            opened.add(each.spec.node_name)
        elif isinstance(each, PersistentVolumeClaim):
            usages[each.namespace].charge_claims([each], -1)
    quotas = (q for usage in usages.values() for q in usage.as_objects() if q.ref not in gone)
    return snapshot.updated(quotas, gone), opened & snapshot.nodes.keys()


def _with_its_own(obj: Object, snapshot: Snapshot) -> Iterator[Object]:
    # A finalizer keeps a volume for as long as it is bound.
    if isinstance(obj, PersistentVolume) and obj.spec.claim_ref:
        return
    # A controller makes it again.
    if (obj.kind, obj.name) == ("ServiceAccount", "default"):
        return
    yield obj
    if obj.kind == "Namespace":
        yield from (each for each in snapshot.objects() if each.namespace == obj.name)
    elif isinstance(obj, Workload):
        yield from (*snapshot.controlled_by(ReplicaSet, obj), *pods_of(snapshot, obj))
    for member in snapshot.members(obj.ref):
        yield from _with_its_own(member, snapshot) if member.ref != obj.ref else ()


def removal_warnings(refs: Collection[Ref], snapshot: Snapshot) -> Iterator[str]:
    for obj in map(snapshot.lookup, sorted(refs)):
        if isinstance(obj, PersistentVolumeClaim) and obj.spec.volume_name:
            name = f"{obj.namespace}/{obj.name}"
            yield f"This change removes claim {name}, which may delete its data."
        elif isinstance(obj, Workload) and (n := sum(p.ready for p in pods_of(snapshot, obj))):
            name = f"{obj.kind} {obj.namespace}/{obj.name}"
            yield f"This change removes {name}, which stops {count(n, 'running pod')}."
    for name in sorted(ref.name for ref in refs if ref.kind == "Namespace"):
        pods = sum(each.live for each in snapshot.all(Pod, name))
        claims = len(snapshot.all(PersistentVolumeClaim, name))
        if pods or claims:
            yield (
                f"This change removes Namespace {name}, and with it {count(pods, 'pod')} and"
                f" {count(claims, 'volume claim')}."
            )
