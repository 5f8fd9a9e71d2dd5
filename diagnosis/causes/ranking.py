"""One cause for each code that blocks any node, with what blocks the nearest nodes first."""

from collections import defaultdict
from collections.abc import Callable

from diagnosis.causes import claims, labels, nodes, peers, resources, spread, volumes
from diagnosis.causes.explanation import Explanation, Scene
from diagnosis.causes.held import explain_devices
from diagnosis.causes.node_ranking import AILMENTS, Standing, Verdicts
from diagnosis.causes.situation import Situation
from diagnosis.scheduling.blockers import Blocker, PortTaken, RepelledBy, Repels

# The order breaks ties: what is deeper, or harder to mend, comes first.
_EXPLAINERS: dict[str, Callable[[Scene], Explanation]] = {
    "pvc-missing": claims.explain_missing,
    "pvc-unbound": claims.explain_unbound,
    "resource-not-advertised": resources.explain_not_advertised,
    "node-not-ready": nodes.explain_fault,
    "node-pressure": nodes.explain_fault,
    "node-cordoned": nodes.explain_cordon,
    "volume-node-conflict": volumes.explain_elsewhere,
    "no-matching-volume": volumes.explain_no_volume,
    "node-selector": labels.explain_selector,
    "node-affinity": labels.explain_affinity,
    "taint": nodes.explain_taint,
    "device-claim": explain_devices,
    "volume-in-use": volumes.explain_in_use,
    "host-port": peers.explain_port,
    "insufficient-resource": resources.explain_shortfall,
    "too-many-pods": resources.explain_pod_slots,
    "volume-limit": volumes.explain_attach_limit,
    "pod-affinity": peers.explain_affinity,
    "pod-anti-affinity": peers.explain_anti_affinity,
    "topology-spread": spread.explain_spread,
}
# No choice of node gets round these.
_UNIVERSAL = ("pvc-missing", "pvc-unbound", "resource-not-advertised")


def ranked_causes(situation: Situation, verdicts: Verdicts) -> list[Explanation]:
    if not verdicts.standings:
        step = nodes.list_nodes(situation)
        return [Explanation("no-nodes", "", "The cluster has no nodes at all.", step=step)]
    blocked: dict[str, list[Standing]] = defaultdict(list)
    for standing in verdicts.standings:
        for code in {blocker.code for blocker in verdicts.blockers[standing.name]}:
            blocked[code].append(standing)
    best = verdicts.standings[0]
    top_tier = sum(each[:2] == best[:2] for each in verdicts.standings)
    ranked = []
    for order, (code, explain) in enumerate(_EXPLAINERS.items()):
        if code not in blocked:
            continue
        first = blocked[code][0]
        tier = [each for each in blocked[code] if each[:2] == first[:2]]
        blocks_the_best = first[:2] == best[:2] and len(tier) == top_tier
        states = [verdicts.snapshot.nodes[each.name] for each in tier]
        foremost = first.foreign == best.foreign and (
            first.ailing == best.ailing or code in AILMENTS
        )
        scene = Scene(situation, verdicts, code, states, foremost)
        # That replicas keep each other apart is by design. What blocks the free nodes is not.
        by_design = _is_own_doing(scene)
        nearness = () if blocks_the_best else (*first[:2], by_design, first.codes, -len(tier))
        ranked.append(((code not in _UNIVERSAL, nearness, order), explain(scene)))
    return [explanation for _, explanation in sorted(ranked, key=lambda pair: pair[0])]


def _is_own_doing(scene: Scene) -> bool:
    own = {pod.ref for pod in scene.situation.pods}
    return scene.code in ("host-port", "pod-anti-affinity") and all(
        isinstance(hit, PortTaken | Repels | RepelledBy) and hit.holder in own
        for hit in scene.hits(Blocker)
    )
