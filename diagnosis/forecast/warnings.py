"""What may go wrong later with a workload that fits now."""

from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from diagnosis.causes.situation import Options
from diagnosis.forecast.result import Verdict, WorkloadForecast
from diagnosis.forecast.stalls import Stall
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import RollingUpdate, Strategy, Workload
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import Scale
from diagnosis.simulation.orders import Order
from diagnosis.simulation.rest import at_rest
from diagnosis.simulation.run import Run
from diagnosis.wording import count, joined
from diagnosis.workloads.managers import autoscaler_of
from diagnosis.workloads.owners import pods_of
from diagnosis.workloads.state import WorkloadState

_NOT_TRIED = "That was not tried, as the work limit was reached."


def with_warnings(
    found: WorkloadForecast,
    before: Snapshot,
    after: Snapshot,
    now: datetime,
    options: Options,
    budget: Budget,
) -> WorkloadForecast:
    subject = after.lookup(found.subject)
    if not isinstance(subject, Workload) or found.verdict is not Verdict.FITS:
        return found
    state = WorkloadState(after, subject)
    sentences = (
        _at_its_maximum(state, budget),
        _when_replaced(state, now, options, budget),
        _selects_no_node(state, len(pods_of(before, subject))),
    )
    return replace(found, warnings=[*found.warnings, *filter(None, sentences)])


def _at_its_maximum(state: WorkloadState, budget: Budget) -> str:
    hpa = autoscaler_of(state.snapshot, state.subject)
    if not (hpa and 0 < state.workload.spec.replicas < (most := hpa.spec.max_replicas)):
        return ""
    may = f"HorizontalPodAutoscaler {hpa.name} may ask for {most} replicas"
    with suppress(Exhausted):
        run = Run(state.snapshot, [state], Order(), budget)
        outcome = run.play([[Scale(state.ref, most)]]).workloads[state.ref]
        what = "its quota has" if outcome.faults else "today's nodes have"
        return "" if outcome.fits else f"{may}, but {what} room for only {len(outcome.placed)}."
    return f"{may}. {_NOT_TRIED}"


def _when_replaced(state: WorkloadState, now: datetime, options: Options, budget: Budget) -> str:
    """OnDelete and a partition keep old pods, so the new template is tried only later."""
    if not (old := sum(map(state.history.is_old, state.pods))):
        return ""
    keeps = f"Its update strategy keeps {count(old, 'pod')} on the old template"
    rolling = Strategy(rolling_update=RollingUpdate())
    workload = replace(state.workload, spec=replace(state.workload.spec, update_strategy=rolling))
    state = WorkloadState(state.snapshot.updated([workload]), workload)
    with suppress(Exhausted):
        played = Run(state.snapshot, [state], Order(), budget).play([])
        if not (outcome := played.workloads[state.ref]).stuck:
            return ""
        stall = Stall.of(state.ref, outcome, at_rest(played, [state], now), now, options)
        return joined(f"{keeps}. Once they are replaced, it would be stuck.", stall.words().summary)
    return f"{keeps}. {_NOT_TRIED}"


def _selects_no_node(state: WorkloadState, pods_before: int) -> str:
    if not state.adapter.one_pod_per_node or state.pods:
        return ""
    loses = f" The {count(pods_before, 'pod')} that it has now would go." if pods_before else ""
    return f"It selects no node: check its nodeSelector, affinity and tolerations.{loses}"
