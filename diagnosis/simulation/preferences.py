"""Which nodes a pod would rather have. In kube-scheduler's score, this outweighs free room."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from diagnosis.model.doubts import Unknowable
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod, PodSpec
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.topology import matched_by, term_matches
from diagnosis.simulation.budget import Budget


def by_preference(
    pod: Pod, names: list[str], snapshot: Snapshot, budget: Budget
) -> list[list[str]]:
    """Group the nodes that it likes equally, the best first."""
    spec, peers = pod.spec, _peers(pod, snapshot, budget)
    question = "preferred", spec.affinity.node_affinity.preferred, spec.tolerations
    liked = snapshot.per_node(question, lambda node: _liking(spec, node))
    if not (liked or peers):
        return [names]
    budget.spend(len(names))
    groups, keys = defaultdict(list), {key for key, _ in peers}
    for name in names:
        labels, (taints, weight) = snapshot.nodes[name].labels, liked.get(name, (0, 0))
        groups[taints, weight + sum(peers[key, labels.get(key)] for key in keys)].append(name)
    return [groups[each] for each in sorted(groups, reverse=True)]


def _liking(spec: PodSpec, node: NodeState) -> tuple[int, int] | None:
    """A taint counts for more than an affinity. None is indifference."""
    taints = sum(e.effect == "PreferNoSchedule" and not spec.tolerates(e) for e in node.taints)
    weight = sum(
        each.weight
        for each in spec.affinity.node_affinity.preferred
        if each.preference.usable and not each.preference.misses(node.labels, node.name)
    )
    return (-taints, weight) if taints or weight else None


def _peers(pod: Pod, snapshot: Snapshot, budget: Budget) -> Counter[tuple[str, str | None]]:
    """Weigh each domain by the other workloads' pods that it seeks or avoids there."""
    found = Counter[tuple[str, str | None]]()
    with suppress(Unknowable):
        for key, peer, weight in _weighed(pod, snapshot):
            budget.spend(1)
            node = snapshot.nodes.get(peer.spec.node_name)
            if node and key in node.labels:
                found[key, node.labels[key]] += weight
    return found


def _weighed(pod: Pod, snapshot: Snapshot) -> Iterator[tuple[str, Pod, int]]:
    affinity = pod.spec.affinity
    for sign, rules in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        for each in rules.preferred:
            term = each.pod_affinity_term
            # The orders already both spread and pack a workload's own pods.
            if not term_matches(term, pod, pod, snapshot):
                for peer in matched_by(term, pod, snapshot):
                    yield term.topology_key, peer, sign * each.weight
