"""What the workload's own history adds: a change, a stale pod, old pods in the way."""

from datetime import timedelta

from diagnosis.causes.explanation import Explanation
from diagnosis.causes.situation import Situation
from diagnosis.model.pod import Pod
from diagnosis.model.workload import Deployment
from diagnosis.scheduling.filters.run import Checks
from diagnosis.wording import listing
from diagnosis.workloads.changes import Change, changes
from diagnosis.workloads.pods import rollout_limits

# A pod born later than this after a rollout is no part of it.
_ROLLOUT_SPAN = timedelta(minutes=30)


def bearing_on(cause: Explanation, found: list[Change]) -> list[Change]:
    """Keep the changes that touch what is failing."""
    related = [change for change in found if cause.code in change.codes]
    if cause.code in ("image-pull", "container-config", "init-container"):
        return [
            change for change in related if change.container in ("", cause.topic) or not cause.topic
        ]
    if cause.code in ("insufficient-resource", "resource-not-advertised", "sandbox"):
        return [
            c
            for c in related
            if not c.container or (cause.topic and c.field.startswith(cause.topic))
        ]
    return related


def culprits(situation: Situation, pod: Pod | None, cause: Explanation) -> list[Change]:
    """List the latest rollout's changes that could be the cause, unless it is long settled."""
    history = situation.history
    if history.current is None or (pod and history.is_old(pod)):
        return []
    began = history.rolled_out_at()
    born = pod.metadata.creation_timestamp if pod else situation.now
    recent = began and born and born - began < _ROLLOUT_SPAN
    unfinished = any(map(history.is_old, situation.pods)) or not history.ran(history.current)
    return bearing_on(cause, situation.changes) if recent or unfinished else []


def backstory(situation: Situation, pod: Pod | None, cause: Explanation) -> str:
    """Return a sentence to go before the cause, or nothing."""
    history = situation.history
    if history.current is None:
        return ""
    if pod and history.is_old(pod):
        made_from = history.of(pod)
        mended = (
            bearing_on(cause, changes(made_from.template, history.current.template))
            if made_from
            else []
        )
        if not mended:
            return ""
        stays = (
            ""
            if isinstance(situation.subject, Deployment)
            else f", but {pod.name} is older and has not been replaced"
        )
        return f"The template has since {listing((c.phrase for c in mended), 2)}{stays}."
    if blamed := culprits(situation, pod, cause):
        return f"Revision {history.current.number} {listing((c.phrase for c in blamed), 2)}."
    return ""


def blocked_by_own_pods(situation: Situation, pod: Pod | None) -> str:
    """Describe a rollout that waits for the very pods that it is meant to replace."""
    history, workload = situation.history, situation.workload
    if not workload or not situation.rolling or pod is None or history.is_old(pod):
        return ""
    old = [
        each
        for each in situation.pods
        if history.is_old(each) and each.spec.node_name and each.live
    ]
    if not old or workload.kind == "StatefulSet":
        return ""
    emptied = situation.snapshot.updated(delete=[each.ref for each in old])
    if not any(map(Checks(pod, emptied).fits, emptied.nodes.values())):
        return ""
    _, unavailable = rollout_limits(workload, situation.wanted)
    if len(old) == 1 and not unavailable:
        return (
            "The rollout is blocked by its own old pod: with maxUnavailable at 0, that may not stop"
            " until a new one is ready."
        )
    allowed = "no more" if unavailable else "none"
    return (
        f"The rollout is blocked by its own old pods: with maxUnavailable at {unavailable},"
        f" {allowed} may stop until a new one is ready."
    )
