"""What the workload's own history adds: a change, an outdated pod, old pods in the way."""

from datetime import timedelta
from itertools import takewhile

from msgspec import Struct

from diagnosis.causes.cause import Cause
from diagnosis.causes.situation import Situation
from diagnosis.causes.starting.platforms import platform_of
from diagnosis.model.pod import Pod
from diagnosis.scheduling.filters.run import Checks
from diagnosis.simulation.rest import FORESEEN
from diagnosis.templates.changes import Change, changes
from diagnosis.templates.fields import Field
from diagnosis.wording import count, listing

# A pod created later than this after a rollout is not part of it.
_ROLLOUT_SPAN = timedelta(minutes=30)

_CHOOSE_THE_PLATFORM = (Field.NODE_SELECTOR, Field.NODE_AFFINITY, Field.TOLERATIONS)


def related_to(cause: Cause, found: list[Change]) -> list[Change]:
    """Keep the changes that touch what is failing."""
    return [
        change
        for change in found
        if (change.can_cause(cause.code) and cause.could_come_from(change))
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


def _came_after_it_served(situation: Situation, pod: Pod | None) -> bool:
    """A pod that has started and then fails may still show a fault that was slow to appear."""
    return situation.history.has_served and (pod is None or pod.pending)


def is_of_the_rollout(situation: Situation, pod: Pod | None) -> bool:
    """Whether the pod was made, or else is being refused, soon after the last rollout began."""
    if _came_after_it_served(situation, pod):
        return False
    began = situation.history.rolled_out_at()
    created = pod.metadata.creation_timestamp if pod else situation.now
    return bool(began and created and created - began < _ROLLOUT_SPAN)


def changed_by_rollout(
    situation: Situation, pod: Pod | None, cause: Cause
) -> ChangedByRollout | None:
    history = situation.history
    if history.current is None or (pod and history.is_old(pod)):
        return None
    if _came_after_it_served(situation, pod):
        return None
    is_foreseen = history.current.source.metadata.uid == FORESEEN
    # What a drain would do is not the fault of a rollout in the past.
    if situation.options.forecast and not is_foreseen:
        return None
    recent = is_of_the_rollout(situation, pod)
    unfinished = any(map(history.is_old, situation.all_pods)) or not history.ran(history.current)
    suspects = related_to(cause, situation.changes) if recent or unfinished else []
    if not suspects:
        return None
    first = _first_with(suspects, situation)
    in_manifest = is_foreseen and first == history.current.number
    return ChangedByRollout(None if in_manifest else first, suspects)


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
        stays = (
            f", but {self.pod} is older and has not been replaced"
            if not self.will_be_replaced
            else ""
        )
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
    # What the manifest has, if that is a percentage. Then `max_unavailable` is its share of pods.
    percentage: str = ""

    @property
    def message(self) -> str:
        limit = f"maxUnavailable is {self.max_unavailable}"
        if self.percentage:
            pods = count(self.max_unavailable, "pod")
            limit = f"maxUnavailable is {self.percentage}, which rounds to {pods}"
        if self.old_pods == 1 and not self.max_unavailable:
            return (
                f"The rollout is blocked by its own old pod: {limit}, so that pod"
                " cannot stop until a new one is ready."
            )
        return (
            f"The rollout is blocked by its own old pods: {limit},"
            f" so {'no more' if self.max_unavailable else 'none'} of them"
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
    return RolloutDeadlock(len(old), limits.unavailable, limits.percentage)
