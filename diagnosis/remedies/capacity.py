"""Whether more nodes would help, and if so how many, of what size and where."""

from collections import Counter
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
from diagnosis.culprits.outages import doubtful_zones
from diagnosis.model.kinds import encoded
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import spell
from diagnosis.model.requests import requests_of
from diagnosis.model.selectors import HOSTNAME, ZONE
from diagnosis.model.snapshot import Snapshot
from diagnosis.remedies.hosting import is_off_limits, local_tool
from diagnosis.remedies.node_models import (
    MOST_MODELS,
    describe,
    describe_all,
    in_zones_that_are_up,
    models_to_copy,
    needed_labels,
    zone_of,
)
from diagnosis.remedies.remedy import Remedy
from diagnosis.scheduling.alike import stand_in
from diagnosis.scheduling.blockers import Blocker, NotAdvertised, Shortfall
from diagnosis.scheduling.filters.run import Checks
from diagnosis.scheduling.room import room_by_size
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import AddNode, NodeModel, RemedyKind
from diagnosis.simulation.new_nodes import new_node
from diagnosis.simulation.other_pods import others_waiting
from diagnosis.simulation.policy import Footprint
from diagnosis.simulation.simulator import nodes_needed
from diagnosis.wording import count, host, joined, listing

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
    needs = needed_labels(verdicts)
    lost = culprit.nodes_to_copy(snapshot)
    if not (like := models_to_copy(verdicts, needs, lost)) or any(
        correction(n, snapshot) for n in needs
    ):
        return ""
    if not (like := [each for each in like if not is_off_limits(snapshot.nodes[each.like])]):
        return "Nodes cannot be added by hand here: the provider makes them."
    if not (models := in_zones_that_are_up(like, needs, snapshot)):
        return "More nodes cannot help: the pod must run in the zone that is down."
    try:
        added, outcome = nodes_needed(snapshot, models, budget, [situation])
    except Exhausted:
        useful = next((each for each in models if not _blockers_on(each, pod, snapshot)), None)
        return _remedy(f"Add nodes {describe(useful, snapshot, pod)}", _UNCOUNTED) if useful else ""
    rest = outcome.workloads[situation.ref]
    # What admission refuses needs another remedy, and does not make these nodes useless.
    if rest.stuck and not rest.faults:
        return _other_domain(rest.stuck, outcome.snapshot, models, outage=bool(lost))
    if not added:
        return ""
    if not culprit.IS_OWN and (for_all := _for_all_waiting(added, models, pod, snapshot)):
        return for_all
    doubtful = sorted({zone_of(each.model, snapshot) for each in added} & doubtful_zones(snapshot))
    check = f"First check that zone {listing(doubtful)} is up: most of its nodes are unreachable."
    risk = joined(check if doubtful else "", _RISK)
    return _remedy(f"Add {describe_all(added, snapshot, pod)}", risk, added)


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
    possible = {zone_of(each, snapshot) for each in models} - {""}
    zones = listing(sorted(possible - doubtful_zones(snapshot) or possible), last="or")
    size = describe(edit.model, snapshot, pod) + (f", in zone {zones}" if zones else "")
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
        for cluster in map(grown, models[:MOST_MODELS]):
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
    changes = [*islice(known, MOST_MODELS), *((key, None) for key in keys)]
    for (key, value), model in product(changes, models[:MOST_MODELS]):
        moved = NodeModel(model.like, model.labels | {key: "new" if value is None else value})
        if key in snapshot.nodes[model.like].labels and not _blockers_on(moved, pod, snapshot):
            zone = f", in zone {zone_of(model, snapshot)}" if ZONE in keys and key != ZONE else ""
            if value is not None:
                return f"{describe(moved, snapshot, pod)}{zone}"
            return f"{describe(model, snapshot, pod)}{zone}, in a {key} that has no node yet"
    return ""
