"""The Deployment controller, together with its ReplicaSets."""

from diagnosis.model.doubts import Doubt
from diagnosis.model.selectors import int64
from diagnosis.model.workload import ReplicaSet
from diagnosis.simulation.controllers.base import Controller
from diagnosis.simulation.workload import Replica, SimulatedWorkload


class ScaledInMidRollout(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "it is scaled in the middle of a rollout, which is simulated only roughly"


class DeploymentController(Controller):
    def __init__(self, workload: SimulatedWorkload) -> None:
        super().__init__(workload)
        revisions = workload.state.history.revisions
        oldest_first = sorted(revisions, key=lambda each: (each.source.created, each.source.name))
        # Each ReplicaSet's spec.replicas, by revision.
        self._sizes = {
            each.label: each.source.spec.replicas
            for each in oldest_first
            if isinstance(each.source, ReplicaSet)
        }
        if (unread := len(self._of(""))) or not self._sizes:
            self._sizes = {"": unread} | self._sizes
            workload.templates.setdefault("", workload.current.spec.template)
        # The replicas that its ReplicaSets were last sized for.
        active = (each.source for each in revisions if self._sizes.get(each.label))
        stated = (int64(each.metadata.annotations.desired_replicas) for each in active)
        self._sized_for = next(filter(None, stated), self.wanted)

    def is_outdated(self, replica: Replica) -> bool:
        return replica.revision != self.workload.revision

    def step(self) -> bool:
        before = dict(self._sizes)
        changed = False
        for revision, size in before.items():
            changed |= self._resize(self._of(revision), size, revision)
        spec = self.workload.current.spec
        active = [revision for revision, size in before.items() if size]
        # It scales before it rolls out, even if that makes more pods of the old template.
        scaled, self._sized_for = self._sized_for != self.wanted, self.wanted
        if scaled and len(active) > 1:
            self.workload.doubt(ScaledInMidRollout())
        if len(active) == 1 and (scaled or before[active[0]] > self.wanted):
            self._sizes[active[0]] = self.wanted
        elif changed or spec.paused:
            pass
        elif spec.strategy.type == "Recreate":
            old = any(map(self.is_outdated, self.replicas))
            self._sizes = dict.fromkeys(before, 0) | {
                self.workload.revision: 0 if old else self.wanted
            }
        else:
            self._roll()
        return changed or self._sizes != before or scaled

    def _of(self, revision: str) -> list[Replica]:
        return [replica for replica in self.replicas if replica.revision == revision]

    def _roll(self) -> None:
        sizes, new, replicas = self._sizes, self.workload.revision, self.wanted
        surge, unavailable, _ = self.workload.state.adapter.rollout_limits(
            self.workload.current, replicas
        )
        total, size = sum(sizes.values()), sizes.setdefault(new, 0)
        growth = min(max(replicas + surge - total, 0), replicas - size)
        if growth:
            sizes[new] += growth
            return
        ready = {revision: sum(r.ready for r in self._of(revision)) for revision in sizes}
        minimum = replicas - unavailable
        allowance = total - minimum - (size - ready[new])
        if allowance <= 0:
            return
        old = [revision for revision in sizes if revision != new]
        # Old pods that serve nothing go first, then as many serving ones as can be spared.
        for revision in old:
            cut = max(min(allowance, sizes[revision] - ready[revision]), 0)
            sizes[revision], allowance = sizes[revision] - cut, allowance - cut
        spare = max(sum(ready.values()) - minimum, 0)
        for revision in old:
            cut = min(spare, sizes[revision])
            sizes[revision], spare = sizes[revision] - cut, spare - cut
