"""Gives waiting pods their nodes. The order chooses among those that fit."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice

from diagnosis.model.doubts import Doubt, Unknowable
from diagnosis.model.node import NodeState
from diagnosis.model.pod import DEFAULT_SCHEDULER, Pod
from diagnosis.model.requests import requests_of
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.topology import term_matches
from diagnosis.scheduling.filters.run import Checks
from diagnosis.scheduling.preemption import preemptions
from diagnosis.simulation.cluster import SimulatedCluster
from diagnosis.simulation.crowding import Crowd, is_hopeless
from diagnosis.simulation.edits import AddNode, NodeModel
from diagnosis.simulation.orders import Score
from diagnosis.simulation.preferences import by_preference
from diagnosis.simulation.workload import Replica, SimulatedWorkload
from diagnosis.workloads.state import WorkloadState

_QUEUEING_HINTS_SINCE = (1, 32, 0)

# kube-scheduler too looks at only a part of a large cluster.
_NODES_SCORED = 10

_Queue = list[tuple[SimulatedWorkload, Replica]]


class CustomScheduler(Doubt, frozen=True):
    name: str

    @property
    def message(self) -> str:
        return (
            f"scheduler {self.name} may have its own rules, and only kube-scheduler's were checked"
        )


class SlowRetry(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "the scheduler may take 5 minutes to notice that an old pod has gone"


def running_schedulers(workloads: Iterable[WorkloadState]) -> set[str]:
    """Another scheduler counts if it has refused a pod, in a condition or in an event."""
    found = {DEFAULT_SCHEDULER}
    for state in workloads:
        found.update(filter(state.snapshot.is_kube_scheduler, state.snapshot.scheduler_names))
        for pod in (each for each in state.pods if each.pending):
            if pod.spec.scheduler_name not in found and (
                pod.refusal
                or any(
                    e.reason == "FailedScheduling" and e.is_about(pod)
                    for e in state.snapshot.events_about(pod.namespace, pod.name)
                )
            ):
                found.add(pod.spec.scheduler_name)
    return found


class Scheduler:
    def __init__(
        self, cluster: SimulatedCluster, workloads: Sequence[SimulatedWorkload], *, preempts: bool
    ) -> None:
        self._cluster, self._workloads, self._order = cluster, workloads, cluster.order
        self._position, self._first = cluster.order.offset, cluster.order.first
        self._schedulers = running_schedulers(each.state for each in workloads)
        self._preempts = preempts and not any(map(_has_failed_to_preempt, workloads))
        # The nodes that have no room for given requests. A node that changes gets a new state.
        self._full: dict[Hashable, set[NodeState]] = {}
        # For each revision, the nodes that it can use, and those nodes by its preference.
        self._preferred: dict[Hashable, tuple[list[str], list[list[str]]]] = {}
        self._waited = {replica.pod.ref for _, replica in self._queue()} if cluster.dice else set()

    def schedule_some(self) -> bool:
        """Place a few pods, so that the controllers see the others still waiting."""
        cluster = self._cluster
        assert cluster.dice
        # Among pods that have all been refused before, the backoff decides who is tried first.
        waited = [(w, r) for w, r in self._queue() if r.pod.ref in self._waited]
        ahead = self._place([each for each in waited if cluster.dice.getrandbits(1)])
        cluster.other_pods.schedule(cluster.snapshot)
        queue = cluster.shuffled(self._queue())
        some = cluster.dice.randint(0, len(queue))
        return self._place(queue[:some]) or self._place(queue[some:]) or ahead

    def schedule(self) -> bool:
        """Place every waiting pod that fits. Return whether any was a followed workload's."""
        cluster, placed = self._cluster, False
        if first := self._first:
            placed = self._place(
                [(w, r) for w, r in self._queue() if (w.state.ref, r.revision) == first]
            )
            self._first = None if placed else first
        cluster.other_pods.schedule(cluster.snapshot)
        return self._place(self._queue()) or placed

    def place_on_new_nodes(self, models: Sequence[NodeModel], names: list[str]) -> list[AddNode]:
        """Fill new nodes with waiting pods, until the names run out or no model takes a pod."""
        cluster, queue = self._cluster, self._queue()
        # A rollout deletes its old waiting pods by itself, so they need no node.
        newest = [(w, replica) for w, replica in queue if replica.revision == w.revision]
        added: list[AddNode] = []
        for workload, replica in newest or queue:
            if not (added and self._fits(replica.pod, cluster.snapshot, added[-1].name)):
                edits = [
                    AddNode(name, model) for name in names[len(added) :][:1] for model in models
                ]
                tried = ((each, cluster.with_node(each)) for each in edits)
                useful = (pair for pair in tried if self._fits(replica.pod, pair[1], pair[0].name))
                if (found := next(useful, None)) is None:
                    break
                edit, cluster.snapshot = found
                added.append(edit)
            workload.bind(replica, added[-1].name)
        return added

    def _fits(self, pod: Pod, snapshot: Snapshot, node: str) -> bool:
        return self._cluster.budget.checks(pod, snapshot).fits(snapshot.nodes[node])

    def _queue(self) -> _Queue:
        waiting = [
            (workload, replica)
            for workload in self._workloads
            for replica in workload.replicas.values()
            if not replica.node
            and not replica.pod.spec.scheduling_gates
            and replica.pod.spec.scheduler_name in self._schedulers
        ]
        return waiting[::-1] if self._order.backwards else waiting

    def _place(self, queue: _Queue) -> bool:
        placed, refused = False, set()
        # Made when a pod is first refused, and again once another has been placed.
        neighbours = None
        for workload, replica in queue:
            pod = replica.pod
            # Pods of one revision differ only in their claims and in the node they are for.
            group = (workload.state.ref, replica.revision, pod.spec.pinned_to, *pod.claims())
            if group in refused:
                continue
            if node := self._choose(workload, replica) or self._preempt(workload, pod):
                workload.doubt(SlowRetry() if replica.overlooked else None)
                if self._cluster.snapshot.has_other_scheduler(pod):
                    workload.doubt(CustomScheduler(pod.spec.scheduler_name))
                workload.bind(replica, node)
                placed, neighbours = True, None
            else:
                refused.add(group)
                if next(self._cluster.snapshot.repellers(pod), None):
                    neighbours = neighbours or self._one_of_each_revision()
                    replica.overlooked |= self._is_repelled_one_way(pod, neighbours)
        return placed

    def _choose(self, workload: SimulatedWorkload, replica: Replica) -> str | None:
        cluster, pod = self._cluster, replica.pod
        checks = cluster.budget.checks(pod, cluster.snapshot)
        enough = _NODES_SCORED if self._order.score else 1
        groups = self._candidates(workload, replica)
        found = (dict(islice(self._fitting(pod, names, checks), enough)) for names in groups)
        places = next(filter(None, found), dict[int, NodeState]())
        if len(places) == enough:
            self._position = [*places][-1] + (not self._order.packs)
        fitting = [*places.values()]
        for unchecked in checks.unchecked.values() if fitting else ():
            workload.doubt(unchecked)
        if not fitting:
            cluster.is_tight = cluster.is_tight or not is_hopeless(pod, cluster.snapshot)
        elif self._order.score and not cluster.is_tight:
            cluster.is_tight = not self._crowd.leaves_room(workload, pod)
        best = max(cluster.shuffled(fitting), key=self._scoring(workload, pod), default=None)
        return best.name if best else None

    def _candidates(self, workload: SimulatedWorkload, replica: Replica) -> list[list[str]]:
        """Group its nodes. A group is tried only if none before it has room."""
        cluster, score = self._cluster, self._order.score
        names = cluster.nodes_for(replica.pod)
        if not (score and score.follows_preferences) or len(names) < 2:
            return [names]
        key = workload.state.ref, replica.revision
        grouped, groups = self._preferred.get(key, ([], []))
        if grouped != names:
            groups = by_preference(replica.pod, names, cluster.snapshot, cluster.budget)
            self._preferred[key] = names, groups
        return groups

    def _fitting(
        self, pod: Pod, names: list[str], checks: Checks
    ) -> Iterator[tuple[int, NodeState]]:
        """Yield the nodes that fit, with their positions, from where the last search ended."""
        nodes = self._cluster.snapshot.nodes
        full = self._full.setdefault(tuple(requests_of(pod.spec).items()), set())
        start, paid = self._position, 0
        for step in range(len(names)):
            position = (start + step) % len(names)
            if (node := nodes[names[position]]) in full:
                continue
            if not checks.has_room(node):
                full.add(node)
            elif checks.fits(node):
                self._cluster.budget.spend(step + 1 - paid)
                paid = step + 1
                yield position, node
        self._cluster.budget.spend(len(names) - paid)

    @cached_property
    def _crowd(self) -> Crowd:
        return Crowd(self._workloads, self._cluster.snapshot)

    def _scoring(self, workload: SimulatedWorkload, pod: Pod) -> Callable[[NodeState], float]:
        def emptiness(node: NodeState) -> float:
            wanted = requests_of(pod.spec)
            return sum(
                (node.free.get(name, 0) - wanted.get(name, 0)) / (node.allocatable.get(name) or 1)
                for name in ("cpu", "memory")
            )

        match self._order.score:
            case Score.EMPTIEST:
                return emptiness
            case Score.FULLEST:
                return lambda node: -emptiness(node)
            case Score.FEWEST_OF_ITS_OWN:
                return lambda node: emptiness(node) - workload.on_node[workload.revision, node.name]
        return lambda _: 0

    def _preempt(self, workload: SimulatedWorkload, pod: Pod) -> str | None:
        cluster = self._cluster
        if not self._preempts or cluster.snapshot.has_other_scheduler(pod):
            return None
        choices = preemptions(pod, cluster.snapshot, cluster.budget.spend)
        # A pod that is Terminating already may never go, and evicting it again does not help.
        if not choices or any(victim.deleting for each in choices for victim in each.victims):
            return None
        chosen = choices[self._order.offset % len(choices)]
        workload.preemptions.append(chosen)
        for victim in chosen.victims:
            owner = next((w for w in self._workloads if w.has(victim)), None)
            if owner:
                owner.evict(victim)
            else:
                cluster.vacate(victim)
        checks = cluster.budget.checks(pod, cluster.snapshot)
        checks.fits(cluster.snapshot.nodes[chosen.node])
        for unchecked in checks.unchecked.values():
            workload.doubt(unchecked)
        return chosen.node

    def _one_of_each_revision(self) -> list[Pod]:
        found = {
            (workload.state.ref, each.revision): each.pod
            for workload in self._workloads
            for each in (*workload.replicas.values(), *workload.terminating)
            if each.node
        }
        return list(found.values())

    def _is_repelled_one_way(self, pod: Pod, placed: list[Pod]) -> bool:
        """A deletion wakes only a pod whose own anti-affinity matched (kubernetes#134393)."""
        snapshot = self._cluster.snapshot

        def repels(owner: Pod, other: Pod) -> bool:
            terms = owner.spec.affinity.pod_anti_affinity.required
            return any(term_matches(term, owner, other, snapshot) for term in terms)

        if snapshot.version < _QUEUEING_HINTS_SINCE:
            return False
        try:
            return any(repels(p, pod) and not repels(pod, p) for p in placed)
        except Unknowable:
            return True


def _has_failed_to_preempt(workload: SimulatedWorkload) -> bool:
    """Whether the real scheduler refused a pod that could preempt. It may have that turned off."""
    state = workload.state
    refused = (p for p in state.pods if p.refusal and not p.status.nominated_node_name)
    return any(
        state.snapshot.remember(("preemptions", pod.ref), partial(preemptions, pod, state.snapshot))
        for pod in islice(refused, 1)
    )
