"""The bound on a search's work."""

from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.filters.run import Checks

# What making, placing or deleting one pod counts as.
POD_WORK = 40


class Exhausted(Exception):
    """The search has used up its work."""


class Budget:
    """Work is counted in nodes looked at, not in time, so that a report is repeatable."""

    def __init__(self, work: int) -> None:
        self._left = work

    def spend(self, work: int) -> None:
        self._left -= work
        if self._left < 0:
            raise Exhausted

    def checks(self, pod: Pod, snapshot: Snapshot) -> Checks:
        spreads = len(pod.spec.topology_spread_constraints)
        self.spend(POD_WORK + spreads * len(snapshot.nodes) // 4)
        return Checks(pod, snapshot)
