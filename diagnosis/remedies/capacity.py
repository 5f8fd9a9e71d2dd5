"""Whether more nodes would help, and if so how many, of what size and where."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice

from diagnosis.causes.label_typos import correction
from diagnosis.causes.node_ranking import NodeVerdicts
from diagnosis.causes.node_table import short_labels
from diagnosis.causes.situation import Situation
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import is_countable, spell, spell_roughly
from diagnosis.model.requests import requests_of
from diagnosis.model.selectors import HOSTNAME, ZONE, Requirement
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from diagnosis.model.volumes import node_requirements
from diagnosis.remedies.node_fixes import pool_of
from diagnosis.remedies.remedy import Remedy
from diagnosis.scheduling.blockers import Blocker, NotAdvertised, Shortfall
from diagnosis.scheduling.filters.run import Checks
from diagnosis.scheduling.taints import CONTROL_PLANE
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import AddNode, NodeModel, RemedyKind
from diagnosis.simulation.new_nodes import new_node
from diagnosis.simulation.simulator import nodes_needed
from diagnosis.wording import count, listing

# Two sizes in each of three zones.
_MOST_MODELS = 6
_RISK = (
    "New nodes cost money and take minutes. The count assumes that no other waiting pod takes them."
)
_UNCOUNTED = "New nodes cost money and take minutes. There were too many pods to count the nodes."


def more_nodes(situation: Situation, verdicts: NodeVerdicts, budget: Budget) -> Remedy | str:
    """Return the nodes to add, or else a note on why adding nodes cannot help."""
    pod, snapshot = verdicts.pod, verdicts.snapshot
    if pod.spec.pinned_to:
        return f"More nodes cannot help: the pod can run only on {pod.spec.pinned_to}."
    if not verdicts.ranks:
        asks = _requests(pod)
        room = f", with room for {count(situation.wanted, 'pod')} of {asks}" if asks else ""
        return _remedy(f"Add a node{room}", _RISK)
    needs = _needs(verdicts)
    models = _models(verdicts, needs)
    if not models or any(correction(need, snapshot) for need in needs):
        return ""
    try:
        added, outcome = nodes_needed(snapshot, models, budget, [situation])
    except Exhausted:
        useful = next((each for each in models if not _blockers_on(each, pod, snapshot)), None)
        return (
            _remedy(f"Add nodes {_describe(useful, snapshot, pod)}", _UNCOUNTED) if useful else ""
        )
    rest = outcome.workloads[situation.ref]
    # What admission refuses needs another remedy, and does not make these nodes useless.
    if rest.stuck and not rest.faults:
        return _other_domain(rest.stuck, outcome.snapshot, models[0])
    return _remedy(f"Add {_describe_all(added, snapshot, pod)}", _RISK, added) if added else ""


def _remedy(title: str, risk: str, edits: Sequence[AddNode] = ()) -> Remedy:
    return Remedy(title, [RemedyKind.ADD_CAPACITY], [], False, risk, edits=tuple(edits))


def _requests(pod: Pod) -> str:
    wanted = sorted(requests_of(pod.spec).items())
    return listing(f"{spell(name, amount)} {name}" for name, amount in wanted if amount)


def _needs(verdicts: NodeVerdicts) -> list[Requirement]:
    """List the labels that the pod and its volumes ask of a node."""
    pod, snapshot = verdicts.pod, verdicts.snapshot
    needs = pod.spec.selector_requirements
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


def _models(verdicts: NodeVerdicts, needs: list[Requirement]) -> list[NodeModel]:
    """Pick a node of each size and zone to copy, with the labels that the copy must have."""
    spec, nodes = verdicts.pod.spec, verdicts.snapshot.nodes
    nearest = (nodes[rank.name] for rank in verdicts.ranks)
    workers = (
        n for n in nearest if all(t.key not in CONTROL_PLANE or spec.tolerates(t) for t in n.taints)
    )
    models: dict[tuple[object, ...], NodeModel] = {}
    for node in verdicts.intended or islice(workers, 1):
        labels = {
            n.key: node.labels[n.key] if n.accepts(node.labels.get(n.key)) else n.values[0]
            for n in needs
        }
        size_and_zone = (node.labels.get(ZONE), *node.allocatable.values())
        models.setdefault(size_and_zone, NodeModel(node.name, labels))
    return list(models.values())[:_MOST_MODELS]


def _blockers_on(model: NodeModel, pod: Pod, snapshot: Snapshot) -> list[Blocker]:
    edit = AddNode("new-node", model)
    grown = new_node(edit, snapshot)
    return [each.blocker for each in Checks(pod, grown).findings(grown.nodes[edit.name])]


def _other_domain(pod: Pod, snapshot: Snapshot, model: NodeModel) -> Remedy | str:
    """No model takes the pod. See whether one would in a new zone or rack, or else say why not."""
    found = _blockers_on(model, pod, snapshot)
    if not found:
        return ""
    if all(isinstance(blocker, Shortfall | NotAdvertised) for blocker in found):
        asks = _requests(pod)
        return f"More nodes like these cannot help: the pod needs a node with at least {asks} free."
    keys = [term.topology_key for term in pod.spec.affinity.pod_anti_affinity.required]
    keys += [rule.topology_key for rule in pod.spec.topology_spread_constraints]
    for key in filter(snapshot.nodes[model.like].labels.__contains__, keys):
        if not _blockers_on(NodeModel(model.like, model.labels | {key: "new"}), pod, snapshot):
            title = f"Add a node {_describe(model, snapshot, pod)}, in a {key} that has no node yet"
            return _remedy(title, "Each further replica may need another one.")
    why = listing(short_labels(found))
    return f"More nodes like these cannot help. A new one would be blocked too: {why}."


def _describe_all(added: list[AddNode], snapshot: Snapshot, pod: Pod) -> str:
    """Models that differ only in their zone are described together."""
    by_size: dict[str, Counter[str]] = defaultdict(Counter)
    for model, number in Counter(edit.model for edit in added).items():
        zone = (snapshot.nodes[model.like].labels | model.labels).get(ZONE, "")
        by_size[_describe(model, snapshot, pod)][zone] += number
    return listing(
        f"{count(zones.total(), 'node')} {size}{_in_zones(zones)}"
        for size, zones in by_size.items()
    )


def _in_zones(zones: Counter[str]) -> str:
    if len(zones) > 1:
        return f" ({', '.join(f'{number} in {zone}' for zone, number in zones.items())})"
    return "".join(f", in zone {zone}" for zone in zones if zone)


def _describe(model: NodeModel, snapshot: Snapshot, pod: Pod) -> str:
    node = snapshot.nodes[model.like]
    shown = ["cpu", "memory", *filter(is_countable, requests_of(pod.spec))]
    size = listing(f"{spell_roughly(name, node.allocatable.get(name, 0))} {name}" for name in shown)
    pool = pool_of(node) if model.labels.items() <= node.labels.items() else ""
    labels = listing(f"{key}={value}" for key, value in model.labels.items() if key != ZONE)
    return f"of {size}{pool and f' to pool {pool}'}{labels and f', labelled {labels}'}"
