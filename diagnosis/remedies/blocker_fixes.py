"""From one blocker on one node to the edits that might remove it."""

from collections.abc import Iterator

from diagnosis.causes.placing.label_typos import correction
from diagnosis.model.codes import Code
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.selectors import Requirement
from diagnosis.remedies import node_fixes, placement_fixes, sizing
from diagnosis.remedies.kept_nodes import is_kept_for_others
from diagnosis.remedies.plan import Candidate, Plan
from diagnosis.scheduling import blockers as facts
from diagnosis.scheduling.blockers import Blocker
from diagnosis.scheduling.room import room_for
from diagnosis.simulation.outcome import WorkloadOutcome

# So many pods fill node after node, and each simulation places them all again. A plan then grows in
# ever larger steps, though it may open more nodes than it must.
_MANY_WAITING = 200


def is_fixable(blocker: Blocker) -> bool:
    """Whether any edit could remove it. None fixes a node's fault, a disk or another team's pod."""
    if isinstance(blocker, facts.Shortfall):
        return blocker.allocatable > 0
    return blocker.code in (
        Code.TAINT, Code.NODE_CORDONED, Code.NODE_SELECTOR, Code.NODE_AFFINITY, Code.POD_AFFINITY,
        Code.POD_ANTI_AFFINITY, Code.TOPOLOGY_SPREAD,
    )  # fmt: skip


def proposals_for(
    blocker: Blocker, plan: Plan, pod: Pod, like: list[NodeState], stall: WorkloadOutcome
) -> Iterator[Candidate]:
    """`like` holds the node in question, then others that fail in the same way."""
    node, snapshot = like[0], plan.with_node_edits(stall.snapshot)
    nodes = _enough(like, pod, stall, plan)

    def labels(wanted: Requirement) -> Iterator[Candidate]:
        # A node is not relabelled to match a typo, unless the pod cannot be corrected.
        if wanted.operator in ("In", "Exists") and (
            plan.situation.template_is_fixed or not correction(wanted, snapshot)
        ):
            yield from node_fixes.label(plan, nodes, wanted.key, (*wanted.values, "true")[0])

    match blocker:
        case Blocker(code=Code.NODE_CORDONED):
            yield from node_fixes.uncordon(plan, nodes)
        case facts.Untolerated(taint) if blocker.code is Code.TAINT:
            if not is_kept_for_others(plan, pod, taint):
                yield from placement_fixes.tolerate(plan, taint)
                yield from node_fixes.untaint(plan, nodes, taint)
        case facts.SelectorMiss(key, wanted):
            yield from placement_fixes.fix_selector(plan, key, node)
            yield from labels(Requirement(key, "In", (wanted,)))
        case facts.AffinityMiss(_, missed):
            yield from placement_fixes.fix_node_affinity(plan, pod, blocker, node)
            yield from labels(missed[0]) if missed else ()
        case facts.Shortfall():
            yield from sizing.to_fit(plan, pod, blocker, node, stall)
        case facts.PeerMissing(term):
            yield from placement_fixes.fix_pod_term(plan, pod, term, snapshot, anti=False)
        case facts.Repels(term):
            yield from placement_fixes.fix_pod_term(plan, pod, term, snapshot, anti=True)
        case facts.SpreadKeyMissing(rule) | facts.SpreadSkew(rule):
            skewed = isinstance(blocker, facts.SpreadSkew)
            yield from placement_fixes.fix_spread(plan, pod, rule, snapshot, skewed=skewed)


def _enough(like: list[NodeState], pod: Pod, stall: WorkloadOutcome, plan: Plan) -> list[NodeState]:
    """Take as few of the nodes as look enough. A simulation that stalls asks for more."""
    lacking = stall.wanted - len(stall.placed)
    opened = {name for edit in plan.node_edits for name in edit.nodes}
    least = len(opened) // 2 if len(plan.situation.snapshot.waiting) > _MANY_WAITING else 0
    taken = []
    for node in like:
        taken.append(node)
        lacking -= room_for(pod, node) or lacking
        if lacking <= 0 and len(taken) >= least:
            break
    return taken
