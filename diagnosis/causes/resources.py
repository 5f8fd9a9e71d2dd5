"""Causes that are a lack of room: requests, resources that no node offers, pod slots."""

from collections import defaultdict

from diagnosis.causes.explanation import Explanation, Scene
from diagnosis.causes.nodes import describe_node
from diagnosis.causes.origins import origin, stated_total
from diagnosis.causes.unit_typos import unit_question
from diagnosis.model.node import NodeState
from diagnosis.model.quantity import spell, spell_roughly
from diagnosis.model.requests import occupied_by
from diagnosis.scheduling.blockers import NoPodSlot, NotAdvertised, Shortfall
from diagnosis.scheduling.filters.run import nominated_rivals
from diagnosis.wording import agree, count, listing, lookalike, nodes_that

# A resource's shortfall on each node that has one.
_Lacks = dict[str, Shortfall]


def explain_shortfall(scene: Scene) -> Explanation:
    by_resource: dict[str, _Lacks] = defaultdict(dict)
    for shortfall, names in scene.hits(Shortfall).items():
        by_resource[shortfall.resource] |= dict.fromkeys(names, shortfall)
    resources = sorted(by_resource, key=lambda each: (-len(by_resource[each]), each))
    step = describe_node(
        scene.situation, scene.names[0], "Its allocated requests decide, not what is in use."
    )
    if not scene.foremost:
        absent = all(
            not each.allocatable for lacks in by_resource.values() for each in lacks.values()
        )
        verbs = ("has no", "have no") if absent else ("is also short of", "are also short of")
        lead = f"{nodes_that(scene.names, *verbs)} {listing(resources, last='or')}."
        return Explanation(scene.code, resources[0], lead, step=step)
    # A resource that every node lacks is a cause by itself. Otherwise it is their combination.
    decisive = [each for each in resources if len(by_resource[each]) == len(scene.nodes)]
    lead_parts: list[str] = []
    more: list[str] = []
    if not decisive:
        asks = listing(_ask(scene, each, by_resource[each]) for each in resources)
        lead_parts.append(
            f"It requests {asks}, and none of {listing(scene.names)} has room for all of that."
        )
    for resource in decisive or resources:
        lacks = by_resource[resource]
        whose, surprising = origin(scene.situation, scene.pod, resource)
        if decisive:
            lead_parts.append(_headline(scene, resource, lacks))
        else:
            name = max(lacks, key=lambda each: lacks[each].free)
            more.append(
                f"{name} has only {spell_roughly(resource, lacks[name].free)} {resource} free."
            )
        (lead_parts if surprising and decisive else more).append(whose)
        # Where a change is to blame, the value before it says more than a guess does.
        if not any(change.field.startswith(resource) for change in scene.situation.changes):
            lead_parts.append(unit_question(scene.situation, scene.pod.spec, resource))
        more += _context(scene, resource, lacks)
    return Explanation(scene.code, resources[0], " ".join(filter(None, lead_parts)), more, step)


def _ask(scene: Scene, resource: str, lacks: _Lacks) -> str:
    return f"{stated_total(scene.pod.spec, resource, next(iter(lacks.values())).wanted)} {resource}"


def _headline(scene: Scene, resource: str, lacks: _Lacks) -> str:
    roomiest = max(lacks, key=lambda name: lacks[name].free)
    wanted, largest = lacks[roomiest].wanted, max(each.allocatable for each in lacks.values())
    asks = f"It requests {_ask(scene, resource, lacks)}"
    everywhere = len(scene.nodes) == len(scene.snapshot.nodes)
    anywhere = max(node.allocatable.get(resource, 0) for node in scene.snapshot.nodes.values())
    if wanted > anywhere:
        return (
            f"{asks}, more than any node has: the largest has {spell_roughly(resource, anywhere)}."
        )
    if wanted > largest:
        have = agree(len(lacks), "has only", "have at most")
        return f"{asks}, but {listing(lacks, 2)} {have} {spell_roughly(resource, largest)} in all."
    free = spell_roughly(resource, lacks[roomiest].free)
    if len(lacks) == 1:
        total = spell_roughly(resource, largest)
        return f"{asks}, but node {roomiest} has {free} of {total} free."
    among = (
        "on any node"
        if everywhere
        else "on those that it may use"
        if len(lacks) == len(scene.verdicts.meant)
        else f"among the {len(lacks)} nodes nearest to fitting"
    )
    return f"{asks}, but the most free {among} is {free}, on node {roomiest}."


def _context(scene: Scene, resource: str, lacks: _Lacks) -> list[str]:
    large_enough = [name for name, each in lacks.items() if each.allocatable >= each.wanted]
    if not large_enough:
        return []
    name = max(large_enough, key=lambda each: lacks[each].free)
    told = [_takers(scene, scene.snapshot.nodes[name], resource)]
    total = sum(max(each.free, 0) for each in lacks.values())
    if total >= lacks[name].wanted:
        spread_out = (
            f"{count(len(lacks), 'node')} have {spell_roughly(resource, total)} {resource} free in"
            " total"
        )
        told.insert(0, f"The {spread_out}, but a pod must fit on one.")
    return told


def _takers(scene: Scene, node: NodeState, resource: str) -> str:
    promised = nominated_rivals(scene.pod, scene.snapshot).get(node.name, [])
    held = [(occupied_by(pod).get(resource, 0), pod) for pod in (*node.pods, *promised)]
    held.sort(key=lambda pair: (-pair[0], pair[1].ref))
    takers = []
    for amount, pod in held[:3]:
        state = ", nominated" if pod in promised else ", terminating" if pod.deleting else ""
        if amount:
            takers.append(
                f"{scene.situation.name_pods([pod.ref])} ({spell(resource, amount)}{state})"
            )
    return f"On {node.name}, the most {resource} is held by {listing(takers)}."


def explain_not_advertised(scene: Scene) -> Explanation:
    missing = next(iter(scene.hits(NotAdvertised)))
    resource, nodes = missing.resource, scene.snapshot.nodes.values()
    lead = f"It requests {spell(resource, missing.wanted)} {resource}, which no node advertises."
    offered = {name for node in nodes for name, amount in node.allocatable.items() if amount}
    if zeroed := [node.name for node in nodes if resource in node.allocatable]:
        lead += f" {nodes_that(zeroed, 'reports', 'report')} 0 of it."
    elif near := lookalike(resource, offered, 0.75):
        lead += f" The nodes do offer {near}."
    more, advice = [], ""
    if resource.startswith("hugepages-"):
        advice = "Huge pages must be set aside on the node before its kubelet starts."
    elif "/" in resource:
        more = ["Either no node has the hardware, or its device plugin is not running."]
        advice = "If the node has the hardware, look at the pod of its device plugin."
    step = describe_node(scene.situation, (zeroed or scene.names)[0], advice)
    return Explanation(scene.code, resource, lead, more, step)


def explain_pod_slots(scene: Scene) -> Explanation:
    limits = [str(blocker.limit) for blocker in scene.hits(NoPodSlot)]
    full = nodes_that(scene.names, "is at its", "are at their")
    lead = f"{full} limit of {listing(limits, last='or')} pods."
    more = ["The limit is the kubelet's maxPods, so smaller requests would not help."]
    return Explanation(scene.code, "", lead, more, describe_node(scene.situation, scene.names[0]))
