"""The limit on the work of simulations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from diagnosis.model.pod import Pod
from diagnosis.model.scratch import Scratch
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.devices.claims import needs_devices
from diagnosis.scheduling.filters.run import Checks

# Making, placing or deleting one pod takes about as long as checking this many nodes.
POD_WORK = 40
# A tally takes in this many pods that came or went, in the time that one node is checked.
_MOVES_PER_CHECK = 2
# A spread rule compares at most a domain for each node, which is this many times faster.
_DOMAINS_PER_CHECK = 40
# A run starts by copying indexes, and by passing over the waiting pods, which is this much faster.
_COPIES_PER_CHECK = 20
# A run keeps every pod that it makes, so this bounds its memory.
MOST_NEW_PODS = 20_000

_checkpoint: ContextVar[Callable[[], None] | None] = ContextVar("checkpoint", default=None)


@contextmanager
def interruptible(checkpoint: Callable[[], None]) -> Iterator[None]:
    """Have simulations call this often, so that it can hold them up. No result changes."""
    token = _checkpoint.set(checkpoint)
    try:
        yield
    finally:
        _checkpoint.reset(token)


class Exhausted(Exception):
    """The work is used up."""


class Budget:
    """Work is counted in nodes looked at, not in time, so that a report is repeatable."""

    def __init__(self, work: int, within: "Budget | None" = None) -> None:
        """`within` pays too, so that many small budgets cannot add up without limit."""
        self._left, self.spent, self._within = work, 0, within

    @property
    def is_exhausted(self) -> bool:
        return self._left < 0

    def spend(self, work: int) -> None:
        self._left, self.spent = self._left - work, self.spent + work
        if self._left < 0:
            raise Exhausted
        if self._within:
            self._within.spend(work)
        elif checkpoint := _checkpoint.get():
            checkpoint()

    def require(self, work: int) -> None:
        """Give up at once, and for free, on what will surely cost more than is left."""
        if work > self._left:
            raise Exhausted
        if self._within:
            self._within.require(work)

    def copy(self, snapshot: Snapshot) -> None:
        self.spend((len(snapshot.nodes) + len(snapshot.waiting)) // _COPIES_PER_CHECK)

    def draft(self, snapshot: Snapshot) -> Scratch:
        self.copy(snapshot)
        return Scratch(snapshot)

    def checks(self, pod: Pod, snapshot: Snapshot) -> Checks:
        spreads = len(pod.spec.topology_spread_constraints)
        self.spend(POD_WORK + spreads * len(snapshot.nodes) // _DOMAINS_PER_CHECK)
        # An error in one node's devices stops the pod everywhere, so all are looked at first.
        self.spend(len(snapshot.nodes) * needs_devices(pod, snapshot))
        if not isinstance(snapshot, Scratch):
            return Checks(pod, snapshot)
        before, checks = snapshot.recounted, Checks(pod, snapshot)
        self.spend((snapshot.recounted - before) // _MOVES_PER_CHECK)
        return checks
