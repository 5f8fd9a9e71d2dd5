"""Which pods an affinity term or a spread rule counts, and in which domains."""

from collections.abc import Iterator
from typing import NamedTuple

from diagnosis.model.doubts import Doubt, Unknowable
from diagnosis.model.pod import Pod, PodAffinityTerm, PodSpec, Spread
from diagnosis.model.policy import Namespace
from diagnosis.model.selectors import LabelSelector
from diagnosis.model.snapshot import Snapshot

# The fix also went into patch releases of earlier versions, but we do not know which.
_QUIRK_SINCE, _QUIRK_SEEN_UP_TO, _QUIRK_FIXED = (1, 34, 0), (1, 34, 3), (1, 37, 0)
_EMPTY_SELECTOR_FIXED = (1, 38, 0)


class QuirkMayBeFixed(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return (
            "some releases of Kubernetes 1.34 to 1.36 let a namespaceSelector with NotIn or"
            " DoesNotExist match every namespace, and we cannot tell whether this one does"
        )


def covers(term: PodAffinityTerm, owner: Pod, namespace: str, snapshot: Snapshot) -> bool:
    """Whether a term of `owner` looks at pods in this namespace."""
    if term.is_local:
        return namespace == owner.namespace
    selector = term.namespace_selector
    if selector is None or namespace in term.namespaces:
        return namespace in term.namespaces
    if selector.empty:
        return True
    # Some versions also try the terms of the pod being placed on an empty set of labels, so that
    # NotIn and DoesNotExist exclude no namespace (kubernetes/kubernetes#141526).
    version = snapshot.version
    quirk = (
        not owner.spec.node_name and selector.matches({}) and _QUIRK_SINCE <= version < _QUIRK_FIXED
    )
    if quirk and version <= _QUIRK_SEEN_UP_TO:
        return True
    found = snapshot.find(Namespace, "", namespace)
    selected = selector.matches(found.labels if found else {})
    if quirk and not selected:
        raise Unknowable(QuirkMayBeFixed())
    return selected


def counts_nothing(selector: LabelSelector, snapshot: Snapshot) -> bool:
    """Whether it is an empty spread selector, before kubernetes/kubernetes#141340."""
    return selector.empty and snapshot.version < _EMPTY_SELECTOR_FIXED


def term_matches(term: PodAffinityTerm, owner: Pod, pod: Pod, snapshot: Snapshot) -> bool:
    selector = term.label_selector
    if selector is None or not selector.matches(pod.metadata.labels):
        return False
    return covers(term, owner, pod.namespace, snapshot)


def matched_by(term: PodAffinityTerm, owner: Pod, snapshot: Snapshot) -> Iterator[Pod]:
    """Yield the placed pods that a term of `owner` matches."""
    if term.label_selector is None:
        return
    for namespace in [owner.namespace] if term.is_local else snapshot.namespaces:
        pods = snapshot.occupants(namespace, term.label_selector)
        if pods and covers(term, owner, namespace, snapshot):
            yield from pods


class Domains(NamedTuple):
    """One hard spread rule, applied to the cluster."""

    position: int
    rule: Spread
    selector: LabelSelector | None
    # Only these nodes count, and only their values of the key are domains.
    by_node: dict[str, str]
    counts: dict[str, int]

    @property
    def minimum(self) -> int:
        return min(self.counts.values()) if len(self.counts) >= (self.rule.min_domains or 1) else 0


def spread_domains(pod: Pod, snapshot: Snapshot) -> list[Domains]:
    spec = pod.spec
    rules = [pair for pair in enumerate(spec.topology_spread_constraints) if pair[1].is_hard]
    if not rules:
        return []
    keys = frozenset(rule.topology_key for _, rule in rules)
    result = []
    for index, rule in rules:
        domain_of, selector = _domain_by_node(spec, rule, keys, snapshot), rule.label_selector
        counts = dict.fromkeys(domain_of.values(), 0)
        selector = selector and selector.narrowed(rule.match_label_keys, pod.labels, "In")
        for node, pods in _counted(pod.namespace, selector, snapshot) if selector else ():
            if node in domain_of:
                counts[domain_of[node]] += pods
        result.append(Domains(index, rule, selector, domain_of, counts))
    return result


def _counted(
    namespace: str, selector: LabelSelector, snapshot: Snapshot
) -> Iterator[tuple[str, int]]:
    """Yield nodes with their numbers of matching pods. A node may be yielded more than once."""
    broken = counts_nothing(selector, snapshot)
    if not broken and len(snapshot.candidates(namespace, selector)) > len(snapshot.nodes):
        # A simulation asks after each pod that it places, and only one node has then changed.
        key = (namespace, str(selector))
        for name, node in snapshot.nodes.items():
            if key not in node.matching:
                live = (p for p in node.pods if p.namespace == namespace and not p.deleting)
                node.matching[key] = sum(selector.matches(pod.labels) for pod in live)
            yield name, node.matching[key]
        return
    for pod in snapshot.occupants(namespace, selector):
        # Such a selector matches the pod itself, but counts only nominated pods not yet bound.
        nominated = pod.status.nominated_node_name and pod.refusal
        if not pod.deleting and (nominated or not broken):
            yield pod.spec.node_name, 1


def _domain_by_node(
    spec: PodSpec, rule: Spread, keys: frozenset[str], snapshot: Snapshot
) -> dict[str, str]:
    """A simulation asks this for every replica, so the snapshot remembers the answer."""
    by_labels, by_taints = rule.node_affinity_policy == "Honor", rule.node_taints_policy == "Honor"
    question = (
        rule.topology_key,
        keys,
        by_labels and (*spec.node_selector.items(), spec.affinity.node_affinity.required),
        by_taints and spec.tolerations,
    )
    if question not in snapshot.domains:
        snapshot.domains[question] = {
            name: node.labels[rule.topology_key]
            for name, node in snapshot.nodes.items()
            if node.labels.keys() >= keys
            and (not by_labels or spec.selects(node.labels, name))
            and (not by_taints or spec.tolerates_all(node.taints))
        }
    return snapshot.domains[question]
