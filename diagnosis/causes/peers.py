"""Causes that involve another pod: a host port, affinity, anti-affinity."""

from diagnosis.causes.explanation import Explanation, NextStep, Scene
from diagnosis.causes.label_typos import intended_key
from diagnosis.causes.situation import Situation
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod, PodAffinityTerm
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.topology import matched_by
from diagnosis.scheduling.blockers import PeerMissing, PortTaken, RepelledBy, Repels
from diagnosis.wording import agree, count, listing, nodes_that, sentence


def describe_pod(situation: Situation, name: str, advice: str = "") -> NextStep:
    return NextStep(f"Look at pod {name}", situation.kubectl("describe", "pod", name), advice)


def explain_port(scene: Scene) -> Explanation:
    hits = scene.hits(PortTaken)
    first = next(iter(hits))
    same = {hit: names for hit, names in hits.items() if hit.port == first.port}
    holders = scene.situation.name_pods((hit.holder for hit in same), 2)
    where = listing((name for names in same.values() for name in names), 2)
    lead = f"Host port {first.port}/{first.protocol} is taken on {where}, by {holders}."
    more = []
    if {hit.holder for hit in same} <= {pod.ref for pod in scene.situation.pods}:
        lead += " With a host port, a node can run only one of this workload's pods."
    if scene.pod.spec.host_network:
        more.append("With hostNetwork, every containerPort is a host port.")
    if others := sorted({hit.port for hit in hits} - {first.port}):
        more.append(f"Also taken: {listing(map(str, others))}.")
    step = _pods_on(
        scene, "Two pods cannot share the port: one of them must change its port or leave the node."
    )
    return Explanation(scene.code, str(first.port), lead, more, step)


def _pods_on(scene: Scene, advice: str) -> NextStep:
    node = scene.names[0]
    words = ("get", "pods", "-A", "--field-selector", f"spec.nodeName={node}")
    return NextStep(
        f"See what runs on {node}", scene.situation.kubectl(*words, namespaced=False), advice
    )


def peers_elsewhere(term: PodAffinityTerm, snapshot: Snapshot) -> list[Ref]:
    """List the pods that a term would match if it looked in every namespace."""
    selector = term.label_selector
    namespaces = snapshot.namespaces if selector else ()
    return sorted(p.ref for ns in namespaces if selector for p in snapshot.occupants(ns, selector))


def explain_affinity(scene: Scene) -> Explanation:
    hits = scene.hits(PeerMissing)
    terms = scene.pod.spec.affinity.pod_affinity.required
    peers = [list(matched_by(term, scene.pod, scene.snapshot)) for term in terms]
    # Every term fails when one does, so the term to blame is the one that nothing matches.
    keyless = [hit.term for hit in hits if not hit.has_key]
    index = next(
        iter(keyless + [i for i, found in enumerate(peers) if not found]), next(iter(hits)).term
    )
    term, name_pods = terms[index], scene.situation.name_pods
    key, selector = term.topology_key, term.label_selector
    needs = f"Its pod affinity requires a pod matching {selector or 'nothing'} in the same {key}"
    if keyless:
        why = _key_missing(scene, key, hits[PeerMissing(index, has_key=False)])
    elif not peers[index]:
        why = _no_peer(scene, term)
    elif not set.intersection(*({pod.ref for pod in found} for found in peers)):
        why = f"but one pod must match all {len(terms)} of its terms at once, and none does."
    else:
        found = sorted(peers[index], key=lambda pod: pod.ref)
        where = listing(sorted(pod.spec.node_name for pod in found), 2)
        why = (
            f"which rules out {listing(scene.names, 2)}: {name_pods((p.ref for p in found), 2)}"
            f" {agree(len(found), 'is', 'are')} on {where}."
        )
    words = ("get", "pods", "-A", "-o", "wide", "-l", str(selector))
    command = scene.situation.kubectl(*words, namespaced=False)
    step = (
        NextStep("Find the pods that it must be near", command)
        if selector and not selector.empty
        else None
    )
    awaited = not keyless and not peers[index] and _waiting_peers(scene, term)
    hope = "It may clear once that pod has a node." if awaited else ""
    return Explanation(scene.code, str(selector), f"{needs}, {why}", step=step, hope=hope)


def _waiting_peers(scene: Scene, term: PodAffinityTerm) -> list[Ref]:
    selector = term.label_selector
    others = (other for other in scene.snapshot.waiting if other.ref != scene.pod.ref)
    return sorted(other.ref for other in others if selector and selector.matches(other.labels))


def _key_missing(scene: Scene, key: str, names: list[str]) -> str:
    if any(key in node.labels for node in scene.snapshot.nodes.values()):
        return f"but {listing(names, 2)} {agree(len(names), 'lacks', 'lack')} the label {key}."
    near = intended_key(key, scene.snapshot)
    return f"but no node has the label {key}." + (f" They do have {near}." if near else "")


def _no_peer(scene: Scene, term: PodAffinityTerm) -> str:
    pod, name_pods = scene.pod, scene.situation.name_pods
    if elsewhere := peers_elsewhere(term, scene.snapshot):
        named = listing(term.namespaces or [pod.namespace])
        scope = (
            "the namespaces that it selects" if term.namespace_selector else f"namespace {named}"
        )
        outside = f"{name_pods(elsewhere, 2)} {agree(len(elsewhere), 'is', 'are')} outside"
        return f"but it looks only in {scope}, and {outside}."
    if waiting := _waiting_peers(scene, term):
        return (
            f"but {name_pods(waiting, 2)} {agree(len(waiting), 'is', 'are')} Pending too: start"
            " there."
        )
    return "but no such pod is on any node."


def explain_anti_affinity(scene: Scene) -> Explanation:
    situation, told = scene.situation, []
    own = {pod.ref for pod in situation.pods}
    ours, theirs = scene.hits(Repels), scene.hits(RepelledBy)
    topic = ""
    for index in dict.fromkeys(hit.term for hit in ours):
        term = scene.pod.spec.affinity.pod_anti_affinity.required[index]
        hits = {hit.holder: names for hit, names in ours.items() if hit.term == index}
        key, topic = term.topology_key, topic or term.topology_key
        if hits.keys() <= own and scene.foremost:
            taken = listing(
                sorted(scene.snapshot.nodes[names[0]].labels[key] for names in hits.values())
            )
            told.append(
                f"Its anti-affinity allows one pod matching {term.label_selector} per {key}. It"
                f" wants {count(situation.wanted, 'replica')}, and its own"
                f" {situation.name_pods(sorted(hits), 2)} {agree(len(hits), 'takes', 'take')}"
                f" {taken}."
            )
        else:
            names = [name for each in hits.values() for name in each]
            told.append(
                f"Its anti-affinity forbids sharing a {key} with a pod matching"
                f" {term.label_selector}. {nodes_that(names, 'does', 'do')} so with"
                f" {situation.name_pods(hits, 2)}."
            )
    # Replicas that repel each other do so both ways, which needs saying only once.
    others = {hit: names for hit, names in theirs.items() if not ours or hit.holder not in own}
    if others:
        topic = topic or "repelled"
        told.append(_repelled(scene, others))
    return Explanation(scene.code, topic, told[0], told[1:3], _pods_on(scene, ""))


def _repelled(scene: Scene, hits: dict[RepelledBy, list[str]]) -> str:
    first = next(iter(hits))
    holder = scene.snapshot.lookup(first.holder)
    assert isinstance(holder, Pod)
    term = holder.spec.affinity.pod_anti_affinity.required[first.term]
    holders = scene.situation.name_pods((hit.holder for hit in hits), 2)
    where = listing((name for names in hits.values() for name in names), 2)
    rule = "it"
    if scene.situation.may_name(holder.namespace):
        rule = f"pods matching {term.label_selector}, as this one does,"
    return sentence(
        f"the anti-affinity of {holders} keeps {rule} out of the same {term.topology_key}, which"
        f" rules out {where}"
    )
