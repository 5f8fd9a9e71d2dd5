"""Which pods an affinity term or a spread rule counts, and in which domains."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from diagnosis.model.doubts import Doubt, Unknowable
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Affinity, NodeAffinity, Pod, PodAffinityTerm, PodSpec, Spread
from diagnosis.model.policy import Namespace
from diagnosis.model.selectors import LabelSelector, NodeSelector, Toleration
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.tally import Domain, TallyRule

# The fix also went into patch releases of earlier versions, but we do not know which.
_QUIRK_SINCE, _QUIRK_SEEN_UP_TO, _QUIRK_FIXED = (1, 34, 0), (1, 34, 3), (1, 37, 0)
_EMPTY_SELECTOR_FIXED = (1, 38, 0)
_VALUE = itemgetter(1)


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

    def lead_allowed(self, pod: Pod) -> int:
        """Return how many pods above the minimum a domain may have, and still take this one."""
        counts_itself = bool(self.selector and self.selector.matches(pod.labels))
        return self.rule.max_skew - counts_itself


def spread_domains(pod: Pod, snapshot: Snapshot) -> list[Domains]:
    spec = pod.spec
    rules = [pair for pair in enumerate(spec.topology_spread_constraints) if pair[1].is_hard]
    if not rules:
        return []
    keys = frozenset(rule.topology_key for _, rule in rules)
    result = []
    for index, rule in rules:
        selector = rule.label_selector
        selector = selector and selector.narrowed(rule.match_label_keys, pod.labels, "In")
        eligible = _Eligible.of(spec, rule, keys)
        domain_of, empty = snapshot.of_nodes(eligible, partial(eligible.domains, snapshot))
        counts = empty.copy()
        if selector:
            counted = snapshot.tally(_spread_rule(pod.namespace, selector, eligible, snapshot))
            counts.update(
                zip(map(_VALUE, counted.rows), map(len, counted.rows.values()), strict=True)
            )
        result.append(Domains(index, rule, selector, domain_of, counts))
    return result


class _Eligible(NamedTuple):
    """Which nodes a spread rule looks at."""

    key: str
    # Those of all the pod's rules.
    keys: frozenset[str]
    labels: tuple[tuple[str, str], ...]
    required: NodeSelector | None
    # None where taints are ignored.
    tolerations: tuple[Toleration, ...] | None

    @classmethod
    def of(cls, spec: PodSpec, rule: Spread, keys: frozenset[str]) -> "_Eligible":
        by_labels = rule.node_affinity_policy == "Honor"
        return cls(
            rule.topology_key,
            keys,
            tuple(spec.node_selector.items()) if by_labels else (),
            spec.affinity.node_affinity.required if by_labels else None,
            spec.tolerations if rule.node_taints_policy == "Honor" else None,
        )

    def domains(self, snapshot: Snapshot) -> tuple[dict[str, str], dict[str, int]]:
        """Return each node's domain, and a count of zero for each domain."""
        spec = PodSpec(
            node_selector=dict(self.labels),
            affinity=Affinity(NodeAffinity(self.required)),
            tolerations=self.tolerations or (),
        )

        def domain(node: NodeState) -> str | None:
            counts = node.labels.keys() >= self.keys and spec.selects(node.labels, node.name)
            tolerated = self.tolerations is None or spec.tolerates_all(node.taints)
            return node.labels[self.key] if counts and tolerated else None

        by_node = snapshot.per_node(self, domain)
        return by_node, dict.fromkeys(by_node.values(), 0)


def _spread_rule(
    namespace: str, selector: LabelSelector, eligible: _Eligible, snapshot: Snapshot
) -> TallyRule:
    broken = counts_nothing(selector, snapshot)
    domain_of, _ = snapshot.of_nodes(eligible, partial(eligible.domains, snapshot))

    def places(pod: Pod, node: NodeState) -> Iterator[tuple[Domain, int]]:
        live = pod.namespace == namespace and not pod.deleting and node.name in domain_of
        # Such a selector matches the pod itself, but counts only nominated pods not yet bound.
        skipped = broken and not (pod.status.nominated_node_name and pod.refusal)
        if live and not skipped and selector.matches(pod.labels):
            yield (eligible.key, domain_of[node.name]), 0

    question = ("spread", namespace, selector.identity, eligible)
    return TallyRule(question, lambda each: each.candidates(namespace, selector), places)
