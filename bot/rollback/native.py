"""A workload that nothing manages: the equal of `kubectl rollout undo --to-revision`."""

import asyncio

from bot.cluster.client import Cluster, Json
from bot.cluster.errors import Conflict, Rejected
from bot.rollback.changes import annotation_changes, template_changes
from bot.rollback.manager import Plan
from bot.rollback.record import Advice, Native
from bot.rollback.workload import Undo, Workload, dig, path_of, template_digest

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
_AFTER_A_CHANGE = Advice(
    "Only the cluster changed. If the manifest is in Git, it still holds the bad change: "
    "git revert that commit before the next deploy."
)
_AFTER_A_RESTART = Advice(
    "This undoes only the restart, so Git needs no change. Restart again when a new pod can run."
)


def plan(cluster: Cluster, undo: Undo) -> Plan:
    return Plan(
        via=Native(),
        lock=("workload", undo.workload.uid),
        changes=template_changes(undo.workload.template, undo.template),
        annotation_changes=annotation_changes(undo.workload.annotations, _annotations(undo)),
        lasting_fix=_AFTER_A_RESTART if undo.is_of_a_restart else _AFTER_A_CHANGE,
        good_template=template_digest(undo.template),
        act=lambda _: apply(cluster, undo),
    )


async def apply(cluster: Cluster, undo: Undo) -> None:
    workload = undo.workload
    # Not the resourceVersion, which every change of status moves.
    patch: list[Json] = [
        {"op": "test", "path": "/metadata/uid", "value": workload.uid},
        {"op": "test", "path": "/metadata/generation", "value": workload.generation},
        {"op": "replace", "path": "/spec/template", "value": undo.template},
    ]
    if workload.ref.kind == "Deployment":
        patch.append({"op": "add", "path": "/metadata/annotations", "value": _annotations(undo)})
    path = path_of(workload.ref)
    try:
        await asyncio.to_thread(cluster.patch, path, patch, "json", field_manager=FIELD_MANAGER)
    except Rejected:
        # The server does not say that it was the precondition.
        current = await Workload.read(cluster, workload.ref, workload.uid)
        if not current or current.generation != workload.generation:
            raise Conflict(f"{workload.ref} changed at the last moment.") from None
        raise


def _annotations(undo: Undo) -> Json:
    """Return the workload's own annotations after the undo."""
    current = undo.workload.annotations
    if undo.workload.ref.kind != "Deployment":
        return current
    earlier = dig(undo.earlier, "metadata", "annotations") or {}
    kept = {key: value for key, value in current.items() if key in _KEPT}
    return kept | {key: value for key, value in earlier.items() if key not in _KEPT}
