"""The evidence, node by node, and with like nodes grouped."""

from collections import defaultdict
from functools import cache

from msgspec import Struct

from diagnosis.causes.node_ranking import Verdicts
from diagnosis.causes.nodes import fault_name
from diagnosis.causes.situation import Situation
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import spell, spell_roughly
from diagnosis.scheduling import blockers as facts
from diagnosis.scheduling.blockers import Blocker, Shortfall
from diagnosis.scheduling.filters.run import Finding


class NodeBlocker(Struct, frozen=True):
    filter: str
    code: str
    message: str


class Room(Struct, frozen=True):
    """The scarcest resource on a group's roomiest node."""

    resource: str
    wanted: str
    free: str
    # Free over wanted, from 0 to 1.
    share: float


class NodeGroup(Struct, frozen=True):
    """Nodes that fail alike. `blockers` are short labels, and leave out what `room` shows."""

    nodes: list[str]
    blockers: list[str]
    fits: bool = False
    # Set on every group or on none, and always for the same resource.
    room: Room | None = None


def short_label(blocker: Blocker, pod: Pod) -> str:
    """Name a blocker in a few words, the same on every node that it blocks alike."""
    match blocker:
        case _ if blocker.code == "node-cordoned":
            return "cordoned"
        case facts.Untolerated(taint):
            return f"taint {taint}" if blocker.code == "taint" else fault_name(taint)
        case facts.SelectorMiss(key, wanted):
            return f"lacks {key}={wanted}"
        case facts.AffinityMiss(_, missed) if (
            pod.spec.pinned_to and missed and missed[-1].key == "metadata.name"
        ):
            return f"not its node, {pod.spec.pinned_to}"
        case facts.AffinityMiss(_, missed):
            verb = (
                "lacks"
                if all(each.operator in ("In", "Exists") for each in missed) and missed
                else "fails"
            )
            return f"{verb} {' and '.join(map(str, missed)) or 'its node affinity'}"
        case facts.PortTaken(port):
            return f"port {port} taken"
        case facts.Shortfall(resource):
            return f"short of {resource}"
        case facts.NotAdvertised(resource):
            return f"no {resource}"
        case facts.NoPodSlot(limit):
            return f"at its limit of {limit} pods"
        case facts.ClaimMissing(claim):
            return f"claim {claim} missing"
        case facts.ClaimUnbound(claim):
            return f"claim {claim} unbound"
        case facts.ClaimInUse(name) | facts.DiskInUse(name):
            return f"{name} in use"
        case facts.AttachLimit(_, limit):
            return f"at its limit of {limit} volumes"
        case facts.VolumeElsewhere(_, volume):
            return f"cannot reach volume {volume}"
        case facts.NoVolume(claim):
            return f"no volume for claim {claim}"
        case facts.SpreadKeyMissing(rule):
            return f"no label {pod.spec.topology_spread_constraints[rule].topology_key}"
        case facts.SpreadSkew(rule):
            return f"spread over {pod.spec.topology_spread_constraints[rule].topology_key}"
        case facts.DeviceProblem(claim):
            return f"ResourceClaim {claim} unusable"
    return blocker.code.replace("-", " ", 1)


def _message(blocker: Blocker, pod: Pod, situation: Situation) -> str:
    label = short_label(blocker, pod)
    match blocker:
        case facts.Untolerated(taint) if blocker.code != "taint":
            return f"{label} (taint {taint})"
        case facts.Shortfall(resource, wanted, free, allocatable):
            room = f"{spell_roughly(resource, free)} of {spell_roughly(resource, allocatable)} free"
            return f"{resource}: {spell(resource, wanted)} wanted, {room}"
        case facts.PortTaken() | facts.ClaimInUse() | facts.DiskInUse():
            return f"{label} by {situation.name_pods([blocker.holder])}"
        case facts.AttachLimit(driver, limit, attached, wanted):
            return f"{driver}: {attached} of {limit} volumes attached, {wanted} more wanted"
        case facts.SpreadSkew(_, domain, count, minimum):
            return f"{label}: {domain} has {count}, and the minimum is {minimum}"
        case facts.PeerMissing(index, has_key):
            term = pod.spec.affinity.pod_affinity.required[index]
            peer = f"no pod that meets its affinity for {term.label_selector} in this"
            return f"{peer if has_key else 'pod affinity: no label'} {term.topology_key}"
        case facts.Repels(_, holder):
            return f"its anti-affinity matches {situation.name_pods([holder])}"
        case facts.RepelledBy(_, holder):
            return f"repelled by the anti-affinity of {situation.name_pods([holder])}"
    return label


def node_blockers(situation: Situation, verdicts: Verdicts) -> dict[str, list[NodeBlocker]]:
    @cache
    def worded(finding: Finding) -> NodeBlocker:
        message = _message(finding.blocker, verdicts.pod, situation)
        return NodeBlocker(finding.filter, finding.blocker.code, message)

    return {name: list(map(worded, found)) for name, found in verdicts.findings.items()}


def node_groups(verdicts: Verdicts, scarce: str | None) -> list[NodeGroup]:
    """Group the nodes, showing the room for the `scarce` resource where that is the cause."""
    label = cache(lambda blocker: short_label(blocker, verdicts.pod))
    grouped: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for standing in verdicts.standings:
        labels = dict.fromkeys(map(label, verdicts.blockers[standing.name]))
        grouped[tuple(labels)].append(standing.name)
    shortfalls = {
        name: blocker
        for name, blockers in (verdicts.blockers.items() if scarce else ())
        for blocker in blockers
        if isinstance(blocker, Shortfall) and blocker.resource == scarce
    }

    def room(names: list[str]) -> Room | None:
        if not scarce or not shortfalls:
            return None
        wanted = next(iter(shortfalls.values())).wanted
        nodes = verdicts.snapshot.nodes
        free = max(shortfalls[n].free if n in shortfalls else nodes[n].free[scarce] for n in names)
        share = min(max(free / wanted, 0.0), 1.0)
        return Room(scarce, spell(scarce, wanted), spell_roughly(scarce, free), round(share, 3))

    return [
        NodeGroup(names, [x for x in labels if x != f"short of {scarce}"], not labels, room(names))
        for labels, names in grouped.items()
    ]
