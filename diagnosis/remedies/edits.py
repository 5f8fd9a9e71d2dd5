"""Typed edits. One value is both applied to a snapshot and rendered as a command."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from msgspec.structs import replace

from diagnosis.model.node import Node
from diagnosis.model.quantity import Quantity
from diagnosis.model.selectors import CORDON, Taint
from diagnosis.remedies.json_patch import POD_SPEC, Op, put
from diagnosis.scheduling.admission.limit_range import Side
from diagnosis.workloads.revisions import Revision

# Stands for a container's name where the resources are the pod-level ones.
WHOLE_POD = "the pod"


class Cost(IntEnum):
    """How reluctant a senior SRE would be. Remedies are tried, and listed, in this order."""

    STALE_POD = 5
    UNDO = 10
    TYPO = 15
    REFINE_RULE = 20
    IN_PLACE = 28
    TOLERATE = 30
    RESIZE = 32
    RELAX = 35
    UNRELATED_UNDO = 42
    UNCORDON = 45
    DEEP_CUT = 49
    LABEL = 50
    UNTAINT = 55
    RELABEL = 65
    SCALE_DOWN = 70
    DOWNTIME = 80


@dataclass(frozen=True, kw_only=True)
class Edit:
    kind: str
    # What it is about. A later edit of the same kind and topic takes its place.
    topic: str
    cost: int
    title: str
    risk: str
    # Whether it sends the pod to nodes that it was not meant for.
    far: bool = False


@dataclass(frozen=True, kw_only=True)
class NodeEdit(Edit):
    nodes: tuple[str, ...]

    def apply(self, node: Node) -> Node:
        raise NotImplementedError

    def words(self) -> tuple[str, ...]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class LabelNodes(NodeEdit):
    kind: str = "label-node"
    key: str
    value: str
    overwrite: bool

    def apply(self, node: Node) -> Node:
        labels = node.labels | {self.key: self.value}
        return replace(node, metadata=replace(node.metadata, labels=labels))

    def words(self) -> tuple[str, ...]:
        flags = ("--overwrite",) if self.overwrite else ()
        return ("label", "node", *self.nodes, f"{self.key}={self.value}", *flags)


@dataclass(frozen=True, kw_only=True)
class RemoveTaint(NodeEdit):
    kind: str = "remove-taint"
    taint: Taint

    def apply(self, node: Node) -> Node:
        kept = tuple(taint for taint in node.spec.taints if taint != self.taint)
        return replace(node, spec=replace(node.spec, taints=kept))

    def words(self) -> tuple[str, ...]:
        return ("taint", "node", *self.nodes, f"{self.taint}-")


@dataclass(frozen=True, kw_only=True)
class Uncordon(NodeEdit):
    kind: str = "uncordon"

    def apply(self, node: Node) -> Node:
        # The node controller lifts the taint that mirrors the cordon.
        kept = tuple(taint for taint in node.spec.taints if taint.key != CORDON.key)
        return replace(node, spec=replace(node.spec, taints=kept, unschedulable=False))

    def words(self) -> tuple[str, ...]:
        return ("uncordon", *self.nodes)


@dataclass(frozen=True, kw_only=True)
class WorkloadEdit(Edit):
    def ops(self, document: Any) -> Iterator[Op]:
        """Yield the patch. Each operation is applied to `document` before the next is made."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Patch(WorkloadEdit):
    """Its indexes hold for the workload as earlier patches leave it, so none is ever superseded."""

    operations: list[Op] = field(hash=False)

    def ops(self, document: Any) -> Iterator[Op]:
        for op in self.operations:
            yield put(document, op.path, op.value) if op.op == "add" else op


@dataclass(frozen=True, kw_only=True)
class SetResources(WorkloadEdit):
    """Its topic is the resource."""

    kind: str = "set-resources"
    values: dict[tuple[str, Side], Quantity] = field(hash=False)

    def ops(self, document: Any) -> Iterator[Op]:
        spec = document["spec"]["template"]["spec"]
        places = {
            container["name"]: (group, index)
            for group in ("containers", "initContainers")
            for index, container in enumerate(spec.get(group, ()))
        }
        for (container, side), value in self.values.items():
            path = (*POD_SPEC, *places.get(container, ()), "resources", side, self.topic)
            yield put(document, path, value.text)


@dataclass(frozen=True, kw_only=True)
class SetRollingUpdate(WorkloadEdit):
    kind: str = "rollout-strategy"
    strategy: str
    settings: dict[str, int] = field(hash=False)

    def ops(self, document: Any) -> Iterator[Op]:
        yield put(document, ("spec", self.strategy, "rollingUpdate"), self.settings)


@dataclass(frozen=True, kw_only=True)
class Scale(WorkloadEdit):
    kind: str = "scale"
    replicas: int

    def ops(self, document: Any) -> Iterator[Op]:
        yield put(document, ("spec", "replicas"), self.replicas)


@dataclass(frozen=True, kw_only=True)
class UndoRollout(Edit):
    kind: str = "rollback"
    revision: Revision = field(hash=False)


@dataclass(frozen=True, kw_only=True)
class DeletePods(Edit):
    kind: str = "delete-pod"
    pods: tuple[str, ...]
