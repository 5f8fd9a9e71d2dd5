"""Runs commands on a copy of the cluster, and follows the rollouts that they start."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.cluster import SimulatedCluster
from diagnosis.simulation.controllers import controller_for
from diagnosis.simulation.edited import EditedWorkload
from diagnosis.simulation.edits import AddNode, DeletePods, Edit, NodeEdit, WorkloadEdit, by_command
from diagnosis.simulation.orders import UNTIL_REST, Order, other_orders
from diagnosis.simulation.outcome import Outcome, outcome_of
from diagnosis.simulation.scheduler import Scheduler
from diagnosis.simulation.workload import SimulatedWorkload
from diagnosis.workloads.state import WorkloadState


def simulate(
    snapshot: Snapshot, edits: Sequence[Edit], budget: Budget, follow: Iterable[WorkloadState] = ()
) -> Outcome:
    """Follow the edited workloads, and those in `follow`, until nothing more happens.

    Several orders are tried. The outcome is that of the first in which a workload does not fit.
    If there is none, it has the doubts of them all. Raises Exhausted when the budget runs out.
    """
    states = {state.ref: state for state in follow}
    for edit in edits:
        if isinstance(edit, WorkloadEdit) and edit.workload not in states:
            states[edit.workload] = _state_of(snapshot, edit.workload)
    workloads, commands = list(states.values()), by_command(edits)
    first = _Run(snapshot, workloads, Order(), budget).play(commands)
    if not first.fits:
        return first
    doubts = {ref: dict.fromkeys(each.doubts) for ref, each in first.workloads.items()}
    pods = sum(each.wanted for each in first.workloads.values())
    created = sum(each.created for each in first.workloads.values())
    for order in other_orders(workloads, commands=len(commands), pods=pods, created=created):
        outcome = _Run(snapshot, workloads, order, budget).play(commands)
        if not outcome.fits:
            return outcome
        for ref, each in outcome.workloads.items():
            doubts[ref] |= dict.fromkeys(each.doubts)
    merged = {ref: replace(each, doubts=[*doubts[ref]]) for ref, each in first.workloads.items()}
    return Outcome(first.snapshot, merged)


def _state_of(snapshot: Snapshot, ref: Ref) -> WorkloadState:
    if (subject := snapshot.lookup(ref)) is None:
        raise LookupError(f"no {ref} in namespace {ref.namespace}")
    return WorkloadState(snapshot, subject)


class _Run:
    """The simulation in one order."""

    def __init__(
        self, snapshot: Snapshot, states: Sequence[WorkloadState], order: Order, budget: Budget
    ) -> None:
        self._order, self._budget = order, budget
        self._cluster = SimulatedCluster(snapshot, states, order, budget)
        self._workloads = {each.ref: SimulatedWorkload(each, self._cluster) for each in states}
        self._controllers = list(map(controller_for, self._workloads.values()))
        self._scheduler = Scheduler(self._cluster, list(self._workloads.values()))

    def play(self, commands: list[list[Edit]]) -> Outcome:
        for number, command in enumerate(commands):
            self._advance(self._order.pause if number else 0)
            self._apply(command)
        self._advance(UNTIL_REST)
        outcomes = dict(zip(self._workloads, map(outcome_of, self._controllers), strict=True))
        return Outcome(self._cluster.snapshot, outcomes)

    def _apply(self, command: list[Edit]) -> None:
        match command[0]:
            case AddNode() as edit:
                self._cluster.add_node(edit)
            case NodeEdit() as edit:
                self._cluster.edit_nodes(edit)
            case DeletePods(ref, pods):
                workload = self._workloads[ref]
                for name in filter(workload.replicas.__contains__, pods):
                    workload.delete(workload.replicas[name])
            case WorkloadEdit(ref):
                workload = self._workloads[ref]
                workload.update(EditedWorkload(workload.state, [*workload.edited.edits, *command]))

    def _advance(self, rounds: int) -> None:
        """In a round each controller takes a step, and then pods get nodes or finish leaving."""
        workloads = self._workloads.values()
        for _ in range(rounds):
            self._budget.spend(sum(len(workload.replicas) for workload in workloads))
            stepped = sum(controller.step() for controller in self._controllers)
            placed = (self._order.eager or not stepped) and self._scheduler.schedule()
            if not (stepped or placed or sum(each.finish_terminations() for each in workloads)):
                return
