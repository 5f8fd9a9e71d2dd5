"""A workload that nothing manages: the same as `kubectl rollout undo --to-revision`."""

import asyncio

from bot.actions.notices import Paragraph
from bot.actions.rollback.changes import annotation_changes, template_changes
from bot.actions.rollback.plan import RollbackPlan
from bot.actions.rollback.record import Native
from bot.actions.rollback.target import RollbackTarget
from bot.cluster.client import ApiClient
from bot.cluster.errors import Conflict, Rejected
from bot.cluster.objects import path_of
from bot.cluster.plain import Json, dig
from bot.cluster.templates import template_digest
from bot.cluster.workloads import LiveWorkload

# Flux takes over, and so can later remove, the fields of a manager that starts with "kubectl".
FIELD_MANAGER = "kubectl-whypending"
# A Deployment keeps these, and takes its other annotations from the earlier ReplicaSet.
_KEPT = {
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/revision-history",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
    "deprecated.deployment.rollback.to",
}
_AFTER_A_CHANGE = Paragraph(
    "Only the cluster changed. If the manifest is in Git, the bad change is still there: "
    "git revert that commit before the next deploy."
)
_AFTER_A_RESTART = Paragraph(
    "This undoes only the restart, so Git needs no change. Before you restart it again, fix what "
    "blocked the new pod."
)


def plan(api: ApiClient, target: RollbackTarget) -> RollbackPlan:
    return RollbackPlan(
        via=Native(),
        lock=("workload", target.workload.uid),
        changes=template_changes(target.workload.template, target.template),
        annotation_changes=annotation_changes(target.workload.annotations, _annotations(target)),
        lasting_fix=_AFTER_A_RESTART if target.is_of_a_restart else _AFTER_A_CHANGE,
        good_template=template_digest(target.template),
        act=lambda _: apply(api, target),
    )


async def apply(api: ApiClient, target: RollbackTarget) -> None:
    workload = target.workload
    # Not the resourceVersion, which changes with every status update.
    patch: list[Json] = [
        {"op": "test", "path": "/metadata/uid", "value": workload.uid},
        {"op": "test", "path": "/metadata/generation", "value": workload.generation},
        {"op": "replace", "path": "/spec/template", "value": target.template},
    ]
    if workload.adapter.undo_restores_annotations:
        patch.append({"op": "add", "path": "/metadata/annotations", "value": _annotations(target)})
    path = path_of(workload.ref)
    try:
        await asyncio.to_thread(api.patch, path, patch, "json", field_manager=FIELD_MANAGER)
    except Rejected:
        # The server does not say whether one of the two tests failed.
        current = await LiveWorkload.read(api, workload.ref, workload.uid)
        if not current or current.generation != workload.generation:
            raise Conflict(f"{workload.ref} changed at the last moment.") from None
        raise


def _annotations(target: RollbackTarget) -> Json:
    """Return the workload's own annotations after the undo."""
    current = target.workload.annotations
    if not target.workload.adapter.undo_restores_annotations:
        return current
    earlier = dig(target.earlier, "metadata", "annotations") or {}
    kept = {key: value for key, value in current.items() if key in _KEPT}
    return kept | {key: value for key, value in earlier.items() if key not in _KEPT}
