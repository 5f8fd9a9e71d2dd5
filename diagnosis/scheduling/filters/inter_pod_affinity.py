"""InterPodAffinity: the pod's affinity, its anti-affinity, and that of the pods already placed."""

from collections import defaultdict
from collections.abc import Iterator

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.topology import matched_by, term_matches
from diagnosis.scheduling.blockers import Blocker, NodeCheck, PeerMissing, RepelledBy, Repels

# Topology key to its value to one reason that the domain is excluded.
_Excluded = dict[str, dict[str, Repels | RepelledBy]]


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    keys = [term.topology_key for term in pod.spec.affinity.pod_affinity.required]
    with_peers = _domains_with_peers(pod, snapshot) if keys else None
    excluded = [*_repelling(pod, snapshot).items(), *_repelled(pod, snapshot).items()]
    if not (keys or excluded or pod.spec.affinity.pod_anti_affinity.required):
        return None

    def check(node: NodeState) -> Iterator[Blocker]:
        for index, key in enumerate(keys):
            if key not in node.labels:
                yield PeerMissing(index, has_key=False)
            elif with_peers is not None and (key, node.labels[key]) not in with_peers:
                yield PeerMissing(index, has_key=True)
        for key, domains in excluded:
            if (value := node.labels.get(key)) is not None and value in domains:
                yield domains[value]

    return check


def _domains_with_peers(pod: Pod, snapshot: Snapshot) -> set[tuple[str, str]] | None:
    """A peer must match all the terms at once. None: this is the first pod of its own kind."""
    terms = pod.spec.affinity.pod_affinity.required
    domains = {
        (term.topology_key, labels[term.topology_key])
        for peer in matched_by(terms[0], pod, snapshot)
        if all(term_matches(term, pod, peer, snapshot) for term in terms[1:])
        for labels in [snapshot.nodes[peer.spec.node_name].labels]
        for term in terms
        if term.topology_key in labels
    }
    first = not domains and all(term_matches(term, pod, pod, snapshot) for term in terms)
    return None if first else domains


def _repelling(pod: Pod, snapshot: Snapshot) -> _Excluded:
    excluded: _Excluded = defaultdict(dict)
    for index, term in enumerate(pod.spec.affinity.pod_anti_affinity.required):
        for other in matched_by(term, pod, snapshot):
            _exclude(excluded, term.topology_key, other, Repels(index, other.ref), snapshot)
    return excluded


def _repelled(pod: Pod, snapshot: Snapshot) -> _Excluded:
    excluded: _Excluded = defaultdict(dict)
    for other in snapshot.repellers(pod):
        for index, term in enumerate(other.spec.affinity.pod_anti_affinity.required):
            if term_matches(term, other, pod, snapshot):
                _exclude(excluded, term.topology_key, other, RepelledBy(index, other.ref), snapshot)
    return dict(sorted(excluded.items()))


def _exclude(
    excluded: _Excluded, key: str, other: Pod, why: Repels | RepelledBy, snapshot: Snapshot
) -> None:
    node = snapshot.nodes.get(other.spec.node_name)
    if node is None or key not in node.labels:
        return
    known = excluded[key].setdefault(node.labels[key], why)
    # The first by name, so that the order in which pods were read does not show.
    if why.holder < known.holder:
        excluded[key][node.labels[key]] = why
