"""The few sentences that the channel shows: what changed, why it is stuck, what happens next."""

from diagnosis.causes.explanation import ReportedCause
from diagnosis.causes.node_ranking import AILMENTS, Verdicts, is_control_plane
from diagnosis.causes.node_table import short_label
from diagnosis.causes.rollout import backstory, blocked_by_own_pods
from diagnosis.causes.situation import Situation
from diagnosis.causes.stages import Assessment
from diagnosis.wording import count, listing
from diagnosis.workloads.managers import autoscaler_of

_NOT_SCHEDULING = {
    "not-started": "It has a node, so this is not a scheduling problem.",
    "not-created": "The pod was never created, so this is not a scheduling problem.",
}
_CONFINERS = {
    "volume-node-conflict": "Its volume allows",
    "node-selector": "Its nodeSelector allows",
    "node-affinity": "Its node affinity allows",
    "taint": "Taints leave it",
    "insufficient-resource": "The devices that it needs leave it",
}


def told(situation: Situation, assessment: Assessment) -> tuple[str, list[ReportedCause]]:
    """Return the summary, and the causes as the report gives them."""
    outlook = assessment.outlook.message if assessment.outlook else ""
    if not assessment.causes:
        return _joined(assessment.remark, outlook), []
    first, pod = assessment.causes[0], assessment.pod
    unschedulable = assessment.stage == "unschedulable"
    context = _joined(
        backstory(situation, pod, first),
        blocked_by_own_pods(situation, pod) if unschedulable else "",
    )
    summary = _joined(
        _NOT_SCHEDULING.get(assessment.stage, ""),
        context,
        _confined(assessment.verdicts, first.code) if unschedulable and assessment.verdicts else "",
        first.lead,
        _besides(assessment.verdicts, first.code) if unschedulable and assessment.verdicts else "",
        "The Deployment is paused."
        if situation.workload and situation.workload.spec.paused
        else "",
        _scaled_up(situation) if not context else "",
        outlook,
    )
    lead, *others = (each.cause for each in assessment.causes)
    return summary, [ReportedCause(lead.code, _joined(context, lead.message), lead.topic), *others]


def _confined(verdicts: Verdicts, cause: str) -> str:
    """Say why only a few nodes count, lest the reader wonder about all the idle ones."""
    meant, nodes = {node.name for node in verdicts.meant}, verdicts.snapshot.nodes
    ruling_out = [
        {blocker.code for blocker in blockers}
        for name, blockers in verdicts.blockers.items()
        if name not in meant and not is_control_plane(nodes[name])
    ]
    # Where the cause blocks the tainted nodes as well, a toleration would gain nothing.
    if not meant or all(codes == {"taint", cause} for codes in ruling_out):
        return ""
    if pinned := verdicts.pod.spec.pinned_to:
        return f"This pod is for node {pinned}."
    decisive = [code for code in _CONFINERS if all(code in codes for codes in ruling_out)]
    rule = _CONFINERS[decisive[0]] if decisive else "Its rules allow"
    if len(meant) < 3:
        return f"{rule} only {listing(sorted(meant))}, of {len(nodes)} nodes."
    return f"{rule} only {len(meant)} of {len(nodes)} nodes."


def _besides(verdicts: Verdicts, code: str) -> str:
    """Mention what else bites once the first cause is mended, or a node that is only ailing."""
    pod, by_nearness = verdicts.pod, (each.name for each in verdicts.standings)
    nearest = next(
        (n for n in by_nearness if any(b.code == code for b in verdicts.blockers[n])), None
    )
    if nearest is None:
        return ""
    blockers = verdicts.blockers[nearest]
    if others := [short_label(each, pod) for each in blockers if each.code != code]:
        return f"Also in the way on {nearest}: {listing(others, 2)}."
    spared = [verdicts.blockers[node.name] for node in verdicts.meant]
    spared = [
        found for found in spared if all(each.code not in (code, *AILMENTS) for each in found)
    ]
    if spared and code not in AILMENTS:
        labels = (short_label(found[0], pod) for found in spared)
        return f"On {count(len(spared), 'other node')}: {listing(labels, 2)}."
    for node in verdicts.meant if code not in AILMENTS else ():
        found = verdicts.blockers[node.name]
        if all(each.code in AILMENTS for each in found):
            return f"Node {node.name} would take it, but is {short_label(found[0], pod)}."
    return ""


def _scaled_up(situation: Situation) -> str:
    autoscaler = autoscaler_of(situation.snapshot, situation.subject)
    if autoscaler is None or not any(pod.ready for pod in situation.pods):
        return ""
    return f"HorizontalPodAutoscaler {autoscaler.name} asked for the {situation.wanted} replicas."


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
