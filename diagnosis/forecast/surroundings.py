"""Applies the manifests that make no pods, as the API server and its controllers would."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec.structs import replace

from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.pruning import pruned
from diagnosis.model.doubts import Doubt
from diagnosis.model.meta import Meta, Object, Ref
from diagnosis.model.node import Node, NodeSpec
from diagnosis.model.pod import Pod
from diagnosis.model.policy import (
    Limit,
    LimitRange,
    Namespace,
    QuotaStatus,
    ResourceQuota,
    ServiceAccount,
)
from diagnosis.model.scratch import Scratch
from diagnosis.model.selectors import CORDON
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import PersistentVolume, PersistentVolumeClaim, Phase
from diagnosis.scheduling.admission.new_claims import with_default_class
from diagnosis.scheduling.admission.quota import OverQuota, QuotaUsage
from diagnosis.scheduling.taints import SYSTEM_TAINTS
from diagnosis.simulation import claims
from diagnosis.simulation.drain import cordoned
from diagnosis.simulation.edits import AddNode, StatedNode
from diagnosis.simulation.new_nodes import new_node


def stored(obj: Object, snapshot: Snapshot, now: datetime) -> Object:
    """Replace the object of its name. That keeps its identity and its status."""
    live = snapshot.lookup(obj.ref)
    identity = live.metadata if live else Meta(creation_timestamp=now)
    metadata = replace(
        obj.metadata,
        uid=identity.uid,
        creation_timestamp=identity.creation_timestamp,
        owner_references=identity.owner_references,
    )
    status = {"status": live.status} if live and hasattr(live, "status") else {}
    return replace(obj, metadata=metadata, **status)


class Surroundings:
    def __init__(
        self,
        manifests: Sequence[Manifest],
        stated: Collection[Ref],
        snapshot: Snapshot,
        now: datetime,
        prune: Collection[Ref] = (),
        earlier: "Surroundings | None" = None,
    ) -> None:
        """`stated` names all the manifests of the change. `earlier` is from the step before."""
        # The nodes that get room.
        snapshot, self.opened = pruned(prune, snapshot)
        objects = [_with_the_live_node(each, snapshot) for each in manifests]
        self.opened |= {e.name for e in objects if isinstance(e, Node)}
        self.opened |= earlier.opened if earlier else set()
        namespaces = {ref.namespace for ref in stated if ref.namespace}
        namespaces |= {each.name for each in objects if isinstance(each, Namespace)}
        nodes = [e for e in objects if isinstance(e, Node) and e.name not in snapshot.nodes]
        new_claims = [
            each
            for each in objects
            if isinstance(each, PersistentVolumeClaim) and not snapshot.lookup(each.ref)
        ]
        # What binds a claim cannot change.
        others = (e for e in objects if not (isinstance(e, PersistentVolumeClaim) or e in nodes))
        self.snapshot = snapshot.updated(_defaulted(each, snapshot, now) for each in others)
        new = [name for name in namespaces if snapshot.lacks(Namespace(Meta(name)).ref)]
        self.absent = sorted(name for name in new if not self.snapshot.get(Namespace, "", name))
        self.snapshot = self.snapshot.updated([
            *(_defaulted(Namespace(Meta(name)), snapshot, now) for name in self.absent),
            *(ServiceAccount(Meta("default", name)) for name in new),
        ])  # fmt: skip
        self.snapshot = self.snapshot.updated(
            self._counted(each) for each in objects if isinstance(each, ResourceQuota)
        )
        for node in nodes:
            self.snapshot = new_node(
                AddNode(node.name, StatedNode(node=node)), self.snapshot, stated
            )
        self.snapshot = cordoned(
            (n.name for n in nodes if n.spec.unschedulable), self.snapshot, now
        )
        # The new claims whose volumes must be made, and those that a quota refuses.
        self.provisioned: dict[tuple[str, str], Doubt] = {**earlier.provisioned} if earlier else {}
        self.refused: dict[tuple[str, str], list[OverQuota]] = (
            {**earlier.refused} if earlier else {}
        )
        for claim in new_claims:
            self._create(claim, now)

    def _counted(self, stated: ResourceQuota) -> ResourceQuota:
        """The quota controller counts what exists for each entry that is new."""
        namespace = stated.namespace
        quota = self.snapshot.get(ResourceQuota, namespace, stated.name)
        assert quota
        usage = QuotaUsage(namespace, Snapshot.of([replace(quota, status=QuotaStatus())]))
        for pod in (each for each in self.snapshot.all(Pod, namespace) if not each.finished):
            usage.charge(pod.spec, 1)
        usage.charge_claims(self.snapshot.all(PersistentVolumeClaim, namespace))
        (counted,) = usage.as_objects()
        return replace(quota, status=QuotaStatus(counted.status.used | quota.status.used))

    def _create(self, stated: PersistentVolumeClaim, now: datetime) -> None:
        snapshot, key = self.snapshot, (stated.namespace, stated.name)
        metadata = replace(stated.metadata, creation_timestamp=now)
        claim = PersistentVolumeClaim(metadata, with_default_class(stated.spec, snapshot))
        usage = QuotaUsage(claim.namespace, snapshot)
        if faults := list(usage.claim_refusals([claim])):
            self.refused[key] = faults
            return
        usage.charge_claims([claim])
        self.snapshot = draft = Scratch(snapshot.updated(usage.as_objects()))
        if doubt := claims.create([claim], draft):
            self.provisioned[key] = doubt


def _with_the_live_node(manifest: Manifest, snapshot: Snapshot) -> Object:
    """The kubelet and the cloud wrote most of a node, and what is not stated stays."""
    stated, live = manifest.obj, snapshot.lookup(manifest.obj.ref)
    if not (isinstance(stated, Node) and isinstance(live, Node)):
        return stated
    is_cordoned = (stated if "unschedulable" in manifest.written else live).spec.unschedulable
    taints = live.spec.taints
    if "taints" in manifest.written:
        taints = (*stated.spec.taints, *(t for t in taints if t.key.startswith(SYSTEM_TAINTS)))
    taints = tuple(each for each in taints if is_cordoned or each.key != CORDON.key)
    metadata = replace(live.metadata, labels=live.labels | stated.labels)
    return Node(metadata, NodeSpec(taints, is_cordoned), live.status)


def _defaulted(obj: Object, snapshot: Snapshot, now: datetime) -> Object:
    match stored(obj, snapshot, now), snapshot.lookup(obj.ref):
        case Namespace(metadata) as found, live:
            # Other tools label namespaces too, and applying leaves their labels alone.
            labels = (live.labels if live else {}) | metadata.labels
            labels["kubernetes.io/metadata.name"] = found.name
            return Namespace(replace(metadata, labels=labels))
        case Node(), Node():
            return obj
        case LimitRange(spec=spec) as found, _:
            return replace(found, spec=replace(spec, limits=tuple(map(_filled, spec.limits or ()))))
        case PersistentVolume(), PersistentVolume() as live:
            return live
        case PersistentVolume() as found, _:
            return replace(found, status=Phase("Available"))
        case found, _:
            return found


def _filled(limit: Limit) -> Limit:
    if limit.type != "Container":
        return limit
    default = limit.max | limit.default
    return replace(
        limit, default=default, default_request=limit.min | default | limit.default_request
    )
