"""Runs commands on a copy of the cluster, and follows the rollouts that they start."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.edits import (
    AddNode,
    Edit,
    NodeModel,
    WorkloadEdit,
    by_command,
)
from diagnosis.simulation.orders import Order, other_orders
from diagnosis.simulation.outcome import Outcome
from diagnosis.simulation.run import Run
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
    first = Run(snapshot, workloads, Order(), budget).play(commands)
    if not first.fits:
        return first
    doubts = {ref: dict.fromkeys(each.doubts) for ref, each in first.workloads.items()}
    evicting = {ref: each.preemptions for ref, each in first.workloads.items()}
    pods = sum(each.wanted for each in first.workloads.values())
    created = sum(each.created for each in first.workloads.values())
    for order in other_orders(workloads, commands=len(commands), pods=pods, created=created):
        outcome = Run(snapshot, workloads, order, budget).play(commands)
        if not outcome.fits:
            return outcome
        for ref, each in outcome.workloads.items():
            doubts[ref] |= dict.fromkeys(each.doubts)
            evicting[ref] = evicting[ref] or each.preemptions
    merged = {
        ref: replace(each, doubts=[*doubts[ref]], preemptions=evicting[ref])
        for ref, each in first.workloads.items()
    }
    return replace(first, workloads=merged)


def nodes_needed(
    snapshot: Snapshot, models: Sequence[NodeModel], budget: Budget, follow: Sequence[WorkloadState]
) -> tuple[list[AddNode], Outcome]:
    """Add nodes of the first model that helps, for as long as a workload's pod needs one.

    Other waiting pods do not take them, and no pod is evicted.
    Only one order is tried, so this is no proof.
    """
    return Run(snapshot, follow, Order(packs=True), budget, preempts=False).grow(models)


def _state_of(snapshot: Snapshot, ref: Ref) -> WorkloadState:
    if (subject := snapshot.lookup(ref)) is None:
        raise LookupError(f"no {ref} in namespace {ref.namespace}")
    return WorkloadState(snapshot, subject)
