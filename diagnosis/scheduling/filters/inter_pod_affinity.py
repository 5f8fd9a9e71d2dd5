"""InterPodAffinity: the pod's affinity, its anti-affinity, and that of the pods already placed."""

from collections.abc import Hashable, Iterable, Iterator

from diagnosis.model.kinds import encoded
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod, PodAffinityTerm
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.tally import Domain, Tally, TallyRule
from diagnosis.model.topology import term_matches
from diagnosis.scheduling.blockers import Blocker, NodeCheck, PeerMissing, RepelledBy, Repels

_Terms = tuple[PodAffinityTerm, ...]
_Places = Iterator[tuple[Domain, int]]


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    near, apart = (
        pod.spec.affinity.pod_affinity.required,
        pod.spec.affinity.pod_anti_affinity.required,
    )
    with_peers = _domains_with_peers(pod, near, snapshot) if near else None
    excluded: list[tuple[str, Tally, type[Repels | RepelledBy]]] = []
    if apart:
        ours = _repelling(pod, apart, snapshot)
        excluded += [(key, ours, Repels) for key in dict.fromkeys(t.topology_key for t in apart)]
    if next(snapshot.repellers(pod), None) and (theirs := _repelled(pod, snapshot)).rows:
        excluded += [(key, theirs, RepelledBy) for key in sorted(snapshot.repelling_topologies)]
    if not (near or excluded):
        return None
    known: dict[tuple[Domain, type], Blocker] = {}

    def check(node: NodeState) -> Iterator[Blocker]:
        for index, term in enumerate(near):
            if (key := term.topology_key) not in node.labels:
                yield PeerMissing(index, has_key=False)
            elif with_peers is not None and not with_peers[key, node.labels[key]]:
                yield PeerMissing(index, has_key=True)
        for key, tally, kind in excluded:
            if (value := node.labels.get(key)) is not None and (
                domain := (key, value)
            ) in tally.rows:
                if (domain, kind) not in known:
                    # The first by name, so that the order in which pods were read does not show.
                    holder, index = min(tally[domain])
                    known[domain, kind] = kind(index, holder)
                yield known[domain, kind]

    return check


def _domains_with_peers(pod: Pod, terms: _Terms, snapshot: Snapshot) -> Tally | None:
    """A peer must match all the terms at once. None: this is the first pod of its own kind."""

    def is_peer(other: Pod) -> bool:
        return all(term_matches(term, pod, other, snapshot) for term in terms)

    def places(other: Pod, node: NodeState) -> _Places:
        return _on(node, enumerate(terms) if is_peer(other) else ())

    question = ("peers", *_asked_by(pod, terms))
    found = snapshot.tally(TallyRule(question, lambda s: _candidates(pod, terms[:1], s), places))
    return None if not found.rows and is_peer(pod) else found


def _repelling(pod: Pod, terms: _Terms, snapshot: Snapshot) -> Tally:
    def places(other: Pod, node: NodeState) -> _Places:
        return _on(node, _matching(terms, pod, other, snapshot))

    question = ("repelling", *_asked_by(pod, terms))
    return snapshot.tally(TallyRule(question, lambda s: _candidates(pod, terms, s), places))


def _repelled(pod: Pod, snapshot: Snapshot) -> Tally:
    def places(other: Pod, node: NodeState) -> _Places:
        terms = other.spec.affinity.pod_anti_affinity.required
        return _on(node, _matching(terms, other, pod, snapshot))

    labels = frozenset(pair for pair in pod.labels.items() if pair[0] in snapshot.repelled_keys)
    question = ("repelled", pod.namespace, labels)
    return snapshot.tally(TallyRule(question, lambda each: each.repellers(pod), places))


def _matching(
    terms: _Terms, owner: Pod, other: Pod, snapshot: Snapshot
) -> list[tuple[int, PodAffinityTerm]]:
    return [pair for pair in enumerate(terms) if term_matches(pair[1], owner, other, snapshot)]


def _on(node: NodeState, terms: Iterable[tuple[int, PodAffinityTerm]]) -> _Places:
    for index, term in terms:
        if (value := node.labels.get(term.topology_key)) is not None:
            yield (term.topology_key, value), index


def _asked_by(pod: Pod, terms: _Terms) -> tuple[Hashable, ...]:
    return pod.namespace, bool(pod.spec.node_name), encoded(terms)


def _candidates(pod: Pod, terms: _Terms, snapshot: Snapshot) -> Iterator[Pod]:
    seen: set[int] = set()
    for term in terms:
        if term.label_selector is None:
            continue
        for namespace in [pod.namespace] if term.is_local else snapshot.namespaces:
            for other in snapshot.candidates(namespace, term.label_selector):
                if id(other) not in seen:
                    seen.add(id(other))
                    yield other
