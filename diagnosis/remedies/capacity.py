"""Whether more nodes would help, and if so how many, of what size and where."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from itertools import islice, product
from math import ceil

from msgspec.structs import replace

from diagnosis.causes.cause import Culprit
from diagnosis.causes.placing.blocker_labels import short_labels
from diagnosis.causes.placing.label_typos import correction, values_of
from diagnosis.causes.placing.node_ranking import NodeVerdicts
from diagnosis.causes.situation import Situation
from diagnosis.culprits.outages import doubtful_zones, outages
from diagnosis.model.codes import Code
from diagnosis.model.kinds import encoded
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import is_countable, spell, spell_roughly
from diagnosis.model.requests import requests_of
from diagnosis.model.selectors import HOSTNAME, ZONE, Requirement
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.volumes import volume_requirements
from diagnosis.remedies.hosting import is_off_limits, local_tool
from diagnosis.remedies.remedy import Remedy
from diagnosis.scheduling.alike import stand_in
from diagnosis.scheduling.blockers import Blocker, NotAdvertised, Shortfall
from diagnosis.scheduling.filters.run import Checks
from diagnosis.scheduling.node_roles import kept_from, pool_label, pool_of
from diagnosis.scheduling.room import room_by_size
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import AddNode, NodeModel, RemedyKind
from diagnosis.simulation.new_nodes import new_node
from diagnosis.simulation.other_pods import others_waiting
from diagnosis.simulation.policy import Footprint
from diagnosis.simulation.simulator import nodes_needed
from diagnosis.wording import count, host, joined, listing

# Two sizes in each of three zones.
_MOST_MODELS = 6
_RISK = (
    "New nodes cost money and take minutes. The count assumes that no other waiting pod takes them."
)
_UNCOUNTED = "New nodes cost money and take minutes. There were too many pods to count the nodes."


def more_nodes(
    situation: Situation, verdicts: NodeVerdicts, culprit: Culprit, budget: Budget
) -> Remedy | str:
    """Return the nodes to add, or else a note on why adding nodes cannot help."""
    pod, snapshot = verdicts.pod, verdicts.snapshot
    if pod.spec.pinned_to:
        return f"More nodes cannot help: the pod can run only on {host(pod.spec.pinned_to)}."
    if not verdicts.ranks:
        asks = _requests(pod)
        room = f", with room for {count(situation.wanted, 'pod')} of {asks}" if asks else ""
        return _remedy(f"Add a node{room}", _RISK)
    if tool := local_tool(snapshot.nodes[verdicts.ranks[0].name]):
        return _larger_computer(tool, verdicts)
    needs = _needs(verdicts)
    lost = culprit.nodes_to_copy(snapshot)
    if not (like := _models(verdicts, needs, lost)) or any(correction(n, snapshot) for n in needs):
        return ""
    if not (like := [each for each in like if not is_off_limits(snapshot.nodes[each.like])]):
        return "Nodes cannot be added by hand here: the provider makes them."
    if not (models := _in_zones_that_are_up(like, needs, snapshot)):
        return "More nodes cannot help: the pod must run in the zone that is down."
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
        return _other_domain(rest.stuck, outcome.snapshot, models, outage=bool(lost))
    if not added:
        return ""
    if not culprit.IS_OWN and (for_all := _for_all_waiting(added, models, pod, snapshot)):
        return for_all
    doubtful = sorted({_zone(each.model, snapshot) for each in added} & doubtful_zones(snapshot))
    check = f"First check that zone {listing(doubtful)} is up: most of its nodes are unreachable."
    risk = joined(check if doubtful else "", _RISK)
    return _remedy(f"Add {_describe_all(added, snapshot, pod)}", risk, added)


def as_maximum(new_nodes: Remedy, group: str, starting: int) -> Remedy:
    """An autoscaler adds the nodes, once its group may have them."""
    by = f" by at least {max(new_nodes.new_nodes - starting, 1)}" if new_nodes.new_nodes else ""
    kinds = [RemedyKind.EDIT_NODE_POOL, *new_nodes.kinds]
    return replace(
        new_nodes,
        title=f"Raise the maximum of node group {group}{by}",
        kinds=kinds,
        how="Change it at your provider, or where the group is defined.",
        footprint=Footprint(kinds),
        key=(group, by),
    )


def _for_all_waiting(
    added: list[AddNode], models: list[NodeModel], pod: Pod, snapshot: Snapshot
) -> Remedy | None:
    """Where many share the culprit, the others would take nodes that were counted for one."""
    edit = added[0]
    slots = _taken_by_new_nodes([edit.model, *(m for m in models if m != edit.model)], snapshot)
    apart = Counter(other.controller for other, _ in slots if _shuns_its_own_kind(other))
    needed = max([ceil(sum(Fraction(1, room) for _, room in slots)), *apart.values()])
    if needed <= len(added):
        return None
    possible = {_zone(each, snapshot) for each in models} - {""}
    zones = listing(sorted(possible - doubtful_zones(snapshot) or possible), last="or")
    size = _describe(edit.model, snapshot, pod) + (f", in zone {zones}" if zones else "")
    title = f"Add about {needed} nodes {size}, for the {len(slots)} pods that wait for room"
    alone = f"This workload alone needs {count(len(added), 'node')}, but other pods may take them."
    remedy = _remedy(title, f"New nodes cost money and take minutes. {alone}", added)
    return replace(remedy, key=(needed, size), new_nodes=needed)


def _taken_by_new_nodes(models: list[NodeModel], snapshot: Snapshot) -> list[tuple[Pod, int]]:
    """List the waiting pods that such a node would take, each with how many of it fit on one."""

    @cache
    def grown(model: NodeModel) -> Snapshot:
        return new_node(AddNode("new-node", model), snapshot)

    def room(pod: Pod) -> int:
        for cluster in map(grown, models[:_MOST_MODELS]):
            node = cluster.nodes["new-node"]
            if node.is_open_to(pod.spec) and Checks(pod, cluster).fits(node):
                return room_by_size(pod, node)
        return 0

    slots, known = [], dict[object, int]()
    for pod in others_waiting(snapshot, []):
        # A scheduler that has never answered would not use a new node either.
        is_tried = pod.refusal or not snapshot.has_other_scheduler(pod)
        if is_tried and not (pod.spec.pinned_to or pod.status.nominated_node_name):
            kind = encoded(stand_in(pod, snapshot))
            if kind not in known:
                known[kind] = room(pod)
            slots += [(pod, known[kind])] if known[kind] else []
    return slots


def _larger_computer(tool: str, verdicts: NodeVerdicts) -> Remedy | str:
    """The nodes of a local cluster share one computer, so more of them bring no more room."""
    blockers = verdicts.blockers[verdicts.ranks[0].name]
    lacking = [each.resource for each in blockers if isinstance(each, Shortfall)]
    if len(lacking) < len(blockers) or not {"cpu", "memory"}.issuperset(lacking):
        return ""
    remedy = _remedy(
        f"Give {tool} more {listing(lacking)}", "The cluster stops while it is changed."
    )
    how = "Change the settings of its virtual machine. If it has none, it has the whole computer."
    if tool == "minikube":
        how = "Run minikube start with --cpus or --memory. Most drivers need minikube delete first."
        remedy = replace(remedy, risk="Deleting the cluster loses all that is in it.")
    return replace(remedy, how=how, key=(tool, lacking))


def _shuns_its_own_kind(pod: Pod) -> bool:
    return any(
        term.topology_key == HOSTNAME
        and term.label_selector
        and term.label_selector.matches(pod.labels)
        for term in pod.spec.affinity.pod_anti_affinity.required
    )


def _remedy(title: str, risk: str, edits: Sequence[AddNode] = ()) -> Remedy:
    kinds = [RemedyKind.ADD_CAPACITY]
    remedy = Remedy(title, kinds, [], False, risk, footprint=Footprint(kinds))
    return replace(remedy, edits=tuple(edits), new_nodes=len(edits))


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
    needs += volume_requirements(pod, snapshot)
    return [
        need for need in needs if need.operator == "In" and need.values and need.key != HOSTNAME
    ]


def _models(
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


def _in_zones_that_are_up(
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

    safe = [each for model in like for each in moved(model)][:_MOST_MODELS]
    return safe + [each for each in like if _zone(each, snapshot) in avoided - down][:_MOST_MODELS]


def _blockers_on(model: NodeModel, pod: Pod, snapshot: Snapshot) -> list[Blocker]:
    edit = AddNode("new-node", model)
    grown = new_node(edit, snapshot)
    return [each.blocker for each in Checks(pod, grown).findings(grown.nodes[edit.name])]


def _other_domain(
    pod: Pod, snapshot: Snapshot, models: list[NodeModel], *, outage: bool
) -> Remedy | str:
    """No model takes the pod. See whether one would in another zone or rack, or say why not."""
    found = _blockers_on(models[0], pod, snapshot)
    if not found:
        return ""
    if all(isinstance(blocker, Shortfall | NotAdvertised) for blocker in found):
        asks = _requests(pod)
        return f"More nodes like these cannot help: the pod needs a node with at least {asks} free."
    # Nobody opens a new zone because another is down for a while.
    if not outage and (node := _in_another_domain(pod, snapshot, models)):
        return _remedy(f"Add a node {node}", "Each further replica may need another node.")
    why = listing(short_labels(found))
    return f"More nodes like these cannot help. A new one would be blocked too: {why}."


def _in_another_domain(pod: Pod, snapshot: Snapshot, models: list[NodeModel]) -> str:
    """Describe a node that takes the pod: with a label that others have, or else a new one."""
    keys = [term.topology_key for term in pod.spec.affinity.pod_anti_affinity.required]
    keys += [rule.topology_key for rule in pod.spec.topology_spread_constraints]
    # The models cover the zones already, and a new node has a name of its own.
    known = (
        (key, value)
        for key in dict.fromkeys(keys)
        if key not in (ZONE, HOSTNAME)
        for value in values_of(key, snapshot.nodes.values())
    )
    changes = [*islice(known, _MOST_MODELS), *((key, None) for key in keys)]
    for (key, value), model in product(changes, models[:_MOST_MODELS]):
        moved = NodeModel(model.like, model.labels | {key: "new" if value is None else value})
        if key in snapshot.nodes[model.like].labels and not _blockers_on(moved, pod, snapshot):
            zone = f", in zone {_zone(model, snapshot)}" if ZONE in keys and key != ZONE else ""
            if value is not None:
                return f"{_describe(moved, snapshot, pod)}{zone}"
            return f"{_describe(model, snapshot, pod)}{zone}, in a {key} that has no node yet"
    return ""


def _describe_all(added: list[AddNode], snapshot: Snapshot, pod: Pod) -> str:
    """Models that differ only in their zone are described together."""
    by_size: dict[str, Counter[str]] = defaultdict(Counter)
    for model, number in Counter(edit.model for edit in added).items():
        by_size[_describe(model, snapshot, pod)][_zone(model, snapshot)] += number
    return listing(
        f"{count(zones.total(), 'node')} {size}{_in_zones(zones)}"
        for size, zones in by_size.items()
    )


def _zone(model: NodeModel, snapshot: Snapshot) -> str:
    return (snapshot.nodes[model.like].labels | model.labels).get(ZONE, "")


def _in_zones(zones: Counter[str]) -> str:
    if len(zones) > 1:
        return f" ({', '.join(f'{number} in {zone}' for zone, number in zones.items())})"
    return "".join(f", in zone {zone}" for zone in zones if zone)


def _describe(model: NodeModel, snapshot: Snapshot, pod: Pod) -> str:
    node = snapshot.nodes[model.like]
    shown = ["cpu", "memory", *filter(is_countable, requests_of(pod.spec))]
    size = listing(f"{spell_roughly(name, node.allocatable.get(name, 0))} {name}" for name in shown)
    devices = f", with devices like those of {host(node.name)}" if pod.spec.resource_claims else ""
    pool = pool_of(node) if model.labels.items() <= node.labels.items() else ""
    zone = _zone(model, snapshot) or None
    labels = listing(
        f"{key}={value}"
        for key, value in model.labels.items()
        if value != zone and not (pool and key == pool_label(node))
    )
    where = f"{pool and f' to pool {pool}'}{labels and f', labelled {labels}'}"
    return f"of {size}{where}{devices}"
