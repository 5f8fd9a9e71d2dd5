"""Which nodes a new one should be like, and how to describe it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice

from diagnosis.causes.placing.label_typos import values_of
from diagnosis.causes.placing.node_ranking import NodeVerdicts
from diagnosis.culprits.outages import doubtful_zones, outages
from diagnosis.model.codes import Code
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import is_countable, spell_roughly
from diagnosis.model.requests import requests_of
from diagnosis.model.selectors import HOSTNAME, ZONE, Requirement
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.volumes import volume_requirements
from diagnosis.scheduling.node_roles import kept_from, pool_label, pool_of
from diagnosis.simulation.edits import AddNode, NodeModel
from diagnosis.wording import count, host, listing

# Two sizes in each of three zones.
MOST_MODELS = 6


def needed_labels(verdicts: NodeVerdicts) -> list[Requirement]:
    """List the labels that the pod and its volumes ask of a node."""
    pod, snapshot = verdicts.pod, verdicts.snapshot
    needs = pod.spec.selector_requirements
    if required := pod.spec.affinity.node_affinity.required:
        nearest = snapshot.nodes[verdicts.ranks[0].name]
        terms = sorted(
            required.node_selector_terms, key=lambda t: len(t.misses(nearest.labels, None))
        )
        needs += terms[0].match_expressions if terms else ()
    needs += volume_requirements(pod, snapshot)
    return [
        need for need in needs if need.operator == "In" and need.values and need.key != HOSTNAME
    ]


def models_to_copy(
    verdicts: NodeVerdicts, needs: list[Requirement], lost: Sequence[str]
) -> list[NodeModel]:
    """Pick a node of each size and zone to copy, with the labels that the copy must have."""
    nodes, kept = verdicts.snapshot.nodes, kept_from(verdicts.pod.spec, verdicts.snapshot)
    intended = [node for node in verdicts.intended if node.name not in kept] or verdicts.intended
    nearest = (nodes[rank.name] for rank in verdicts.ranks if rank.name not in kept)
    models: dict[tuple[object, ...], NodeModel] = {}
    heir = successor(verdicts)
    # What was lost is replaced with the same.
    for node in sorted(intended, key=lambda each: each.name not in lost) or islice(nearest, 1):
        labels = {
            n.key: node.labels[n.key] if n.accepts(node.labels.get(n.key)) else n.values[0]
            for n in needs
        }
        size_and_zone = (node.labels.get(ZONE), *node.allocatable.values())
        model = NodeModel(node.name, labels)
        if heir:
            # Storage drivers repeat the zone under keys of their own.
            keys = [key for key, value in heir.labels.items() if value == heir.labels.get(ZONE)]
            zone = dict.fromkeys(keys, node.labels[ZONE]) if ZONE in node.labels else {}
            unmet = {n.key: labels[n.key] for n in needs if not n.accepts(heir.labels.get(n.key))}
            model = NodeModel(heir.name, zone | unmet)
        models.setdefault(size_and_zone, model)
    return list(models.values())


def successor(verdicts: NodeVerdicts, old_nodes: int = 0) -> NodeState | None:
    """Where the pod's pools are being emptied, find a node of those that take over.

    New nodes may keep a pool's label. Then it takes `old_nodes`, the size of the old group.
    """
    pod, snapshot = verdicts.pod, verdicts.snapshot
    old = {pool_of(node) for node in verdicts.intended}
    cordons = [n.node.spec.unschedulable for n in snapshot.nodes.values() if pool_of(n) in old]
    is_emptied = all(cordons) or 0 < old_nodes <= sum(cordons)
    is_local = any(each.key == HOSTNAME for each in volume_requirements(pod, snapshot))
    if not old or "" in old or is_local or not is_emptied:
        return None
    kept = kept_from(pod.spec, snapshot)
    serving = (n for n in snapshot.nodes.values() if not n.node.spec.unschedulable)
    return next((n for n in serving if n.name not in kept and n.is_open_to(pod.spec)), None)


def in_zones_that_are_up(
    like: list[NodeModel], needs: list[Requirement], snapshot: Snapshot
) -> list[NodeModel]:
    # A zone whose nodes are cordoned takes new ones as any other does.
    failed = (each for each in outages(snapshot) if each.code is not Code.NODE_CORDONED)
    down = {zone for outage in failed for zone in outage.zones}
    avoided = down | doubtful_zones(snapshot)
    others = [zone for zone in values_of(ZONE, snapshot.nodes.values()) if zone not in avoided]

    def moved(model: NodeModel) -> list[NodeModel]:
        labels = snapshot.nodes[model.like].labels | model.labels
        if (zone := labels.get(ZONE)) not in avoided:
            return [model]
        # Storage drivers repeat the zone under keys of their own.
        keys = [key for key, value in labels.items() if value == zone]
        return [
            NodeModel(model.like, model.labels | dict.fromkeys(keys, other))
            for other in others
            if all(need.accepts(other) for need in needs if need.key in keys)
        ]

    safe = [each for model in like for each in moved(model)][:MOST_MODELS]
    return safe + [each for each in like if zone_of(each, snapshot) in avoided - down][:MOST_MODELS]


def describe_all(added: list[AddNode], snapshot: Snapshot, pod: Pod) -> str:
    """Models that differ only in their zone are described together."""
    by_size: dict[str, Counter[str]] = defaultdict(Counter)
    for model, number in Counter(edit.model for edit in added).items():
        by_size[describe(model, snapshot, pod)][zone_of(model, snapshot)] += number
    return listing(
        f"{count(zones.total(), 'node')} {size}{_in_zones(zones)}"
        for size, zones in by_size.items()
    )


def zone_of(model: NodeModel, snapshot: Snapshot) -> str:
    return (snapshot.nodes[model.like].labels | model.labels).get(ZONE, "")


def _in_zones(zones: Counter[str]) -> str:
    if len(zones) > 1:
        return f" ({', '.join(f'{number} in {zone}' for zone, number in zones.items())})"
    return "".join(f", in zone {zone}" for zone in zones if zone)


def describe(model: NodeModel, snapshot: Snapshot, pod: Pod) -> str:
    node = snapshot.nodes[model.like]
    shown = ["cpu", "memory", *filter(is_countable, requests_of(pod.spec))]
    size = listing(f"{spell_roughly(name, node.allocatable.get(name, 0))} {name}" for name in shown)
    devices = f", with devices like those of {host(node.name)}" if pod.spec.resource_claims else ""
    pool = pool_of(node) if model.labels.items() <= node.labels.items() else ""
    zone = zone_of(model, snapshot) or None
    labels = listing(
        f"{key}={value}"
        for key, value in model.labels.items()
        if value != zone and not (pool and key == pool_label(node))
    )
    where = f"{pool and f' to pool {pool}'}{labels and f', labelled {labels}'}"
    return f"of {size}{where}{devices}"
