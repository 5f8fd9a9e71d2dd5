"""DefaultPreemption: which pods the scheduler evicts for a pod that fits nowhere."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from diagnosis.model.meta import Ref
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.policy import PodDisruptionBudget
from diagnosis.model.requests import occupied_by
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Blocker, NoPodSlot, Shortfall
from diagnosis.scheduling.codes import Code
from diagnosis.scheduling.filters.run import Checks, nominated_ahead_of

# Removing pods from a node cannot fix anything else.
CAUSED_BY_PODS = frozenset({
    Code.INSUFFICIENT_RESOURCE, Code.TOO_MANY_PODS, Code.HOST_PORT, Code.VOLUME_IN_USE,
    Code.VOLUME_LIMIT, Code.POD_ANTI_AFFINITY, Code.TOPOLOGY_SPREAD,
})  # fmt: skip
# The scheduler too looks at only about this many nodes, from a random one on.
_MOST_CANDIDATES = 100
# Makes every priority positive, so that one more victim is always worse.
_PRIORITY_OFFSET = 2**31

_Fits = Callable[[Sequence[Pod]], bool]


class Preemption(NamedTuple):
    node: str
    # The highest priority first.
    victims: tuple[Pod, ...]
    # For each victim that a PodDisruptionBudget should have kept, that budget.
    violated: tuple[Ref, ...]

    @property
    def harm(self) -> tuple[float, ...]:
        priorities = [each.spec.priority for each in self.victims]
        top = [each for each in self.victims if each.spec.priority == priorities[0]]
        total = sum(priorities) + _PRIORITY_OFFSET * len(priorities)
        return len(self.violated), priorities[0], total, len(priorities), -min(map(_started, top))


def preemptions(
    pod: Pod, snapshot: Snapshot, spend: Callable[[int], None] = lambda work: None
) -> list[Preemption]:
    """List the choices that are equally good. `spend` is told of the work, in nodes checked."""
    found = []
    for each in _candidates(pod, snapshot, spend) if pod.spec.preemption_policy != "Never" else ():
        found.append(each)
        if len(found) >= _MOST_CANDIDATES and not all(other.violated for other in found):
            break
    least = min((each.harm for each in found), default=None)
    return [each for each in found if each.harm == least]


def _candidates(pod: Pod, snapshot: Snapshot, spend: Callable[[int], None]) -> Iterator[Preemption]:
    priority = pod.spec.priority
    nodes = [snapshot.nodes[name] for name in snapshot.open_to(pod.spec)]
    if not (nodes := [node for node in nodes if node.lowest_priority < priority]):
        return
    checks, nominated = Checks(pod, snapshot), nominated_ahead_of(pod, snapshot)

    def by_filters(node: NodeState) -> _Fits:
        def fits(gone: Sequence[Pod]) -> bool:
            spend(len(gone) + len(snapshot.nodes))
            emptied = snapshot.updated(delete=[each.ref for each in gone])
            return Checks(pod, emptied).fits(emptied.nodes[node.name])

        return fits

    for node in nodes:
        spend(len(node.pods))
        blockers = [finding.blocker for finding in checks.findings(node)]
        if not blockers or blockers[0].code not in CAUSED_BY_PODS:
            continue
        lower = [each for each in node.pods if each.spec.priority < priority]
        # The loss of a pod can break only affinity, so otherwise sums give the same answer.
        simple = node.name not in nominated and not pod.spec.affinity.pod_affinity.required
        only_room = simple and all(isinstance(each, Shortfall | NoPodSlot) for each in blockers)
        fits = _by_sums(node, blockers, lower) if only_room else by_filters(node)
        if fits(lower):
            yield _fewest(node, lower, fits, snapshot)


def _by_sums(node: NodeState, blockers: list[Blocker], lower: list[Pod]) -> _Fits:
    lacking = {b.resource: b.wanted - b.free for b in blockers if isinstance(b, Shortfall)}
    slots, held = len(node.pods) + 1 - node.pod_limit, {id(p): occupied_by(p) for p in lower}
    return lambda gone: (
        len(gone) >= slots
        and all(
            sum(held[id(each)].get(resource, 0) for each in gone) >= amount
            for resource, amount in lacking.items()
        )
    )


def _fewest(node: NodeState, lower: list[Pod], fits: _Fits, snapshot: Snapshot) -> Preemption:
    """Put back each pod that leaves room: those that a budget covers first, then by importance."""
    gone = sorted(lower, key=lambda each: (-each.spec.priority, _started(each), each.ref))
    over = _over_budget(gone, snapshot)
    for spared in sorted(gone, key=lambda each: each.ref not in over):
        if fits(rest := [each for each in gone if each is not spared]):
            gone = rest
    return Preemption(node.name, tuple(gone), tuple(over[p.ref] for p in gone if p.ref in over))


def _over_budget(pods: list[Pod], snapshot: Snapshot) -> dict[Ref, Ref]:
    charged: Counter[Ref] = Counter()
    over = {}
    for pod in pods:
        for budget in snapshot.all(PodDisruptionBudget, pod.namespace) if pod.labels else ():
            selector, status = budget.spec.selector, budget.status
            covers = selector and not selector.empty and selector.matches(pod.labels)
            if covers and pod.name not in status.disrupted_pods:
                charged[budget.ref] += 1
                if charged[budget.ref] > status.disruptions_allowed:
                    over[pod.ref] = budget.ref
    return over


def _started(pod: Pod) -> float:
    """One that has not started counts as starting now."""
    return pod.status.start_time.timestamp() if pod.status.start_time else inf
