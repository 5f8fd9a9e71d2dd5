"""Whether the pods of a run could shut one another out, if they came in another order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from diagnosis.model.doubts import Unknowable
from diagnosis.model.meta import Ref
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod, PodSpec
from diagnosis.model.policy import ResourceQuota
from diagnosis.model.quantity import Amounts
from diagnosis.model.requests import requests_of
from diagnosis.model.selectors import HOSTNAME, LabelSelector
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.topology import spread_domains
from diagnosis.scheduling.devices.claims import needs_devices
from diagnosis.scheduling.filters.run import FILTERS, Checks
from diagnosis.simulation.workload import SimulatedWorkload

# With fewer, it may matter where a workload's own pods were, and which of them went first.
_ENOUGH_NODES = 10
_BUT_THE_SPREAD = [name for name in FILTERS if name != "PodTopologySpread"]


def is_hopeless(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether no node would take it, even an empty one."""
    too_large = any(n > snapshot.largest(name) for name, n in requests_of(pod.spec).items())
    return (too_large and not needs_devices(pod, snapshot)) or not snapshot.open_to(pod.spec)


class _Member(NamedTuple):
    wanted: int
    # By the key of a spread rule, the most of its pods that the rule lets into one domain.
    shares: dict[str, int]

    def in_one_domain(self, key: str) -> int:
        return min(self.wanted, self.shares.get(key, self.wanted))


class Crowd:
    """All the pods that the workloads want, each taken to be as large as the largest."""

    def __init__(self, workloads: Sequence[SimulatedWorkload], snapshot: Snapshot) -> None:
        self._members: dict[Ref, _Member] = {}
        self._largest = Amounts()
        # At worst, they all come before any old pod has left.
        start = workloads[0].state.snapshot
        self._at_start = start.nodes
        # The answer for one replica is that for all.
        self._with_room: dict[int, PodSpec] = {}
        kinds = []
        for each in workloads:
            new, _ = each.edited.make(each.current.spec.template, "", each.revision)
            old = [*{r.revision: r.pod for r in each.replicas.values()}.values()]
            kinds.append([new, *old])
            wanted = each.state.adapter.wanted(each.current)
            # A workload that grows may get pods of an old template first.
            made = [new, *old] if wanted > len(each.replicas) else [new]
            if coming := [pod for pod in made if not is_hopeless(pod, snapshot)]:
                shares = _shares(new, wanted, start) if len(made) == 1 else {}
                self._members[each.state.ref] = _Member(wanted, shares)
            for name, amount in (pair for p in coming for pair in requests_of(p.spec).items()):
                self._largest[name] = max(amount, self._largest.get(name, 0))
        homes = Counter(each.state.namespace for each in workloads)
        self._is_entangled = (
            any(snapshot.nominated)
            or any(n > 1 and snapshot.all(ResourceQuota, home) for home, n in homes.items())
            or any(_binds_others(pod, snapshot) for own in kinds for pod in own)
            or any(_looks_at_others(own, kinds) for own in kinds)
        )

    def leaves_room(self, workload: SimulatedWorkload, pod: Pod) -> bool:
        """Whether the whole crowd is too small to fill any domain that the pod may be sent to."""
        if id(pod.spec) in self._with_room:
            return True
        if self._is_entangled or not (own := self._members.get(workload.state.ref)):
            return False
        cluster, spec = workload.cluster, pod.spec
        snapshot, wanted = cluster.snapshot, requests_of(spec)
        checks = Checks(pod, snapshot, only=_BUT_THE_SPREAD)
        key = next(iter(_domain_keys(spec)), "")
        size = sum(each.in_one_domain(key) for each in self._members.values())
        # Each replica then closes a whole node to the others, however large it is.
        closed = own.in_one_domain(key) if spec.affinity.pod_anti_affinity.required else 0

        def outlasts(names: Iterable[str]) -> bool:
            total = most = number = 0
            for node in map(snapshot.nodes.__getitem__, names):
                cluster.budget.spend(1)
                if checks.fits(node):
                    fill = self._to_fill(self._at_start.get(node.name, node), wanted)
                    total, most, number = total + fill, max(most, fill), number + 1
                    if total - closed * most > size and number >= _ENOUGH_NODES:
                        return True
            return False

        if all(map(outlasts, _domains(key, spec, snapshot))):
            self._with_room[id(spec)] = spec
        return id(spec) in self._with_room

    def _to_fill(self, node: NodeState, wanted: Amounts) -> int:
        """Return how few of the crowd can leave it too little for these requests."""
        fewest = node.pod_limit - len(node.pods)
        for name, amount in wanted.items():
            if amount and (largest := self._largest.get(name)):
                fewest = min(fewest, (node.free.get(name, 0) - amount) // largest + 1)
        return max(fewest, 0)


def _shares(pod: Pod, wanted: int, snapshot: Snapshot) -> dict[str, int]:
    """A replica comes to a domain only while that is within the skew of the average, or less."""
    shares = {}
    with suppress(Unknowable):
        for each in spread_domains(pod, snapshot):
            selector = each.selector
            if each.counts and selector and not selector.empty and selector.matches(pod.labels):
                average = (sum(each.counts.values()) + wanted - 1) // len(each.counts)
                shares[each.rule.topology_key] = average + each.rule.max_skew
    return shares


def _domain_keys(spec: PodSpec) -> list[str]:
    """List the keys of the rules that can leave a replica just one domain to go to."""
    apart = (each.topology_key for each in spec.affinity.pod_anti_affinity.required)
    spread = [each.topology_key for each in spec.topology_spread_constraints if each.is_hard]
    return spread + [key for key in apart if key != HOSTNAME]


def _domains(key: str, spec: PodSpec, snapshot: Snapshot) -> list[list[str]]:
    """Name the nodes of each. A domain counts even if the pod can use none of them."""
    if not key:
        return [snapshot.open_to(spec)]

    def grouped() -> list[list[str]]:
        found = defaultdict(list)
        for name, node in snapshot.nodes.items():
            if key in node.labels:
                found[node.labels[key]].append(name)
        return [*found.values()] or [[]]

    return snapshot.of_nodes(("nodes by domain", key), grouped)


def _binds_others(pod: Pod, snapshot: Snapshot) -> bool:
    """With one of these, where one pod lands decides where the next ones can."""
    spec = pod.spec
    holds = spec.has_host_ports or any(pod.claims()) or needs_devices(pod, snapshot)
    # Two rules can ask for a pair of domains that no node is in, however much room there is.
    is_cornered = len(_domain_keys(spec)) > 1 or any(
        each.is_hard and (each.min_domains or 1) > 1 for each in spec.topology_spread_constraints
    )
    return holds or is_cornered or bool(spec.affinity.pod_affinity.required)


def _selectors(pod: Pod) -> list[LabelSelector]:
    """List those of its anti-affinity and its spread rules."""
    spec = pod.spec
    selectors = [each.label_selector for each in spec.affinity.pod_anti_affinity.required]
    selectors += (each.label_selector for each in spec.topology_spread_constraints if each.is_hard)
    return [each for each in selectors if each is not None]


def _looks_at_others(own: list[Pod], kinds: list[list[Pod]]) -> bool:
    others = [pod.labels for theirs in kinds if theirs is not own for pod in theirs]
    return any(any(map(each.matches, others)) for pod in own for each in _selectors(pod))
