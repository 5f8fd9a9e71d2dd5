"""Why a nodeSelector or a node affinity matches no node: absent, misspelt, or never together."""

from collections.abc import Sequence

from diagnosis.causes.explanation import Explanation, NextStep, Scene
from diagnosis.causes.label_typos import (
    NODE_NAME,
    correction,
    holders_of,
    intended_key,
    name_of,
    values_of,
)
from diagnosis.model.pod import PodSpec
from diagnosis.model.policy import RuntimeClass
from diagnosis.model.selectors import HOSTNAME, Requirement, int64
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import AffinityMiss, SelectorMiss
from diagnosis.wording import agree, count, listing, nodes_that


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
    holders = {each: holders_of(each, nodes) for each in wanted}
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


def _why_unmet(wanted: Requirement, snapshot: Snapshot) -> str:
    if wanted.key == NODE_NAME and wanted.operator == "In":
        return "and there is no such node."
    actual = values_of(wanted.key, snapshot.nodes.values())
    if fixed := correction(wanted, snapshot):
        by_case = str(fixed).casefold() == str(wanted).casefold()
        slip = "letter case matters" if by_case else "probably a misspelling"
        if not by_case and fixed.key != wanted.key and name_of(fixed.key) == name_of(wanted.key):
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


def unmet_selector(spec: PodSpec, snapshot: Snapshot) -> str:
    """Explain a nodeSelector that no node meets, where there is no pod to run filters for."""
    wanted = (Requirement(key, "In", (value,)) for key, value in sorted(spec.node_selector.items()))
    for each in wanted:
        if not holders_of(each, snapshot.nodes.values()):
            return f" Its nodeSelector requires {each}, {_why_unmet(each, snapshot)}"
    return ""
