"""Whether an unschedulable pod will get a node without help."""

from collections.abc import Callable
from datetime import timedelta

from msgspec import Struct
from msgspec.structs import replace

from diagnosis.causes.cause import Cause
from diagnosis.causes.node_ranking import UNAVAILABLE, NodeVerdicts
from diagnosis.causes.situation import Situation
from diagnosis.causes.victims import victims_of
from diagnosis.model.node import NodeState
from diagnosis.model.pod import DEFAULT_SCHEDULER, Pod
from diagnosis.scheduling.codes import Code
from diagnosis.scheduling.filters.run import Checks
from diagnosis.scheduling.preemption import CAUSED_BY_PODS, preemptions
from diagnosis.wording import agree, quoted
from diagnosis.workloads.adapters import adapter_for_owner


class Outlook(Struct, frozen=True):
    """Whether it will clear by itself. None: it may. The summary ends with the message."""

    clears: bool | None
    message: str


STAYS = Outlook(False, "This will not clear by itself.")
UNLESS_IT_RETURNS = Outlook(False, "This will not clear by itself, unless a lost node comes back.")
# Cluster Autoscaler gives up on a node after this long.
_PROVISIONING = timedelta(minutes=15)
# Past its grace period by this much, a terminating pod is stuck itself.
_OVERDUE = timedelta(minutes=2)
# Each node that is tried needs a new snapshot.
_MOST_NODES_TRIED = 10
# An autoscaler's words go into the summary, after the cause.
_SHORT_QUOTE = 250


def outlook_for(situation: Situation, verdicts: NodeVerdicts, cause: Cause) -> Outlook:
    may_clear = cause.explain().may_clear
    of_cause = Outlook(None, may_clear) if may_clear else None
    if cause.code in (Code.PVC_MISSING, Code.PVC_UNBOUND):
        return of_cause or STAYS  # No node would help, whatever an autoscaler says.
    if leaving := _terminating(situation, verdicts):
        return leaving
    scaling, chance = _autoscaler(situation, verdicts.pod), _chance(situation, verdicts)
    if scaling and chance and not scaling.clears:
        return Outlook(None, f"{scaling.message} {chance.message}")
    return scaling or chance or of_cause or _recovery(verdicts) or STAYS


def _freed(
    verdicts: NodeVerdicts, may_leave: Callable[[NodeState], list[Pod]]
) -> tuple[str, list[Pod]] | None:
    """Find a node that would take the pod once the pods that may leave it have left."""
    pod, tried = verdicts.pod, 0
    nominated = pod.status.nominated_node_name
    for node in sorted(
        filter(may_leave, verdicts.intended), key=lambda node: node.name != nominated
    ):
        if all(blocker.code in CAUSED_BY_PODS for blocker in verdicts.blockers[node.name]):
            leaving = sorted(may_leave(node), key=lambda other: other.ref)
            emptied = verdicts.snapshot.updated(delete=[other.ref for other in leaving])
            if Checks(pod, emptied).fits(emptied.nodes[node.name]):
                return node.name, leaving
            if (tried := tried + 1) == _MOST_NODES_TRIED:
                break
    return None


def is_overdue(situation: Situation, pod: Pod) -> bool:
    return situation.age(pod.metadata.deletion_timestamp) > _OVERDUE


def overdue_holder(situation: Situation, verdicts: NodeVerdicts) -> Pod | None:
    """Return a pod that should have stopped by now, and whose room would be enough."""
    freed = _freed(verdicts, lambda node: [p for p in node.terminating if is_overdue(situation, p)])
    return next((p for p in freed[1] if situation.may_name(p.namespace)), None) if freed else None


def _terminating(situation: Situation, verdicts: NodeVerdicts) -> Outlook | None:
    freed = _freed(verdicts, lambda node: node.terminating)
    if freed is None:
        return None
    node, leaving = freed
    names = situation.pod_names(other.ref for other in leaving)
    gone = f"after {names} {agree(len(leaving), 'has', 'have')} terminated"
    if any(is_overdue(situation, other) for other in leaving):
        return Outlook(None, f"It fits on {node} {gone}, but that is taking too long.")
    preempting = node == verdicts.pod.status.nominated_node_name
    it = "Preemption is in progress: it" if preempting else "It"
    return Outlook(True, f"{it} should go to {node} {gone}.")


def _chance(situation: Situation, verdicts: NodeVerdicts) -> Outlook | None:
    pod = verdicts.pod
    willing = replace(pod, spec=replace(pod.spec, preemption_policy="PreemptLowerPriority"))
    default = pod.spec.scheduler_name == DEFAULT_SCHEDULER
    if choices := preemptions(willing, verdicts.snapshot) if default else []:
        if pod.spec.preemption_policy == "Never":
            held_back = (
                "Its preemptionPolicy is Never, so it does not evict the pods of lower priority"
                f" on {choices[0].node}."
            )
            return Outlook(False, f"{held_back} {STAYS.message}")
        victims = victims_of(situation, choices[:1])
        return Outlook(None, f"It may clear by itself: it can preempt {victims}.")
    if freed := _freed(verdicts, _job_pods):
        return Outlook(None, f"It may clear by itself when the Job pods on {freed[0]} finish.")
    return None


def _job_pods(node: NodeState) -> list[Pod]:
    return [
        pod
        for pods in node.pods_by_owner_kind.values()
        if (adapter := adapter_for_owner(pods[0].controller)) and adapter.runs_to_completion
        for pod in pods
    ]


def _autoscaler(situation: Situation, pod: Pod) -> Outlook | None:
    for event in situation.events(pod):
        karpenter, words = event.is_karpenters, quoted(event.message, _SHORT_QUOTE)
        if event.reason in ("TriggeredScaleUp", "Nominated"):
            who = "Karpenter" if karpenter else "Cluster Autoscaler"
            if situation.age(event.last_seen) > _PROVISIONING:
                return Outlook(None, f"{who} asked for a node, but it is taking too long: {words}.")
            return Outlook(True, f"This should clear by itself: {who} is adding a node ({words}).")
        if event.reason in ("NotTriggerScaleUp", "FailedScaleUp"):
            return Outlook(False, f"No node is coming. Cluster Autoscaler says {words}.")
        if karpenter and event.reason == "FailedScheduling":
            return Outlook(False, f"No node is coming. Karpenter says {words}.")
    return None


def _recovery(verdicts: NodeVerdicts) -> Outlook | None:
    codes = {name: {blocker.code for blocker in found} for name, found in verdicts.blockers.items()}
    faults = set(UNAVAILABLE) - {Code.NODE_CORDONED}
    if any(found <= faults for found in codes.values()):
        return Outlook(None, "It will clear by itself only if a node recovers.")
    return None
