"""The DaemonSet controller."""

from diagnosis.model.pod import PodSpec
from diagnosis.simulation.controllers.base import Controller
from diagnosis.simulation.workload import Replica
from diagnosis.workloads.adapters.base import RolloutLimits
from diagnosis.workloads.adapters.daemon_set import runs_on

_ByNode = dict[str, list[Replica]]


class DaemonSetController(Controller):
    @property
    def _spec(self) -> PodSpec:
        return self.workload.state.adapter.pod_spec(self.workload.current.spec.template.spec)

    def _nodes(self) -> list[str]:
        cluster, spec = self.workload.cluster, self._spec
        # This tests labels and taints only, which is about half of a full check.
        cluster.budget.spend(len(cluster.snapshot.nodes) // 2)
        return [node.name for node in cluster.snapshot.nodes.values() if runs_on(spec, node)]

    @property
    def wanted(self) -> int:
        return len(self._nodes())

    def is_outdated(self, replica: Replica) -> bool:
        rolling = self.workload.current.spec.update_strategy.type == "RollingUpdate"
        return rolling and replica.revision != self.workload.revision

    def done(self) -> bool:
        served = {replica.node for replica in self.replicas if not self.is_outdated(replica)}
        return served >= set(self._nodes()) and all(each.node for each in self.replicas)

    def step(self) -> bool:
        by_node: _ByNode = {name: [] for name in self._nodes()}
        unwanted: list[Replica] = []
        for replica in self.replicas:
            name = replica.node or replica.pod.spec.pinned_to
            if name in by_node or not self._may_stay(name):
                by_node.get(name, unwanted).append(replica)
        limits = self.workload.state.adapter.rollout_limits(self.workload.current, len(by_node))
        for replicas in () if limits.surge else by_node.values():
            # Without a surge a node has one pod: the oldest, which is a placed one if any is.
            replicas.sort(key=lambda replica: not replica.node)
            unwanted += replicas[1:]
            del replicas[1:]
        for replica in unwanted:
            self.workload.delete(replica)
        empty = [name for name, replicas in by_node.items() if not replicas]
        created = [self.workload.create(self.workload.revision, node=name) for name in empty]
        # A refused pod ends the sync, so no old pod is replaced to free its quota.
        rolled = all(created) and self._roll(by_node, self._sped_up(limits, by_node))
        return rolled or any(created) or bool(unwanted)

    def _may_stay(self, name: str) -> bool:
        """A NoSchedule taint stops new pods, but not the one that is there or is waiting."""
        node, spec = self.workload.cluster.snapshot.nodes.get(name), self._spec
        if node is None:
            return False
        evicting = tuple(taint for taint in node.taints if taint.effect == "NoExecute")
        return spec.selects(node.labels, name) and spec.tolerates_all(evicting)

    def _sped_up(self, limits: RolloutLimits, by_node: _ByNode) -> RolloutLimits:
        """Where nodes are independent, updating all at once ends the same way with less work."""
        # An old pod's anti-affinity repels the new pods on other nodes too.
        affinities = (spec.affinity for spec in (self._spec, *(r.pod.spec for r in self.replicas)))
        if any(a.pod_affinity.required or a.pod_anti_affinity.required for a in affinities):
            return limits
        stalled = sum(
            any(each.node and not each.ready and not self.is_outdated(each) for each in replicas)
            for replicas in by_node.values()
        )
        if stalled >= (limits.surge or limits.unavailable):
            return limits
        return RolloutLimits(len(by_node), 0) if limits.surge else RolloutLimits(0, len(by_node))

    def _roll(self, by_node: _ByNode, limits: RolloutLimits) -> bool:
        workload, most_busy, changed = self.workload, limits.surge or limits.unavailable, False
        busy = sum(not (pods and all(each.ready for each in pods)) for pods in by_node.values())
        for name, replicas in by_node.items():
            old = [replica for replica in replicas if self.is_outdated(replica)]
            new = [replica for replica in replicas if not self.is_outdated(replica)]
            may_begin = old and not new and (not old[0].ready or busy < most_busy)
            busy += bool(may_begin and old[0].ready)
            if may_begin and limits.surge:
                changed |= workload.create(workload.revision, node=name)
            elif old and (may_begin or (new and new[0].ready) or not old[0].ready):
                workload.delete(old[0])
                changed = True
        return changed
