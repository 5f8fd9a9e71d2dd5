"""The waiting pods of other workloads. They compete for any room that an edit opens."""

from diagnosis.model.draft import Draft
from diagnosis.model.meta import Ref
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.simulation import devices
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.orders import Order


def others_waiting(snapshot: Snapshot, own: list[Pod]) -> list[Pod]:
    """List the unplaced pods besides these, in the order of the scheduler's queue."""
    refs = {pod.ref for pod in own}
    waiting = [
        pod
        for pod in snapshot.waiting
        if pod.ref not in refs and pod.live and not pod.spec.scheduling_gates
    ]
    return sorted(waiting, key=lambda pod: (-pod.spec.priority, pod.created, pod.ref))


class OtherPods:
    """They were refused before, so they try only the nodes on which something has changed."""

    def __init__(self, snapshot: Snapshot, own: list[Pod], order: Order, budget: Budget) -> None:
        self._order, self._position, self._budget = order, order.offset, budget
        # Pods of a lower priority would simply be preempted.
        preempting = [pod.spec.priority for pod in own if pod.spec.preemption_policy != "Never"]
        lowest = min(preempting, default=None)
        self._waiting = [
            pod
            for pod in others_waiting(snapshot, own)
            if lowest is None or pod.spec.priority >= lowest
        ]
        self._opened: dict[str, None] = {}

    def add_first(self, pods: list[Pod]) -> None:
        self._waiting[:0] = pods

    def forget(self, refs: set[Ref]) -> None:
        self._waiting = [pod for pod in self._waiting if pod.ref not in refs]

    def room_opened(self, node: str) -> None:
        self._opened[node] = None

    def schedule(self, snapshot: Draft) -> None:
        opened, self._opened = self._opened, {}
        if not opened:
            return
        waiting, self._waiting, refused = self._waiting, [], set()
        for pod in waiting:
            pin = pod.spec.pinned_to
            # Where one replica is refused, so are the others.
            group = (pod.controller or pod.ref, pin)
            places = opened.keys() & {pin} if pin else opened.keys()
            names = [] if group in refused else list(places)
            self._budget.spend(len(names))
            nodes = [snapshot.nodes[n] for n in names if snapshot.nodes[n].is_open_to(pod.spec)]
            if nodes and (node := self._choose(pod, snapshot, nodes)):
                placed = pod.on(node.name)
                devices.reserve(placed, snapshot)
                snapshot.store([placed])
            else:
                refused.add(group)
                self._waiting.append(pod)

    def _choose(self, pod: Pod, snapshot: Snapshot, nodes: list[NodeState]) -> NodeState | None:
        """Where these pods land decides which room is left, so it varies with the order too."""
        start = self._position % len(nodes)
        self._position += not self._order.packs
        fits = self._budget.checks(pod, snapshot).fits
        return next(filter(fits, nodes[start:] + nodes[:start]), None)
