"""Why a nodeSelector or a node affinity matches no node: absent, misspelt, or never together."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product

from diagnosis.blockers import AffinityMiss, SelectorMiss
from diagnosis.causes.explanation import Explanation, NextStep, Scene
from diagnosis.causes.slips import is_misspelling
from diagnosis.model.node import NodeState
from diagnosis.model.policy import RuntimeClass
from diagnosis.model.selectors import HOSTNAME, Requirement, int64
from diagnosis.model.snapshot import Snapshot
from diagnosis.wording import agree, count, listing, nodes_that

NODE_NAME = "metadata.name"
# Values of these differ by a letter or a digit without anybody having slipped.
_ENUMERATED = ("zone", "region", "hostname", "instance-type", NODE_NAME)


def _name_of(key: str) -> str:
    return key.rpartition("/")[2]


def value_on(node: NodeState, key: str) -> str | None:
    return node.name if key == NODE_NAME else node.labels.get(key)


def values_of(key: str, nodes: Iterable[NodeState]) -> list[str]:
    """List a label's values, the commonest first."""
    counted = Counter(value for node in nodes if (value := value_on(node, key)) is not None)
    return sorted(counted, key=lambda value: (-counted[value], value))


def intended_key(key: str, snapshot: Snapshot) -> str | None:
    """Return the label that a key which no node has was probably meant to be."""
    known = {each for node in snapshot.nodes.values() for each in node.labels}
    if key in known:
        return None
    # Such as beta.kubernetes.io/os for kubernetes.io/os, or plain "zone".
    name = _name_of(key)
    same_name = sorted(each for each in known if _name_of(each) == name)
    near = [each for each in sorted(known) if is_misspelling(name, _name_of(each))]
    return next(iter(same_name[::-1] + near), None)


def correction(wanted: Requirement, snapshot: Snapshot) -> Requirement | None:
    """Return what a requirement that no node meets was probably meant to be."""
    nodes = snapshot.nodes.values()
    if wanted.operator not in ("In", "Exists") or _holders(wanted, nodes):
        return None
    if key := intended_key(wanted.key, snapshot):
        rekeyed = Requirement(key, wanted.operator, wanted.values)
        return rekeyed if _holders(rekeyed, nodes) else None
    actual = values_of(wanted.key, nodes)
    enumerated = _name_of(wanted.key) in _ENUMERATED
    for value, meant in product(wanted.values, actual):
        if meant.casefold() == value.casefold() or (
            is_misspelling(value, meant) and not enumerated
        ):
            values = tuple(meant if each == value else each for each in wanted.values)
            return Requirement(wanted.key, "In", values)
    return None


def explain_selector(scene: Scene) -> Explanation:
    wanted = [Requirement(k, "In", (v,)) for k, v in sorted(scene.pod.spec.node_selector.items())]
    missed = [Requirement(hit.key, "In", (hit.wanted,)) for hit in scene.hits(SelectorMiss)]
    runtime = scene.snapshot.get(RuntimeClass, "", scene.pod.spec.runtime_class_name)
    added = runtime and missed[0].key in runtime.scheduling.node_selector
    source = (
        f"nodeSelector, from RuntimeClass {runtime.name}," if runtime and added else "nodeSelector"
    )
    return _explain(scene, source, wanted, missed)


def explain_affinity(scene: Scene) -> Explanation:
    spec = scene.pod.spec
    nearest = next(iter(scene.hits(AffinityMiss)))
    if spec.pinned_to in scene.snapshot.nodes and not scene.foremost:
        others = count(len(scene.snapshot.nodes) - 1, "other node")
        return Explanation(
            scene.code,
            NODE_NAME,
            f"The pod is pinned to {spec.pinned_to}, so what blocks the {others} does not matter.",
        )
    required = spec.affinity.node_affinity.required
    if required is None or not nearest.missed:
        lead = (
            "Each term of its required node affinity is empty or has an invalid value, and such a"
            " term matches no node."
        )
        return Explanation(scene.code, "", lead)
    terms = required.node_selector_terms
    term = terms[nearest.term]
    source = (
        "node affinity"
        if len(terms) == 1
        else f"node affinity, in the nearest of {len(terms)} terms,"
    )
    return _explain(scene, source, term.match_expressions + term.match_fields, nearest.missed)


def _explain(
    scene: Scene, source: str, wanted: Sequence[Requirement], missed: Sequence[Requirement]
) -> Explanation:
    nodes = list(scene.snapshot.nodes.values())
    holders = {each: _holders(each, nodes) for each in wanted}
    keys = ",".join(each.key for each in wanted if each.key != NODE_NAME) or HOSTNAME
    command = scene.situation.kubectl("get", "nodes", "-L", keys, namespaced=False)
    step = NextStep("See how the nodes are labelled", command)
    if unmet := [each for each in wanted if not holders[each]]:
        told = [
            f"Its {source} requires {each}, {_why_unmet(each, scene.snapshot)}" for each in unmet
        ]
        return Explanation(scene.code, str(unmet[0]), told[0], told[1:3], step)
    everything = listing(map(str, wanted), 4)
    matching = sorted(set.intersection(*map(set, holders.values())))
    if not matching:
        where = "; ".join(f"{each} is on {listing(holders[each], 2)}" for each in wanted[:4])
        lead = f"Its {source} requires {everything}, but no one node has them together: {where}."
        return Explanation(scene.code, everything, lead, step=step)
    only = f"only {listing(matching)} {agree(len(matching), 'has', 'have')}"
    lead = f"Its {source} requires {everything}, which {only}."
    actual = values_of(missed[0].key, scene.nodes)
    instead = (
        f"{missed[0].key}={listing(actual, last='or')}" if actual else f"no label {missed[0].key}"
    )
    more = [f"{nodes_that(scene.names, 'has', 'have')} {instead}."]
    return Explanation(scene.code, everything, lead, more, step)


def _holders(wanted: Requirement, nodes: Iterable[NodeState]) -> list[str]:
    return [node.name for node in nodes if wanted.accepts(value_on(node, wanted.key))]


def _why_unmet(wanted: Requirement, snapshot: Snapshot) -> str:
    if wanted.key == NODE_NAME and wanted.operator == "In":
        return "and there is no such node."
    actual = values_of(wanted.key, snapshot.nodes.values())
    if fixed := correction(wanted, snapshot):
        by_case = str(fixed).casefold() == str(wanted).casefold()
        slip = "letter case matters" if by_case else "probably a misspelling"
        if not by_case and fixed.key != wanted.key and _name_of(fixed.key) == _name_of(wanted.key):
            slip = "the prefix differs"
        return f"but the nodes have {fixed}: {slip}."
    if not actual:
        near = intended_key(wanted.key, snapshot)
        hint = f" The nearest is {near}." if near else ""
        return f"but no node has the label {wanted.key}.{hint}"
    if wanted.operator in ("Gt", "Lt"):
        if unparsed := [value for value in actual if int64(value) is None]:
            return (
                f"but the label's value {listing(unparsed)} is not an integer, which"
                f" {wanted.operator} needs."
            )
        if any(int64(value) is None for value in wanted.values):
            return f"but {listing(wanted.values)} is not an integer, which {wanted.operator} needs."
    shown = [value or '""' for value in actual]
    return f"but no node matches: {wanted.key} is {listing(shown, last='or')}."
