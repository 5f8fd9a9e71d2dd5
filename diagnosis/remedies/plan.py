"""A set of edits, and the workload that they would leave."""

from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from diagnosis.causes.situation import Situation
from diagnosis.model.kinds import from_builtins, to_builtins
from diagnosis.model.pod import Pod, Template
from diagnosis.model.snapshot import Snapshot, Unknowable
from diagnosis.model.workload import Workload, WorkloadSpec
from diagnosis.remedies import json_patch
from diagnosis.remedies.edits import Edit, NodeEdit, Patch, UndoRollout, WorkloadEdit
from diagnosis.remedies.json_patch import Op
from diagnosis.scheduling.admission.factory import PodFactory

E = TypeVar("E", bound=Edit)
# Stands for the hash that the controller would give an edited template.
EDITED = "edited"
_FAR = 18


class Plan:
    def __init__(self, situation: Situation, edits: tuple[Edit, ...] = ()) -> None:
        self.situation, self.edits = situation, edits

    def plus(self, edit: Edit) -> "Plan":
        superseded = () if isinstance(edit, Patch) else self.of(type(edit), edit.topic)
        kept = (each for each in self.edits if each not in superseded)
        return Plan(self.situation, (*kept, edit))

    def of(self, kind: type[E], topic: str | None = None) -> list[E]:
        return [e for e in self.edits if isinstance(e, kind) and topic in (None, e.topic)]

    @property
    def cost(self) -> int:
        """That of its worst edit, and a little for each further one."""
        return max((edit.cost + _FAR * edit.far for edit in self.edits), default=0) + 4 * len(
            self.edits
        )

    @property
    def shape(self) -> frozenset[tuple[str, str]]:
        """What it does, whichever nodes or numbers it does it with."""
        return frozenset((edit.kind, edit.topic) for edit in self.edits)

    @cached_property
    def original(self) -> Workload:
        """A bare pod is edited as if it were the template of a workload."""
        subject = self.situation.subject
        if isinstance(subject, Pod):
            return Workload(
                subject.metadata, WorkloadSpec(Template(subject.metadata, subject.spec))
            )
        assert isinstance(subject, Workload)
        return subject

    @cached_property
    def _patched(self) -> tuple[Any, list[Op]]:
        document, ops = {"spec": to_builtins(self.original.spec)}, []
        for edit in self.of(WorkloadEdit):
            for op in edit.ops(document):
                # The document takes a copy, as later operations may write into this value.
                json_patch.apply(document, op._replace(value=to_builtins(op.value)))
                ops.append(op)
        return document, ops

    @property
    def ops(self) -> list[Op]:
        return self._patched[1]

    @cached_property
    def workload(self) -> Workload:
        spec = (
            from_builtins(self._patched[0]["spec"], WorkloadSpec)
            if self.ops
            else self.original.spec
        )
        for undo in self.of(UndoRollout):
            spec = replace(spec, template=undo.revision.template)
        return replace(self.original, spec=spec)

    @property
    def edits_template(self) -> bool:
        return any(op.path[1] == "template" for op in self.ops)

    @property
    def must_recreate(self) -> bool:
        """Of what we edit, a pod takes only new tolerations, and a Job's template takes nothing."""
        kinds = {edit.kind for edit in self.of(WorkloadEdit)}
        if isinstance(self.situation.subject, Pod):
            return bool(kinds - {"add-toleration"})
        return self.is_immutable and bool(kinds)

    @property
    def is_immutable(self) -> bool:
        return self.situation.subject.kind in ("Pod", "Job")

    @property
    def revision(self) -> str:
        """The label of the revision that the workload would then roll out."""
        if undo := self.of(UndoRollout):
            return undo[0].revision.label
        current = self.situation.history.current
        return EDITED if self.edits_template else current.label if current else ""

    def with_node_edits(self, snapshot: Snapshot) -> Snapshot:
        for edit in self.of(NodeEdit):
            snapshot = snapshot.updated(
                edit.apply(snapshot.nodes[name].node) for name in edit.nodes
            )
        return snapshot

    def make(self, template: Template, name: str, revision: str, node: str = "") -> tuple[Pod, str]:
        """Return the pod as admitted, and why that is not certain, if it is not."""
        situation = self.situation
        if isinstance(situation.subject, Pod):
            return replace(situation.subject, spec=template.spec), ""
        try:
            return situation.factory.make(template, name, revision, node), ""
        except Unknowable as gap:
            plain = PodFactory(self.original, situation.snapshot)
            return plain.make(template, name, revision, node), str(gap)

    def remake(self, like: Pod) -> Pod:
        """Return the pod that would take this one's place."""
        node = like.spec.pinned_to if self.original.kind == "DaemonSet" else ""
        return self.make(self.workload.spec.template, like.name, self.revision, node)[0]
