"""Causes that involve another pod: a host port, affinity, anti-affinity."""

from msgspec import Struct

from diagnosis.causes.cause import MOST_DESCRIBED, Cause, Explanation, NextStep, in_cluster
from diagnosis.causes.placing.blocked_nodes import BlockedNodes
from diagnosis.causes.placing.label_typos import MissingKey, domain_name, missing_key
from diagnosis.causes.situation import PodNames
from diagnosis.model.codes import Code
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod, PodAffinityTerm
from diagnosis.model.selectors import LabelSelector
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.topology import matched_by
from diagnosis.scheduling.blockers import PeerMissing, PortTaken, RepelledBy, Repels
from diagnosis.wording import agree, count, fitting, host, hosts, listing, nodes_that


def _pods_on(node: str, advice: str = "") -> NextStep:
    command = in_cluster("get", "pods", "-A", "--field-selector", f"spec.nodeName={node}")
    return NextStep(f"See what runs on {host(node)}", command, advice)


def _are(pods: PodNames) -> str:
    return f"{pods} {agree(pods.total, 'is', 'are')}"


class PortConflict(Cause, frozen=True, kw_only=True):
    CODE = Code.HOST_PORT
    port: int
    protocol: str
    nodes: list[str]
    holders: PodNames
    held_by_own_pods: bool
    host_network: bool
    other_ports: list[int]

    @property
    def topic(self) -> str:
        return str(self.port)

    def failure(self) -> str:
        by = "its own pods" if self.held_by_own_pods else self.holders.text(1)
        why = f"Host port {self.port} is taken on each node that it can use"
        return fitting(f"{why}, by {by}.", f"{why}.")

    def explain(self) -> Explanation:
        where = hosts(self.nodes, 2)
        lead = f"Host port {self.port}/{self.protocol} is taken on {where}, by {self.holders}."
        if self.held_by_own_pods:
            lead += " With a host port, a node can run only one of this workload's pods."
        details = []
        if self.host_network:
            details.append("With hostNetwork, every containerPort is a host port.")
        if self.other_ports:
            details.append(f"Also taken: {listing(map(str, self.other_ports))}.")
        advice = (
            "Two pods cannot share the port: one of them must change its port or leave the node."
        )
        return Explanation(lead, details, _pods_on(self.nodes[0], advice))


def port_conflict(blocked: BlockedNodes) -> PortConflict:
    taken = blocked.by(PortTaken)
    first = next(iter(taken))
    same = [each for each in taken if each.port == first.port]
    return PortConflict(
        port=first.port,
        protocol=first.protocol,
        nodes=[name for each in same for name in taken[each]],
        holders=blocked.situation.pod_names(each.holder for each in same),
        held_by_own_pods={e.holder for e in same} <= {pod.ref for pod in blocked.situation.pods},
        host_network=blocked.pod.spec.host_network,
        other_ports=sorted({each.port for each in taken} - {first.port}),
    )


class NoPeer(Struct, frozen=True):
    """No placed pod matches the term, in the namespaces where it looks."""

    # Empty where it chooses them by a selector.
    namespaces: tuple[str, ...]
    in_other_namespaces: PodNames
    pending: PodNames

    @property
    def message(self) -> str:
        if self.in_other_namespaces.total:
            named = f"namespace {listing(self.namespaces)}"
            scope = named if self.namespaces else "the namespaces that it selects"
            return f"but it looks only in {scope}, and {_are(self.in_other_namespaces)} outside."
        if self.pending.total:
            return f"but {_are(self.pending)} Pending too: fix that first."
        return "but no such pod is on any node."


class NoPeerForAllTerms(Struct, frozen=True):
    terms: int

    @property
    def message(self) -> str:
        return f"but one pod must match all {self.terms} of its terms at once, and none does."


class PeersElsewhere(Struct, frozen=True):
    refused_nodes: list[str]
    peers: PodNames
    peers_nodes: list[str]

    @property
    def message(self) -> str:
        refused, where = hosts(self.refused_nodes, 2), hosts(self.peers_nodes, 2)
        return f"which excludes {refused}: {_are(self.peers)} on {where}."


class AffinityUnmet(Cause, frozen=True):
    CODE = Code.POD_AFFINITY
    term: PodAffinityTerm
    why: MissingKey | NoPeer | NoPeerForAllTerms | PeersElsewhere

    @property
    def topic(self) -> str:
        return str(self.term.label_selector)

    def failure(self) -> str:
        why = "No node meets its pod affinity"
        return fitting(f"{why}: it must be near a pod matching {self.topic}.", f"{why}.")

    def explain(self) -> Explanation:
        selector, why = self.term.label_selector, self.why
        needs = (
            f"Its pod affinity requires a pod matching {selector or 'nothing'} in the same"
            f" {self.term.topology_key}"
        )
        but = (
            f"but {why.clause(f'the label {why.key}')}"
            if isinstance(why, MissingKey)
            else why.message
        )
        step = None
        if selector and not selector.empty:
            command = in_cluster("get", "pods", "-A", "-o", "wide", "-l", str(selector))
            step = NextStep("Find the pods that it must be near", command)
        return Explanation(f"{needs}, {but}", (), step)

    @property
    def may_clear(self) -> str:
        peer_is_pending = isinstance(self.why, NoPeer) and self.why.pending.total
        return "It may clear when that pod has a node." if peer_is_pending else ""


def unmet_affinity(blocked: BlockedNodes) -> AffinityUnmet:
    pod, snapshot, missing = blocked.pod, blocked.snapshot, blocked.by(PeerMissing)
    terms = pod.spec.affinity.pod_affinity.required
    for each, names in missing.items():
        if not each.has_key:
            term = terms[each.term]
            return AffinityUnmet(term, missing_key(term.topology_key, names, snapshot))
    # Every term fails when one does, so the term to report is the one that nothing matches.
    peers = [sorted(matched_by(term, pod, snapshot), key=lambda p: p.ref) for term in terms]
    for term, found in zip(terms, peers, strict=True):
        if not found:
            return AffinityUnmet(term, _no_peer(blocked, term))
    index = next(iter(missing)).term
    if not set.intersection(*({peer.ref for peer in found} for found in peers)):
        return AffinityUnmet(terms[index], NoPeerForAllTerms(len(terms)))
    named = blocked.situation.pod_names(peer.ref for peer in peers[index])
    where = sorted(peer.spec.node_name for peer in peers[index])
    return AffinityUnmet(terms[index], PeersElsewhere(blocked.names, named, where))


def _no_peer(blocked: BlockedNodes, term: PodAffinityTerm) -> NoPeer:
    pod, selector, pod_names = blocked.pod, term.label_selector, blocked.situation.pod_names
    others = (other for other in blocked.snapshot.waiting if other.ref != pod.ref)
    pending = sorted(other.ref for other in others if selector and selector.matches(other.labels))
    namespaces = () if term.namespace_selector else term.namespaces or (pod.namespace,)
    return NoPeer(namespaces, pod_names(peers_anywhere(term, blocked.snapshot)), pod_names(pending))


def peers_anywhere(term: PodAffinityTerm, snapshot: Snapshot) -> list[Ref]:
    """List the pods that a term would match if it looked in every namespace."""
    if not (selector := term.label_selector):
        return []
    return sorted(p.ref for ns in snapshot.namespaces for p in snapshot.occupants(ns, selector))


class ReplicasApart(Struct, frozen=True):
    """Its anti-affinity matches its own replicas, and they fill every domain."""

    term: PodAffinityTerm
    wanted: int
    replicas: PodNames
    domains: list[str]

    @property
    def message(self) -> str:
        return (
            f"Its anti-affinity allows one pod matching {self.term.label_selector} per"
            f" {self.term.topology_key}. It wants {count(self.wanted, 'replica')}, and its own"
            f" {self.replicas} already {agree(self.replicas.total, 'uses', 'use')}"
            f" {hosts(self.domains)}."
        )


class OwnAntiAffinity(Struct, frozen=True):
    term: PodAffinityTerm
    nodes: list[str]
    matched: PodNames

    @property
    def message(self) -> str:
        return (
            f"Its anti-affinity keeps it out of any {self.term.topology_key} that has a pod"
            f" matching {self.term.label_selector}. {nodes_that(self.nodes, 'is', 'are')} excluded"
            f" because of {self.matched}."
        )


class OthersAntiAffinity(Struct, frozen=True):
    topology_key: str
    # None where the reader may not see the pod that has the rule.
    selector: LabelSelector | None
    nodes: list[str]
    owners: PodNames

    @property
    def message(self) -> str:
        kept_out = f"pods matching {self.selector}, such as this one," if self.selector else "it"
        return (
            f"The anti-affinity of {self.owners} keeps {kept_out} out of the same"
            f" {self.topology_key}, which excludes {hosts(self.nodes, 2)}."
        )


class AntiAffinityConflict(Cause, frozen=True):
    CODE = Code.POD_ANTI_AFFINITY
    rules: list[ReplicasApart | OwnAntiAffinity | OthersAntiAffinity]
    nearest_node: str

    @property
    def topic(self) -> str:
        first = self.rules[0]
        return "repelled" if isinstance(first, OthersAntiAffinity) else first.term.topology_key

    def failure(self) -> str:
        match self.rules[0]:
            case ReplicasApart(term, wanted, _, domains):
                place = domain_name(term.topology_key)
                why = "Its anti-affinity allows one replica"
                usable = len(set(domains))
                numbers = f"It wants {wanted}, and can use {count(usable, place)}."
                if wanted <= usable:
                    numbers = f"Every {place} that it can use has one."
                return f"{why} per {place}. {numbers}"
            case OwnAntiAffinity():
                return "Its anti-affinity keeps it off every node that it can use."
        return "Another pod's anti-affinity keeps it off every node that it can use."

    def explain(self) -> Explanation:
        lead, *details = (each.message for each in self.rules[:MOST_DESCRIBED])
        return Explanation(lead, details, _pods_on(self.nearest_node))


def anti_affinity_conflict(blocked: BlockedNodes) -> AntiAffinityConflict:
    situation, nodes = blocked.situation, blocked.snapshot.nodes
    own, ours = {pod.ref for pod in situation.pods}, blocked.by(Repels)
    rules: list[ReplicasApart | OwnAntiAffinity | OthersAntiAffinity] = []
    for index in dict.fromkeys(each.term for each in ours):
        term = blocked.pod.spec.affinity.pod_anti_affinity.required[index]
        by_pod = {each.holder: names for each, names in ours.items() if each.term == index}
        if by_pod.keys() <= own and blocked.are_best:
            domains = sorted(nodes[names[0]].labels[term.topology_key] for names in by_pod.values())
            replicas = situation.pod_names(sorted(by_pod))
            rules.append(ReplicasApart(term, situation.wanted, replicas, domains))
        else:
            names = [name for each in by_pod.values() for name in each]
            rules.append(OwnAntiAffinity(term, names, situation.pod_names(by_pod)))
    # Replicas that repel each other do so in both directions. Once is enough to say it.
    theirs = {b: on for b, on in blocked.by(RepelledBy).items() if not ours or b.holder not in own}
    if theirs:
        rules.append(_others_anti_affinity(blocked, theirs))
    return AntiAffinityConflict(rules, blocked.names[0])


def _others_anti_affinity(
    blocked: BlockedNodes, found: dict[RepelledBy, list[str]]
) -> OthersAntiAffinity:
    situation, first = blocked.situation, next(iter(found))
    owner = blocked.snapshot.lookup(first.holder)
    assert isinstance(owner, Pod)
    term = owner.spec.affinity.pod_anti_affinity.required[first.term]
    return OthersAntiAffinity(
        term.topology_key,
        term.label_selector if situation.may_name(owner.namespace) else None,
        [name for names in found.values() for name in names],
        situation.pod_names(each.holder for each in found),
    )
