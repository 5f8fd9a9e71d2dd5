"""Whether more nodes would help, and if so how many, of what size and where."""

from collections import Counter, defaultdict
from itertools import islice

from msgspec.structs import replace

from diagnosis.causes.label_typos import correction
from diagnosis.causes.node_ranking import NodeVerdicts
from diagnosis.causes.node_table import short_label
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import is_countable, spell, spell_roughly
from diagnosis.model.requests import requests_of
from diagnosis.model.selectors import HOSTNAME, ZONE, Requirement
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from diagnosis.model.volumes import node_requirements
from diagnosis.remedies.node_fixes import pool_of
from diagnosis.remedies.remedy import Remedy
from diagnosis.scheduling.blockers import NotAdvertised, Shortfall
from diagnosis.scheduling.taints import CONTROL_PLANE
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.edits import AddNode, RemedyKind
from diagnosis.simulation.new_nodes import new_node
from diagnosis.simulation.outcome import WorkloadOutcome
from diagnosis.wording import count, listing

_MOST_MODELS = 6
_RISK = (
    "New nodes cost money and take minutes. The count assumes that no other waiting pod takes them."
)


def more_nodes(verdicts: NodeVerdicts, stall: WorkloadOutcome, budget: Budget) -> Remedy | str:
    """Return the nodes to add, or else a note on why adding nodes cannot help."""
    pod = verdicts.pod
    wanted = {name: amount for name, amount in sorted(requests_of(pod.spec).items()) if amount}
    asks = listing(f"{spell(name, amount)} {name}" for name, amount in wanted.items())
    if pod.spec.pinned_to:
        return f"More nodes cannot help: the pod is for {pod.spec.pinned_to} alone."
    if not verdicts.ranks:
        room = f", with room for {count(stall.wanted, 'pod')} of {asks}" if asks else ""
        return Remedy(f"Add a node{room}", [RemedyKind.ADD_CAPACITY], [], False, _RISK)
    needs = _needs(verdicts)
    if any(correction(need, stall.snapshot) for need in needs):
        return ""
    models = _models(verdicts, needs)
    lacking = max(stall.wanted - len(stall.placed), 1)
    snapshot, added, current = stall.snapshot, Counter[int](), ""
    for number in range(lacking):
        replica = replace(pod, metadata=replace(pod.metadata, name=f"{pod.name}-{number}"))
        if not (current and budget.checks(pod, snapshot).fits(snapshot.nodes[current])):
            current = f"new-node-{added.total()}"
            for index, (model, labels) in enumerate(models):
                grown = new_node(AddNode(current, model.name, labels), snapshot)
                if budget.checks(pod, grown).fits(grown.nodes[current]):
                    snapshot, added[index] = grown, added[index] + 1
                    break
            else:
                return _useless(pod, snapshot, models, asks, budget) if models else ""
        snapshot = snapshot.updated([replica.on(current)])
    # Models that differ only in their zone are told together.
    by_size: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for index, number in added.items():
        model, labels = models[index]
        by_size[_describe(model, labels, pod)].append(
            ((model.labels | labels).get(ZONE, ""), number)
        )
    described = listing(
        f"{count(sum(number for _, number in zones), 'node')} {size}{_in_zones(zones)}"
        for size, zones in by_size.items()
    )
    return Remedy(f"Add {described}", [RemedyKind.ADD_CAPACITY], [], False, _RISK)


def _in_zones(zones: list[tuple[str, int]]) -> str:
    if len(zones) == 1:
        return f", in zone {zones[0][0]}" if zones[0][0] else ""
    return f" ({', '.join(f'{number} in {zone}' for zone, number in zones)})"


def _needs(verdicts: NodeVerdicts) -> list[Requirement]:
    """List the labels that the pod and its volumes ask of a node."""
    pod, snapshot = verdicts.pod, verdicts.snapshot
    needs = [
        Requirement(key, "In", (value,)) for key, value in sorted(pod.spec.node_selector.items())
    ]
    if required := pod.spec.affinity.node_affinity.required:
        nearest = snapshot.nodes[verdicts.ranks[0].name]
        terms = sorted(
            required.node_selector_terms, key=lambda t: len(t.misses(nearest.labels, None))
        )
        needs += terms[0].match_expressions if terms else ()
    for use in pod.claims():
        claim = snapshot.get(PersistentVolumeClaim, pod.namespace, use.name)
        volume = claim and snapshot.get(PersistentVolume, "", claim.spec.volume_name)
        kind = claim and snapshot.get(StorageClass, "", claim.class_name)
        if volume:
            needs += node_requirements(volume)
        for allowed in kind.allowed_topologies[:1] if kind and not volume else ():
            needs += [
                Requirement(each.key, "In", each.values) for each in allowed.match_label_expressions
            ]
    return [
        need for need in needs if need.operator == "In" and need.values and need.key != HOSTNAME
    ]


def _models(
    verdicts: NodeVerdicts, needs: list[Requirement]
) -> list[tuple[NodeState, dict[str, str]]]:
    """Pick a node of each size and zone to copy, with the labels that the copy must have."""
    spec, nodes = verdicts.pod.spec, verdicts.snapshot.nodes
    nearest = (nodes[rank.name] for rank in verdicts.ranks)
    workers = (
        n for n in nearest if all(t.key not in CONTROL_PLANE or spec.tolerates(t) for t in n.taints)
    )
    models: dict[tuple[object, ...], tuple[NodeState, dict[str, str]]] = {}
    for node in verdicts.intended or islice(workers, 1):
        labels = {
            n.key: node.labels[n.key] if n.accepts(node.labels.get(n.key)) else n.values[0]
            for n in needs
        }
        models.setdefault((node.labels.get(ZONE), *node.allocatable.values()), (node, labels))
    return list(models.values())[:_MOST_MODELS]


def _useless(
    pod: Pod,
    snapshot: Snapshot,
    models: list[tuple[NodeState, dict[str, str]]],
    asks: str,
    budget: Budget,
) -> Remedy | str:
    grown = new_node(AddNode("new-node", models[0][0].name, models[0][1]), snapshot)
    found = [f.blocker for f in budget.checks(pod, grown).findings(grown.nodes["new-node"])]
    if all(isinstance(blocker, Shortfall | NotAdvertised) for blocker in found):
        return f"More nodes like these cannot help: only one with at least {asks} free would."
    keys = [term.topology_key for term in pod.spec.affinity.pod_anti_affinity.required]
    keys += [rule.topology_key for rule in pod.spec.topology_spread_constraints]
    model, labels = models[0]
    for key in keys:
        grown = new_node(AddNode("new-node", model.name, labels | {key: "new"}), snapshot)
        if key in model.labels and budget.checks(pod, grown).fits(grown.nodes["new-node"]):
            title = f"Add a node {_describe(model, labels, pod)}, in a {key} that has no node yet"
            return Remedy(
                title, [RemedyKind.ADD_CAPACITY], [], False, "More replicas may need yet another."
            )
    return (
        "More nodes like these cannot help. A new one would be blocked too:"
        f" {listing(short_label(b) for b in found)}."
    )


def _describe(model: NodeState, labels: dict[str, str], pod: Pod) -> str:
    shown = ["cpu", "memory", *filter(is_countable, requests_of(pod.spec))]
    size = listing(
        f"{spell_roughly(name, model.allocatable.get(name, 0))} {name}" for name in shown
    )
    pool = pool_of(model) if labels.items() <= model.labels.items() else ""
    tagged = listing(f"{key}={value}" for key, value in labels.items() if key != ZONE)
    return f"of {size}{pool and f' to pool {pool}'}{tagged and f', labelled {tagged}'}"
