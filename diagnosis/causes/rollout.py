"""What the workload's own history adds: a change, an outdated pod, old pods in the way."""

from datetime import timedelta
from itertools import takewhile
from typing import assert_never

from msgspec import Struct

from diagnosis.causes.cause import Cause
from diagnosis.causes.platforms import platform_of
from diagnosis.causes.situation import Situation
from diagnosis.model.pod import Pod
from diagnosis.scheduling.codes import Code
from diagnosis.scheduling.filters.run import Checks
from diagnosis.simulation.rest import FORESEEN
from diagnosis.wording import listing
from diagnosis.workloads.changes import Change, Field, changes

# A pod created later than this after a rollout is not part of it.
_ROLLOUT_SPAN = timedelta(minutes=30)

_LIMITS = {Code.QUOTA, Code.LIMIT_RANGE, Code.SANDBOX}
_REQUESTS = {Code.INSUFFICIENT_RESOURCE, Code.RESOURCE_NOT_ADVERTISED, *_LIMITS}
_TAINTS = {Code.TAINT, Code.NODE_CORDONED, Code.NODE_NOT_READY, Code.NODE_PRESSURE}
# What a pod can meet after a rule sends it to other nodes.
_OTHER_NODES = {Code.VOLUME_NODE_CONFLICT, Code.INSUFFICIENT_RESOURCE, Code.TOO_MANY_PODS, *_TAINTS}
_STARTING = {Code.CONTAINER_CONFIG, Code.INIT_CONTAINER}
_CHOOSE_THE_PLATFORM = (Field.NODE_SELECTOR, Field.NODE_AFFINITY, Field.TOLERATIONS)
_VOLUMES = {
    Code.PVC_MISSING, Code.PVC_UNBOUND, Code.NO_MATCHING_VOLUME, Code.VOLUME_NODE_CONFLICT,
    Code.VOLUME_IN_USE, Code.VOLUME_LIMIT, Code.VOLUME_MOUNT, Code.ADMISSION,
}  # fmt: skip


def _possible_codes(change: Change) -> set[Code]:
    """List the causes that a change can lead to."""
    match change.field:
        case Field.IMAGE:
            return {Code.IMAGE_PULL, *_STARTING}
        case Field.REQUEST | Field.POD_LEVEL_REQUEST:
            return _REQUESTS
        case Field.LIMIT:
            return {Code.INIT_CONTAINER, *(_REQUESTS if change.implies_request else _LIMITS)}
        case Field.HOST_PORTS | Field.HOST_NETWORK:
            return {Code.HOST_PORT, Code.ADMISSION}
        case Field.ENV_SOURCES:
            return _STARTING
        case Field.NODE_SELECTOR:
            return {Code.NODE_SELECTOR, *_OTHER_NODES}
        case Field.NODE_AFFINITY:
            return {Code.NODE_AFFINITY, *_OTHER_NODES}
        case Field.POD_AFFINITY:
            return {Code.POD_AFFINITY}
        case Field.POD_ANTI_AFFINITY:
            return {Code.POD_ANTI_AFFINITY}
        case Field.TOPOLOGY_SPREAD:
            return {Code.TOPOLOGY_SPREAD}
        case Field.LABEL:
            return {Code.POD_AFFINITY, Code.POD_ANTI_AFFINITY, Code.TOPOLOGY_SPREAD}
        case Field.TOLERATIONS:
            return _TAINTS
        case Field.VOLUME:
            return _VOLUMES
        case Field.RESOURCE_CLAIMS:
            return {Code.DEVICE_CLAIM}
        case Field.SCHEDULING_GATES:
            return {Code.SCHEDULING_GATE}
        case Field.IMAGE_PULL_SECRETS:
            return {Code.IMAGE_PULL}
        case Field.SCHEDULER_NAME:
            return {Code.NO_SCHEDULER}
        case Field.NODE_NAME:
            return {Code.KUBELET_SILENT, Code.VOLUME_MOUNT}
        case Field.RUNTIME_CLASS:
            return {Code.ADMISSION, *_REQUESTS}
        case Field.PRIORITY_CLASS:
            return {Code.QUOTA, Code.ADMISSION}
        case Field.SERVICE_ACCOUNT:
            return {Code.IMAGE_PULL, Code.ADMISSION}
        case Field.RESTART:
            return set()
        case _:
            assert_never(change.field)


def related_to(cause: Cause, found: list[Change]) -> list[Change]:
    """Keep the changes that touch what is failing."""
    return [
        change
        for change in found
        if (cause.code in _possible_codes(change) and cause.could_come_from(change))
        or (change.field in _CHOOSE_THE_PLATFORM and platform_of(cause))
    ]


class ChangedByRollout(Struct, frozen=True):
    """A rollout since the last good revision made changes that could be the cause."""

    # None for one that is only foreseen.
    revision: int | None
    changes: list[Change]

    @property
    def message(self) -> str:
        who = f"Revision {self.revision}" if self.revision else "This manifest"
        return f"{who} {listing((c.phrase for c in self.changes), 2)}."


def changed_by_rollout(
    situation: Situation, pod: Pod | None, cause: Cause
) -> ChangedByRollout | None:
    history = situation.history
    if history.current is None or (pod and history.is_old(pod)):
        return None
    began = history.rolled_out_at()
    created = pod.metadata.creation_timestamp if pod else situation.now
    recent = began and created and created - began < _ROLLOUT_SPAN
    unfinished = any(map(history.is_old, situation.all_pods)) or not history.ran(history.current)
    suspects = related_to(cause, situation.changes) if recent or unfinished else []
    if not suspects:
        return None
    first = _first_with(suspects, situation)
    foreseen = history.current.source.metadata.uid == FORESEEN and first == history.current.number
    return ChangedByRollout(None if foreseen else first, suspects)


def _first_with(suspects: list[Change], situation: Situation) -> int:
    """Return the revision since which these changes have stood. A restart often follows it."""
    good, newest_first = situation.last_good, reversed(situation.history.revisions)
    assert good
    same = takewhile(
        lambda each: all(map(changes(good.template, each.template).__contains__, suspects)),
        newest_first,
    )
    return min(each.number for each in same)


class PodOutdated(Struct, frozen=True):
    """The pod is older than changes to the template that could have fixed it."""

    pod: str
    changes: list[Change]
    will_be_replaced: bool

    @property
    def message(self) -> str:
        stays = f", but {self.pod} is older and has not been replaced" * (not self.will_be_replaced)
        return (
            f"A later change to the template {listing((c.phrase for c in self.changes), 2)}{stays}."
        )


def outdated_pod(situation: Situation, pod: Pod | None, cause: Cause) -> PodOutdated | None:
    history = situation.history
    if not (pod and history.current and history.is_old(pod) and (made_from := history.of(pod))):
        return None
    fixes = related_to(cause, changes(made_from.template, history.current.template))
    will_be_replaced = situation.adapter.replaces_stuck_pods(situation.workload)
    return PodOutdated(pod.name, fixes, will_be_replaced) if fixes else None


class RolloutDeadlock(Struct, frozen=True):
    """The rollout waits for room that its own old pods hold."""

    old_pods: int
    max_unavailable: int

    @property
    def message(self) -> str:
        if self.old_pods == 1 and not self.max_unavailable:
            return (
                "The rollout is blocked by its own old pod: maxUnavailable is 0, so that pod"
                " cannot stop until a new one is ready."
            )
        return (
            "The rollout is blocked by its own old pods: maxUnavailable is"
            f" {self.max_unavailable}, so {'no more' if self.max_unavailable else 'none'} of them"
            " can stop until a new one is ready."
        )


def rollout_deadlock(situation: Situation, pod: Pod) -> RolloutDeadlock | None:
    history, adapter = situation.history, situation.adapter
    if not (situation.rolling and adapter.can_surge) or history.is_old(pod):
        return None
    old = [p.ref for p in situation.pods if history.is_old(p) and p.spec.node_name and p.live]
    if not old:
        return None
    emptied = situation.snapshot.updated(delete=old)
    if not any(map(Checks(pod, emptied).fits, emptied.nodes.values())):
        return None
    limits = adapter.rollout_limits(situation.workload, situation.wanted)
    return RolloutDeadlock(len(old), limits.unavailable)
