"""Whether an unschedulable pod will get a node without anybody's help."""

from datetime import timedelta

from diagnosis.filters.run import Checks
from diagnosis.model.pod import Pod
from diagnosis.nearness import AILMENTS, Verdicts
from diagnosis.report import Outlook
from diagnosis.situation import Situation
from diagnosis.wording import agree, listing, quoted

STAYS = Outlook(False, "This will not clear by itself.")
# Cluster Autoscaler gives up on a node after this long.
_PROVISIONING = timedelta(minutes=15)
_NEAREST = 10
# Removing pods from a node cannot mend anything else.
_YIELDING = {
    "insufficient-resource", "too-many-pods", "host-port", "volume-in-use", "volume-limit",
    "pod-anti-affinity", "topology-spread",
}  # fmt: skip


def outlook_for(situation: Situation, verdicts: Verdicts) -> Outlook:
    return (
        _making_room(situation, verdicts)
        or _autoscaler(situation, verdicts.pod)
        or _recovery(situation, verdicts)
        or STAYS
    )


def _making_room(situation: Situation, verdicts: Verdicts) -> Outlook | None:
    pod, snapshot = verdicts.pod, verdicts.snapshot
    nominated = pod.status.nominated_node_name
    yielding = [
        node
        for node in verdicts.meant
        if all(blocker.code in _YIELDING for blocker in verdicts.blockers[node.name])
    ]
    yielding.sort(key=lambda node: node.name != nominated)
    may_preempt = pod.spec.preemption_policy != "Never"

    def first_freed(how: str) -> tuple[str, list[Pod]] | None:
        tried = 0
        for node in yielding:
            if how == "terminating":
                leaving = [other for other in node.pods if other.deleting]
            elif how == "jobs":
                leaving = [
                    other
                    for other in node.pods
                    if other.controller and other.controller.kind == "Job"
                ]
            else:
                leaving = [other for other in node.pods if other.spec.priority < pod.spec.priority]
            if leaving and (tried := tried + 1) <= _NEAREST:
                emptied = snapshot.updated(delete=[other.ref for other in leaving])
                if Checks(pod, emptied).fits(emptied.nodes[node.name]):
                    return node.name, sorted(leaving, key=lambda other: other.ref)
        return None

    if freed := first_freed("terminating"):
        node, leaving = freed
        names = situation.name_pods((other.ref for other in leaving), 2)
        overdue = any(
            situation.age(other.metadata.deletion_timestamp) > timedelta(minutes=2)
            for other in leaving
        )
        if overdue:
            return Outlook(
                None, f"It would fit on {node} once {names} finished terminating, which is overdue."
            )
        why = "Preemption is under way: it" if node == nominated else "It"
        return Outlook(
            True,
            f"{why} should go to {node} once {names} {agree(len(leaving), 'has', 'have')}"
            " terminated.",
        )
    if may_preempt and (freed := first_freed("priority")):
        return Outlook(
            None, f"It may clear by itself: it can preempt pods of lower priority on {freed[0]}."
        )
    if freed := first_freed("jobs"):
        return Outlook(None, f"It may clear by itself when the Job pods on {freed[0]} finish.")
    return None


def _autoscaler(situation: Situation, pod: Pod) -> Outlook | None:
    for event in situation.events(pod):
        karpenter, words = event.reporter == "karpenter", quoted(event.message, 250)
        if event.reason == "TriggeredScaleUp" or (karpenter and event.reason == "Nominated"):
            who = "Karpenter" if karpenter else "Cluster Autoscaler"
            if situation.age(event.last_seen) > _PROVISIONING:
                return Outlook(None, f"{who} asked for a node, which is overdue: {words}.")
            return Outlook(
                True, f"This should clear by itself: {who} is bringing a node ({words})."
            )
        if event.reason in ("NotTriggerScaleUp", "FailedScaleUp"):
            return Outlook(False, f"No node is coming. Cluster Autoscaler says {words}.")
        if karpenter and event.reason == "FailedScheduling":
            return Outlook(False, f"No node is coming. Karpenter says {words}.")
    return None


def _recovery(situation: Situation, verdicts: Verdicts) -> Outlook | None:
    codes = {name: {blocker.code for blocker in found} for name, found in verdicts.blockers.items()}
    faults = set(AILMENTS) - {"node-cordoned"}
    if faulty := [name for name, found in codes.items() if found <= faults]:
        return Outlook(None, f"It will clear if node {listing(faulty, 2, 'or')} recovers.")
    return None
