"""The waiting pods of other workloads. They compete for any room that an edit opens."""

from collections.abc import Collection

from diagnosis.model.kinds import encoded
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.scratch import Scratch
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.alike import stand_in
from diagnosis.simulation import devices
from diagnosis.simulation.budget import POD_WORK, Budget
from diagnosis.simulation.orders import Order

# Passing over a pod that is like one already refused takes about as long as checking a node.
_WORK_PER_WAITING_POD = 1


class _Waiting:
    """A pod in the queue. Every simulation on one snapshot shares it."""

    def __init__(self, pod: Pod) -> None:
        self.pod, self.ref, self.pin = pod, pod.ref, pod.spec.pinned_to
        # Where one replica is refused, so are the others.
        self.group = (pod.controller or self.ref, self.pin)
        self._kind: tuple[frozenset[str], bytes] | None = None

    def kind(self, snapshot: Snapshot) -> bytes:
        """Equal for pods that are alike. An edit can make more of their labels matter."""
        known = self._kind
        if known is None or known[0] != snapshot.repelled_keys:
            known = self._kind = snapshot.repelled_keys, encoded(stand_in(self.pod, snapshot))
        return known[1]


def _queue(snapshot: Snapshot, own: list[Pod]) -> list[_Waiting]:
    def in_order() -> list[_Waiting]:
        found = (_Waiting(p) for p in snapshot.waiting if p.live and not p.spec.scheduling_gates)
        return sorted(found, key=lambda w: (-w.pod.spec.priority, w.pod.created, w.ref))

    refs = {pod.ref for pod in own}
    return [each for each in snapshot.remember("queue", in_order) if each.ref not in refs]


def others_waiting(snapshot: Snapshot, own: list[Pod]) -> list[Pod]:
    """List the unplaced pods besides these, in the order of the scheduler's queue."""
    return [each.pod for each in _queue(snapshot, own)]


class OtherPods:
    """They were refused before, so they try only the nodes on which something has changed."""

    def __init__(self, snapshot: Snapshot, own: list[Pod], order: Order, budget: Budget) -> None:
        self._order, self._position, self._budget = order, order.offset, budget
        # Pods of a lower priority would simply be preempted.
        preempting = [pod.spec.priority for pod in own if pod.spec.preemption_policy != "Never"]
        lowest = min(preempting, default=None)
        self._waiting = [
            each
            for each in _queue(snapshot, own)
            if lowest is None or each.pod.spec.priority >= lowest
        ]
        self._opened: dict[str, None] = {}
        self.took_room = False

    def add_first(self, pods: list[Pod]) -> None:
        self._waiting[:0] = map(_Waiting, pods)

    def forget(self, refs: set[Ref]) -> None:
        self._waiting = [each for each in self._waiting if each.ref not in refs]

    def room_opened(self, node: str) -> None:
        self._opened[node] = None

    def schedule(self, snapshot: Scratch) -> None:
        opened, self._opened = self._opened, {}
        if not opened:
            return
        self._budget.spend(_WORK_PER_WAITING_POD * len(self._waiting))
        waiting, self._waiting, refused = self._waiting, [], set()
        # For each kind of pod: the nodes that it may use, and whether all have just refused it.
        usable: dict[bytes, list[str]] = {}
        refused_kinds: set[bytes] = set()
        for each in waiting:
            node = None
            if each.group not in refused and (not each.pin or each.pin in opened):
                if (kind := each.kind(snapshot)) not in usable:
                    usable[kind] = self._usable(
                        each.pod, snapshot, [each.pin] if each.pin else opened
                    )
                if names := usable[kind]:
                    # Where these pods land decides which room is left, so it varies with the order.
                    start = self._position % len(names)
                    self._position += not self._order.packs
                    if kind not in refused_kinds:
                        node = self._choose(each.pod, snapshot, names, start)
                        refused_kinds.add(kind)
            if node:
                placed = each.pod.on(node).started()
                devices.reserve(placed, snapshot)
                snapshot.store([placed])
                self._budget.spend(POD_WORK)
                self.took_room = True
                # It may be the peer that another pod lacked.
                refused_kinds.clear()
            else:
                refused.add(each.group)
                self._waiting.append(each)

    def _usable(self, pod: Pod, snapshot: Snapshot, names: Collection[str]) -> list[str]:
        self._budget.spend(len(names))
        return [name for name in names if snapshot.nodes[name].is_open_to(pod.spec)]

    def _choose(self, pod: Pod, snapshot: Snapshot, names: list[str], start: int) -> str | None:
        checks = self._budget.checks(pod, snapshot)
        for step in range(len(names)):
            self._budget.spend(1)
            if checks.fits(snapshot.nodes[name := names[(start + step) % len(names)]]):
                return name
        return None
