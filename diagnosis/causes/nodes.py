"""Causes that lie with the node: a fault that it reports, a cordon, a taint."""

from collections import defaultdict

from diagnosis.causes.explanation import Explanation, NextStep, Scene
from diagnosis.causes.label_typos import is_misspelling
from diagnosis.causes.node_ranking import CONTROL_PLANE
from diagnosis.causes.situation import Situation
from diagnosis.model.meta import condition
from diagnosis.model.node import Node
from diagnosis.model.pod import PodSpec
from diagnosis.model.selectors import Taint, Toleration
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Untolerated
from diagnosis.wording import agree, count, listing, nodes_that, quoted

# A system taint's name to the condition behind it, and what it means.
_FAULTS = {
    "not-ready": ("Ready", "not ready"),
    "unreachable": ("Ready", "unreachable"),
    "network-unavailable": ("NetworkUnavailable", "without a network"),
    "disk-pressure": ("DiskPressure", "short of disk (DiskPressure)"),
    "memory-pressure": ("MemoryPressure", "short of memory (MemoryPressure)"),
    "pid-pressure": ("PIDPressure", "short of process ids (PIDPressure)"),
    "uninitialized": ("", "waiting to be initialized by the cloud controller manager"),
    "shutdown": ("", "shut down"),
    "out-of-service": ("", "marked out of service"),
}


_STARTING = "An agent on the node lifts it when it is ready."
# The marks of the taints that an add-on sets and lifts by itself, by what they mean.
_MANAGED = {
    "It marks a node that is about to be removed.": (
        "ToBeDeletedByClusterAutoscaler",
        "karpenter.sh/disrupt",
        "aws-node-termination-handler/",
        "impending-node-termination",
    ),
    _STARTING: (
        "agent-not-ready",
        "/not-ready",
        "startup-taint.",
        "ignore-taint.",
        "karpenter.sh/unregistered",
    ),
    "Such a node is made for one pod, and takes no other.": ("eks.amazonaws.com/compute-type",),
}


def managed_meaning(taint: Taint) -> str:
    """Say what a taint means if it is an add-on's, and so not ours to tolerate or remove."""
    return next(
        (text for text, marks in _MANAGED.items() if any(m in taint.key for m in marks)), ""
    )


def fault_name(taint: Taint) -> str:
    return _fault(taint)[1]


def _fault(taint: Taint) -> tuple[str, str]:
    return _FAULTS.get(taint.key.partition("/")[2], ("", f"marked {taint.key}"))


def list_nodes(situation: Situation) -> NextStep:
    command = situation.kubectl("get", "nodes", "-o", "wide", namespaced=False)
    return NextStep("See which nodes have registered", command)


def describe_node(situation: Situation, name: str, advice: str = "") -> NextStep:
    command = situation.kubectl("describe", "node", name, namespaced=False)
    return NextStep(f"Look at node {name}", command, advice)


def own_words(node: Node, condition_type: str) -> str:
    """Give a node's condition as a sentence, or nothing if it has none of this type."""
    found = condition(node.status.conditions, condition_type)
    if found is None:
        return ""
    words = f": {quoted(found.message)}" if found.message else ""
    reason = f" ({found.reason})" if found.reason and not words else ""
    return f"{node.name} reports {found.type}={found.status}{reason}{words}."


def explain_fault(scene: Scene) -> Explanation:
    by_fault: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    hits = scene.hits(Untolerated)
    for blocker, names in hits.items():
        by_fault[_fault(blocker.taint)] |= dict.fromkeys(names)
    told = []
    for (condition_type, meaning), affected in by_fault.items():
        names = list(affected)
        words = own_words(scene.snapshot.nodes[names[0]].node, condition_type)
        told.append(f"{nodes_that(names, 'is', 'are')} {meaning}. {words}".strip())
    key = next(iter(hits)).taint.key
    more = [*told[1:4], f"The taint {key} only reports this."]
    advice = (
        "Mend or replace the node. Its taint would come back if removed, and a pod that tolerated"
        " it would not run well there."
    )
    step = describe_node(scene.situation, scene.names[0], advice)
    return Explanation(scene.code, key, told[0], more, step)


def explain_cordon(scene: Scene) -> Explanation:
    lead = f"{nodes_that(scene.names, 'is', 'are')} cordoned."
    advice = "Find out who cordoned it: a drain or an upgrade may be under way."
    return Explanation(
        scene.code, "", lead, step=describe_node(scene.situation, scene.names[0], advice)
    )


def explain_taint(scene: Scene) -> Explanation:
    hits = scene.hits(Untolerated)
    idle = idle_tolerations(scene.pod.spec, scene.snapshot)
    # A taint that the pod nearly tolerates is the one that its author had in mind.
    ordered = sorted(hits.items(), key=lambda hit: not near_miss(idle, hit[0].taint))
    told = []
    detailed = 3 if scene.foremost else 1
    for blocker, names in ordered[:detailed]:
        taint = blocker.taint
        detail = near_miss(idle, taint) or managed_meaning(taint)
        if taint.key in CONTROL_PLANE:
            detail = "It keeps workloads off the nodes that run the cluster itself."
        has = nodes_that(names, "has", "have")
        told.append(f"{has} the taint {taint}, which the pod does not tolerate. {detail}".strip())
    everywhere = {
        each for found in scene.verdicts.blockers.values() for each in found if each.code == "taint"
    }
    untold = everywhere - {blocker for blocker, _ in ordered[:detailed]}
    if rest := sorted(str(each.taint) for each in untold if isinstance(each, Untolerated)):
        told.append(
            f"{count(len(rest), 'more taint')} {agree(len(rest), 'keeps', 'keep')} it off other"
            f" nodes: {listing(rest)}."
        )
    first, names = ordered[0]
    step = describe_node(scene.situation, names[0])
    hope = "It will clear if that happens." if managed_meaning(first.taint) == _STARTING else ""
    return Explanation(scene.code, str(first.taint), told[0], told[1:], step, hope)


def idle_tolerations(spec: PodSpec, snapshot: Snapshot) -> list[Toleration]:
    """List the tolerations that match no taint in the cluster, and so may be slips."""
    taints = {taint for node in snapshot.nodes.values() for taint in node.taints}
    return [each for each in spec.tolerations if not any(map(each.tolerates, taints))]


def near_miss(idle: list[Toleration], taint: Taint) -> str:
    """Describe a toleration that was meant for this taint, if there is one."""
    for toleration in idle:
        if toleration.key == taint.key:
            if toleration.effect not in ("", taint.effect):
                return (
                    f"Its toleration for {taint.key} has effect {toleration.effect}, not"
                    f" {taint.effect}."
                )
            had, needed = (f'"{each.value}"' for each in (toleration, taint))
            return f"Its toleration for {taint.key} has the value {had}, not {needed}."
        if is_misspelling(toleration.key, taint.key):
            return f"It tolerates {toleration.key}, which is spelled differently."
    return ""
