"""A workload as some edits would leave it, before any controller has acted on them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from diagnosis.model.doubts import Doubt
from diagnosis.model.kinds import from_builtins, to_builtins
from diagnosis.model.pod import Pod, Template
from diagnosis.model.workload import WorkloadSpec
from diagnosis.scheduling.admission.factory import PodFactory
from diagnosis.simulation import json_patch
from diagnosis.simulation.edits import AddToleration, Edit, SpecEdit, UndoRollout, WorkloadEdit
from diagnosis.simulation.json_patch import Op
from diagnosis.workloads.state import WorkloadState

# Stands for the hash that the controller would give an edited template.
_NEW_REVISION = "edited"


def patch(document: Any, edits: Iterable[SpecEdit]) -> list[Op]:
    """Make the edits in a workload's manifest, and return the JSON patch that does the same."""
    ops = []
    for op in (op for edit in edits for op in edit.ops(document)):
        # The document takes a copy, as later operations may write into this value.
        json_patch.apply(document, op._replace(value=to_builtins(op.value)))
        ops.append(op)
    return ops


class EditedWorkload:
    def __init__(self, state: WorkloadState, edits: Iterable[Edit] = ()) -> None:
        """Edits to anything else are ignored."""
        self.state = state
        self.edits = [e for e in edits if isinstance(e, WorkloadEdit) and e.workload == state.ref]
        self._spec_edits = [edit for edit in self.edits if isinstance(edit, SpecEdit)]
        # The JSON patch that has the same effect.
        self.ops: list[Op] = []
        spec = self._patched() if self._spec_edits else state.workload.spec
        self.edits_template = any(op.path[1] == "template" for op in self.ops)
        current = state.history.current
        # The label of the revision that it then rolls out.
        self.revision = _NEW_REVISION if self.edits_template else current.label if current else ""
        for undo in (edit for edit in self.edits if isinstance(edit, UndoRollout)):
            spec = replace(spec, template=undo.revision.template)
            self.revision = _NEW_REVISION if undo.keeps_restart else undo.revision.label
        self.workload = replace(state.workload, spec=spec)

    def _patched(self) -> WorkloadSpec:
        document = {"spec": to_builtins(self.state.workload.spec)}
        self.ops = patch(document, self._spec_edits)
        return from_builtins(document["spec"], WorkloadSpec)

    @property
    def must_recreate(self) -> bool:
        """Whether the API refuses these edits for an existing object."""
        adapter = self.state.adapter
        return adapter.fixed_template and not all(
            isinstance(edit, AddToleration) and adapter.accepts_new_tolerations
            for edit in self._spec_edits
        )

    @cached_property
    def factory(self) -> PodFactory:
        return PodFactory.of(self.state)

    def make(
        self, template: Template, name: str, revision: str, node: str = ""
    ) -> tuple[Pod, Doubt | None]:
        """Return a pod as it would be admitted, and why that is not certain, if it is not."""
        if bare_pod := self.state.bare_pod:
            return replace(bare_pod, spec=template.spec), None
        return self.factory.make(template, name, revision, node)

    def remake(self, like: Pod) -> Pod:
        """Return the pod that would take this one's place."""
        node = like.spec.pinned_to if self.state.adapter.one_pod_per_node else ""
        return self.make(self.workload.spec.template, like.name, self.revision, node)[0]
