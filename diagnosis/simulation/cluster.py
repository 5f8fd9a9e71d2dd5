"""What the workloads of one run share: the nodes, the quotas and the other waiting pods."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

from diagnosis.model.meta import Object, Ref
from diagnosis.model.pod import Pod
from diagnosis.model.scratch import Scratch
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.admission.quota import QuotaUsage
from diagnosis.simulation import devices
from diagnosis.simulation.budget import MOST_NEW_PODS, POD_WORK, Budget, Exhausted
from diagnosis.simulation.edits import AddNode, NodeEdit
from diagnosis.simulation.new_nodes import new_daemon_pods, new_node
from diagnosis.simulation.orders import Order
from diagnosis.simulation.other_pods import OtherPods
from diagnosis.workloads.state import WorkloadState

T = TypeVar("T")


class SimulatedCluster:
    def __init__(
        self, snapshot: Snapshot, workloads: Sequence[WorkloadState], order: Order, budget: Budget
    ) -> None:
        self.order, self.budget = order, budget
        self.dice = None if order.seed is None else Random(order.seed)
        self.followed = {workload.ref for workload in workloads}
        own = [pod for workload in workloads for pod in workload.pods]
        self.other_pods = OtherPods(snapshot, own, order, budget)
        # The workloads keep their own waiting pods, and store each one when it gets a node.
        self.snapshot = budget.draft(snapshot)
        self.snapshot.store(delete=[p.ref for p in own if not p.spec.node_name])
        self.quotas = {each.namespace: QuotaUsage(each.namespace, snapshot) for each in workloads}
        # Whether a pod was refused, or could have been in another order.
        self.is_tight = False
        self._growth = 0

    def count_pods(self, change: int) -> None:
        """Note that the workloads have this many more pods. Raises Exhausted past the limit."""
        self._growth += change
        if self._growth > MOST_NEW_PODS:
            raise Exhausted

    def shuffled(self, items: list[T]) -> list[T]:
        """Return them as they are, unless this order is one of chance."""
        return self.dice.sample(items, len(items)) if self.dice else items

    def put(self, *objects: Object) -> None:
        self.snapshot.store(objects)

    def nodes_for(self, pod: Pod) -> list[str]:
        """Name the nodes that a pod selects and tolerates, in the order in which they are tried."""
        if pinned := pod.spec.pinned_to:
            return [pinned] if pinned in self.snapshot.nodes else []
        names = self.snapshot.open_to(pod.spec)
        return names[::-1] if self.order.backwards else names

    def edit_nodes(self, edit: NodeEdit) -> None:
        self.budget.spend(len(self.snapshot.nodes))
        before = {name: self.snapshot.nodes[name] for name in edit.nodes}
        self.put(*(edit.apply(before[name].node) for name in edit.nodes))
        for name in edit.nodes:
            daemons = new_daemon_pods(before[name], self.snapshot, self.followed)
            self.other_pods.add_first(daemons)
            self.other_pods.room_opened(name)

    def with_node(self, edit: AddNode) -> Scratch:
        """Return the cluster as it would be with this node, without changing it."""
        self.budget.copy(self.snapshot)
        return new_node(edit, self.snapshot, self.followed)

    def add_node(self, edit: AddNode) -> None:
        self.budget.spend(len(self.snapshot.nodes))
        self.snapshot = self.with_node(edit)
        self.other_pods.room_opened(edit.name)

    def stop_other_pods(self, refs: Sequence[Ref]) -> None:
        self.other_pods.forget(set(refs))
        for pod in map(self.snapshot.lookup, refs):
            if isinstance(pod, Pod):
                self.remove(pod)

    def remove(self, pod: Pod) -> bool:
        """Take away a deleted pod. Return False if it stays, because its node is unreachable."""
        # A quota goes on counting such a pod until its next full recount, or has let it go already.
        if self.snapshot.is_cut_off(pod):
            return False
        if quotas := self.quotas.get(pod.namespace):
            quotas.charge(pod.spec, -1)
        if pod.spec.node_name in self.snapshot.nodes:
            self.vacate(pod)
        return True

    def vacate(self, pod: Pod) -> None:
        """Take a pod off its node. Its quota stays in use, for the pod that replaces it."""
        self.budget.spend(POD_WORK)
        devices.release(pod, self.snapshot)
        self.snapshot.store(delete=[pod.ref])
        self.other_pods.room_opened(pod.spec.node_name)
