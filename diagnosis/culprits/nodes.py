"""A node that is in service, and yet cannot start the pod or has lately been tainted."""

from diagnosis.causes.addons.agents import FailingAgent, any_failing_agent
from diagnosis.causes.cause import Cause, Culprit, Explanation
from diagnosis.causes.placing import nodes
from diagnosis.causes.situation import Situation
from diagnosis.causes.stages import Assessment
from diagnosis.causes.starting.mounts import VolumesNotMounted
from diagnosis.causes.starting.not_started import KubeletSilent, SandboxFails
from diagnosis.causes.starting.setup_errors import Place
from diagnosis.culprits.symptom import Symptom
from diagnosis.model.meta import Ref
from diagnosis.scheduling.taints import AddOnTaint
from diagnosis.wording import continued, joined


class NodeWithFailingAgent(Culprit, frozen=True):
    """Nothing ties the agent to the symptom but the node, so the node is what is blamed."""

    agent: FailingAgent

    def explain(self, symptom: Cause) -> Explanation:
        words, step = symptom.explain(), self.agent.explain(symptom).step
        lead = f"{self.agent.name} crashes on that node and runs on others, so it may be the cause."
        if step and words.step:
            otherwise = f"If that is not the cause, {continued(words.step.title)}."
            title = f"Read the log of {self.agent.name} on that node"
            step = step._replace(title=title, advice=joined(step.advice, otherwise))
        return words._replace(step=step, after=[*words.after, lead])


def trace(symptom: Symptom) -> Assessment | None:
    match cause := symptom.cause:
        case KubeletSilent(node_exists=True):
            return symptom.blame_any(Ref("Node", "", cause.node))
        case SandboxFails() | VolumesNotMounted() if _is_the_nodes(cause):
            node, unclear = Ref("Node", "", cause.node), cause.place in (Place.AGENT, Place.UNKNOWN)
            agent = any_failing_agent(symptom.situation, cause.node) if unclear else None
            return symptom.blame_any(NodeWithFailingAgent(node, agent) if agent else node)
        case nodes.NodesTainted(described=[found, *_]):
            is_passing = found.meaning in (AddOnTaint.NODE_STARTING, AddOnTaint.NODE_LEAVING)
            is_later = is_passing or _came_later(symptom.situation, found)
            return symptom.blame_any(_tainted(found) if is_later else None)
    return _closed_by_a_new_taint(symptom)


def _closed_by_a_new_taint(symptom: Symptom) -> Assessment | None:
    """The nodes that are left to it may be full, only because a taint has taken the others."""
    taints = (each for each in symptom.assessment.causes if isinstance(each, nodes.NodesTainted))
    if not ((cause := next(taints, None)) and (verdicts := symptom.refused)):
        return None
    found = cause.described[0]
    would_fit = any(len(verdicts.blockers[name]) == 1 for name in found.nodes)
    if would_fit and _came_later(symptom.situation, found):
        return symptom.blame(Culprit(_tainted(found)), lambda each: each is cause)
    return None


def _is_the_nodes(cause: SandboxFails | VolumesNotMounted) -> bool:
    if isinstance(cause, SandboxFails):
        return cause.place is not Place.SPEC
    extent = cause.extent
    if cause.place is Place.SPEC_OR_NODE:
        return bool(extent.runs_on)
    if cause.place is Place.UNKNOWN:
        # The fault may be in this pod's own volume, unless its neighbours are held up too.
        return not cause.faults and extent.is_only_here and extent.neighbours_stalled > 0
    return cause.place in (Place.NODE, Place.AGENT)


def _came_later(situation: Situation, found: nodes.BlockingTaint) -> bool:
    """A pod that runs there without a toleration shows it."""
    return any(
        pod.spec.node_name in found.nodes and not pod.spec.tolerates(found.taint)
        for pod in situation.pods
    )


def _tainted(found: nodes.BlockingTaint) -> Ref:
    one = len(found.nodes) == 1
    return Ref("Node", "", found.nodes[0]) if one else Ref("Nodes", "", found.taint.key)
