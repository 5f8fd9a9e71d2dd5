"""What the controllers share."""

from collections import Counter

from diagnosis.simulation.workload import Replica, SimulatedWorkload


class Controller:
    """Keeps a number of pods, and never replaces one: a ReplicaSet, a Job, a bare pod."""

    def __init__(self, workload: SimulatedWorkload) -> None:
        self.workload = workload

    @property
    def wanted(self) -> int:
        return self.workload.state.adapter.wanted(self.workload.current)

    @property
    def replicas(self) -> list[Replica]:
        return list(self.workload.replicas.values())

    def step(self) -> bool:
        """Reconcile once, and return whether that changed anything."""
        return self._resize(self.replicas, self.wanted, self.workload.revision)

    def is_outdated(self, replica: Replica) -> bool:
        """Whether the controller still has to replace this pod."""
        return False

    def done(self) -> bool:
        placed = all(replica.node and not self.is_outdated(replica) for replica in self.replicas)
        return placed and len(self.replicas) == self.wanted

    def _resize(self, replicas: list[Replica], size: int, revision: str) -> bool:
        extra = len(replicas) - size
        surplus = self._deletion_order(replicas)[:extra] if extra > 0 else []
        for replica in surplus:
            self.workload.delete(replica)
        changed = bool(surplus)
        for _ in range(size - len(replicas)):
            if not self.workload.create(revision):
                break
            changed = True
        return changed

    def _deletion_order(self, replicas: list[Replica]) -> list[Replica]:
        """Order pods as a ReplicaSet deletes them. In a tie, take chance or else the worst."""
        workload, order = self.workload, self.workload.cluster.order
        per_node = Counter(each.node for each in self.replicas)
        new = next((each for each in self.replicas if each.revision == workload.revision), None)
        worst = new and not workload.cluster.dice
        useful = set(workload.cluster.nodes_for(new.pod)) if new and worst else set()
        by_node = sorted(replicas, key=lambda each: each.node, reverse=order.backwards)
        start = order.offset // 2 % max(len(by_node), 1)
        return sorted(
            workload.cluster.shuffled(by_node[start:] + by_node[:start]),
            key=lambda each: (
                bool(each.node),
                each.ready,
                -per_node[each.node],
                each.node in useful,
            ),
        )
