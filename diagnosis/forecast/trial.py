"""Plays one change in many orders, and tells what became of each workload."""

from collections.abc import Collection, Hashable, Sequence
from datetime import datetime
from enum import Enum, auto
from itertools import islice

from diagnosis.forecast.growth import Growth
from diagnosis.model.meta import Object, Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.edits import Edit, by_command
from diagnosis.simulation.orders import Order, many_orders
from diagnosis.simulation.outcome import Outcome
from diagnosis.simulation.rest import at_rest
from diagnosis.simulation.run import Run
from diagnosis.simulation.upgrade import Upgrade
from diagnosis.workloads.owners import lineage
from diagnosis.workloads.state import WorkloadState

# Orders are tried until this much work is done, so a large change gets fewer.
_WORK_FOR_ORDERS = 400_000
_FEWEST_ORDERS, _MOST_ORDERS = 2, 60
# Evicted pods can evict others in turn.
_MOST_WAVES = 3


class Effort(Enum):
    # A first look, with the fewest orders.
    QUICK = auto()
    USUAL = auto()
    # Room for these pods is no comfort, as where others come later and may need what they took.
    THOROUGH = auto()


class Trial:
    """Raises Exhausted when the budget runs out."""

    def __init__(
        self,
        snapshot: Snapshot,
        subjects: Sequence[Object],
        now: datetime,
        budget: Budget,
        *,
        edits: Sequence[Edit] = (),
        drained: Collection[str] = (),
        replaced: Sequence[str] = (),
        opened: Collection[str] = (),
        effort: Effort = Effort.USUAL,
        shared_by: int = 1,
    ) -> None:
        """The work for orders is `shared_by` this many trials."""
        self._work = _WORK_FOR_ORDERS // max(shared_by, 1)
        self.start, self._now, self.budget = snapshot, now, budget
        self._commands, self._opened = by_command(edits), opened
        # In a drain, budgets make the order matter however much room there is.
        self._effort = Effort.THOROUGH if drained and effort is Effort.USUAL else effort
        self.drained, self.replaced = drained, replaced
        self._growths: dict[int, Growth] = {}
        self.states = {each.ref: WorkloadState(snapshot, each) for each in subjects}
        # The workloads that are followed only because preemption evicts their pods.
        self.victims: list[Ref] = []
        self._at_rest: dict[int, Snapshot] = {}
        self.outcomes = self._play_all()
        for _ in range(_MOST_WAVES):
            if not (evicted := self._evicted()):
                break
            self.victims += evicted
            self.states |= {ref: WorkloadState(snapshot, each) for ref, each in evicted.items()}
            self.outcomes = self._play_all()

    def at_rest(self, outcome: Outcome) -> Snapshot:
        if self.replaced:
            return outcome.snapshot
        if id(outcome) not in self._at_rest:
            self._at_rest[id(outcome)] = at_rest(outcome, [*self.states.values()], self._now)
        return self._at_rest[id(outcome)]

    def ends(self, growing: Sequence[Outcome]) -> list[Snapshot]:
        """Return the cluster at rest: after a thorough trial, once for each placement of pods.

        Autoscalers have served the first of the outcomes that are `growing`. It stands for all.
        """
        distinct: dict[Hashable, Snapshot] = {}
        for outcome in self.outcomes if self._effort is Effort.THOROUGH else self.outcomes[:1]:
            if any(outcome is each for each in growing):
                if "grown" not in distinct:
                    distinct["grown"] = self.growth(self.at_rest(outcome)).snapshot
                continue
            placed = (
                (ref, replica.revision, replica.node)
                for ref, each in outcome.workloads.items()
                for replica in each.placed
            )
            if (key := tuple(sorted(placed))) not in distinct:
                distinct[key] = self.at_rest(outcome)
        return [*distinct.values()]

    def stalled(self, outcome: Outcome, ref: Ref) -> Snapshot:
        """Return the cluster in which this workload gets no further."""
        own = outcome.workloads[ref]
        return own.snapshot if self.replaced and own.held_by else self.at_rest(outcome)

    def growth(self, rest: Snapshot) -> Growth:
        """What autoscalers add to it. All the workloads that stall there share their limits."""
        if id(rest) not in self._growths:
            there = (rest.nodes.get(name) for name in (*self.drained, *self.replaced))
            leaving = [node.name for node in there if node and node.node.spec.unschedulable]
            self._growths[id(rest)] = Growth(rest, leaving, self.budget)
        return self._growths[id(rest)]

    def _play(self, order: Order) -> Outcome:
        states = [*self.states.values()]
        # Nothing fixes which of them is applied first.
        turn = order.offset % max(len(states), 1)
        states = states[turn:] + states[:turn]
        if self.replaced:
            upgrade = Upgrade(self.start, [s.ref for s in states], order, self.budget, self._now)
            return upgrade.play(self.drained, self.replaced)
        run = Run(self.start, states, order, self.budget, drained=self.drained, opened=self._opened)
        return run.play(self._commands)

    def _play_all(self) -> list[Outcome]:
        outcomes, began = list[Outcome](), self.budget.spent
        for order in islice(many_orders(), _MOST_ORDERS):
            is_roomy = all(each.is_roomy for each in outcomes)
            is_plain = self._effort is Effort.QUICK or (self._effort is Effort.USUAL and is_roomy)
            is_costly = self.budget.spent - began > self._work
            if len(outcomes) >= _FEWEST_ORDERS and (is_plain or is_costly):
                break
            outcomes.append(self._play(order))
        return outcomes

    def _evicted(self) -> dict[Ref, Object]:
        results = (each for outcome in self.outcomes for each in outcome.workloads.values())
        victims = {v.ref for each in results for p in each.preemptions for v in p.victims}
        pods = filter(None, map(self.start.lookup, sorted(victims)))
        tops = (lineage(self.start, pod)[0] for pod in pods)
        return {top.ref: top for top in tops if top.ref not in self.states}
