"""The forecast for workloads whose pods must move: off a node, or out of another pod's way."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from diagnosis.causes.addons.autoscalers.scaling import FullGroup
from diagnosis.causes.situation import Options, Situation
from diagnosis.forecast import disruptions, fixes
from diagnosis.forecast.result import Fix, Verdict, WorkloadForecast
from diagnosis.forecast.stalls import Because, HeldByBudget, Stall
from diagnosis.forecast.trial import Effort, Trial
from diagnosis.forecast.verdicts import Judged
from diagnosis.model.codes import Code
from diagnosis.model.doubts import Doubt
from diagnosis.model.meta import Object, Ref
from diagnosis.model.pod import Pod
from diagnosis.model.policy import PodDisruptionBudget
from diagnosis.model.selectors import ZONE
from diagnosis.model.snapshot import KindUnread, Snapshot
from diagnosis.model.volumes import volume_requirements
from diagnosis.model.workload import Job
from diagnosis.remedies.node_models import successor
from diagnosis.remedies.proof import TooLarge
from diagnosis.remedies.rendering import inspection
from diagnosis.report.summary import ReportedCause
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.drain import cordoned
from diagnosis.simulation.orders import Order
from diagnosis.simulation.outcome import WorkloadOutcome
from diagnosis.simulation.rest import at_rest
from diagnosis.simulation.run import Run
from diagnosis.wording import agree, count, joined, listing, sentence
from diagnosis.workloads.adapters import adapter_for_owner
from diagnosis.workloads.owners import holder_of, subject_of
from diagnosis.workloads.state import WorkloadState

# Counting the nodes to add costs work for each node, so a large cluster gets fewer counts.
_COUNTED_NODES, _FEWEST_COUNTS = 5000, 3


def forecast_disruption(
    emptied: Collection[str],
    replaced: Sequence[str],
    lost: Collection[str],
    now: datetime,
    options: Options,
    snapshot: Snapshot,
    budget: Budget,
    effort: Effort,
) -> list[WorkloadForecast]:
    drained = {*emptied, *replaced}
    subjects = disruptions.subjects_on(sorted({*drained, *lost}), snapshot)
    start = disruptions.unreachable(lost, cordoned(emptied, snapshot, now), now)
    found, followed = list[WorkloadForecast](), list[Object]()
    for subject in subjects:
        before = WorkloadState(snapshot, subject)
        if settled := _without_simulation(before, start, drained, lost):
            found.append(settled)
        # Its other pods may still have to leave a node that is drained.
        if not settled or (
            not before.bare_pod and any(p.spec.node_name in drained for p in before.pods)
        ):
            followed += filter(None, [start.lookup(subject.ref)])
    settled_refs = {each.subject for each in found}
    try:
        trial = Trial(
            start, followed, now, budget, drained=emptied, replaced=replaced, effort=effort
        )
    except Exhausted:
        why = sentence(TooLarge().message)
        return found + [
            WorkloadForecast(e.ref, Verdict.UNKNOWN, why, unchecked=[why]) for e in followed
        ]
    counts = (
        max(_COUNTED_NODES // max(len(snapshot.nodes), 1), _FEWEST_COUNTS)
        if options.remedies and effort is not Effort.QUICK
        else 0
    )
    for ref in (each for each in trial.states if _named(each, snapshot) not in settled_refs):
        one = displaced(trial, ref, now, options, snapshot, drained, lost, counts_nodes=counts > 0)
        counts -= one.verdict.is_trouble
        found.append(one)
    return found


def _named(ref: Ref, snapshot: Snapshot) -> Ref:
    found = snapshot.lookup(ref)
    return holder_of(snapshot, found) if isinstance(found, Pod) else subject_of(snapshot, ref)


def _without_simulation(
    state: WorkloadState, after: Snapshot, drained: Collection[str], lost: Collection[str]
) -> WorkloadForecast | None:
    """Find a pod that nothing would replace, however much room there is."""
    cut_off = [pod for pod in state.pods if pod.spec.node_name in lost and pod.live]
    subject, names = _named(state.ref, state.snapshot), listing(pod.name for pod in cut_off)
    dark = _goes_dark(state, lost)
    if (pod := state.bare_pod) and not pod.controller:
        code, dark = Code.NODE_NOT_READY if cut_off else Code.NODE_CORDONED, pod.ready
        stops = (
            ""
            if cut_off
            else " kubectl drain stops at such a pod, unless it is forced to delete it."
        )
        why = f"No controller owns this pod, so nothing would make it again.{stops}"
    elif failure := _job_fails(state, drained, lost):
        code, why = Code.NODE_NOT_READY if cut_off else Code.NODE_CORDONED, failure
        if state.workload.spec.pod_failure_policy:
            why = f"We cannot be sure: its podFailurePolicy is not simulated. Without it: {why}"
            return WorkloadForecast(subject, Verdict.UNKNOWN, why, unchecked=[why])
    elif not cut_off:
        return None
    elif pod:
        why = (
            f"Pod {names} would stay Terminating, and only its owner knows whether it replaces it."
        )
        return WorkloadForecast(subject, Verdict.UNKNOWN, why, unchecked=[why])
    elif state.adapter.stateful:
        code = Code.NODE_NOT_READY
        why = (
            f"{names} would stay Terminating on the lost {agree(len(cut_off), 'node', 'nodes')}. A"
            " StatefulSet makes no new pod until someone turns the node off and deletes it."
        )
    elif all(isinstance(p := after.lookup(each.ref), Pod) and p.deleting for each in cut_off):
        return None
    else:
        code = Code.NODE_NOT_READY
        why = (
            f"It tolerates an unreachable node with no time limit, so {names} would never be"
            " replaced."
        )
    summary = joined(why, "No pod would serve." if dark and not pod else "")
    return WorkloadForecast(
        subject, Verdict.STUCK, summary, [ReportedCause(code, why)], serves_nothing=dark
    )


def _job_fails(state: WorkloadState, drained: Collection[str], lost: Collection[str]) -> str:
    job = state.workload
    moved = sum(pod.live and pod.spec.node_name in (*drained, *lost) for pod in state.pods)
    if not isinstance(job, Job) or job.status.failed + moved <= job.spec.backoff_limit:
        return ""
    return (
        f"Each pod that it loses counts as a failure, and its backoffLimit is"
        f" {job.spec.backoff_limit}. So the Job would fail, and make no new pod."
    )


def _goes_dark(state: WorkloadState, lost: Collection[str]) -> bool:
    serving = [pod for pod in state.pods if pod.ready and not state.adapter.runs_to_completion]
    return bool(serving) and all(pod.spec.node_name in lost for pod in serving)


def displaced(
    trial: Trial,
    ref: Ref,
    now: datetime,
    options: Options,
    before: Snapshot | None = None,
    drained: Collection[str] = (),
    lost: Collection[str] = (),
    *,
    counts_nodes: bool = False,
) -> WorkloadForecast:
    before = before or trial.start
    subject = before.lookup(ref)
    assert subject
    state = WorkloadState(before, subject)
    placed = [pod for pod in state.pods if pod.spec.node_name and pod.live]
    moved = sum(pod.spec.node_name in drained or pod.spec.node_name in lost for pod in placed)
    # It is not this change's fault if it was short of pods already.
    had = min(len(placed), state.wanted) if not state.adapter.one_pod_per_node else len(placed)

    def is_good(outcome: WorkloadOutcome) -> bool:
        return len(outcome.placed) >= had and not outcome.held_by

    judged = Judged(trial, ref, is_good, now, options, _doubts(state, drained))
    outcome = judged.grown.outcome if judged.grown and judged.needs_nodes else judged.shown
    if not judged.bad:
        lead = (
            f"Its {count(moved, 'pod')} there"
            f" {agree(moved, 'gets another node', 'get other nodes')}."
        )
    elif state.bare_pod and not outcome.replicas:
        lead = "No controller owns this pod, so nothing would make it again."
    elif len(outcome.placed) < had:
        which = f"{had - len(outcome.placed)} of its {had} pods" if had > 1 else "Its pod"
        lead = f"{which} would not get another node."
    else:
        lead = ""
    evicted = "Pods of higher priority would evict its pods." if ref in trial.victims else ""
    found = judged.forecast(
        _named(ref, before), joined(evicted, lead if moved or judged.bad else "")
    )
    serves = not state.adapter.runs_to_completion
    dark = _goes_dark(state, lost) or (serves and any(each.went_dark for each in judged.all[:1]))
    if dark:
        wait = "for 5 minutes or more" if _goes_dark(state, lost) else "until a new one is ready"
        last = judged.grown.outcome if judged.grown else outcome
        for_good = judged.fails and not any(each.ready for each in last.replicas)
        said = "No pod would serve." if for_good else f"No pod would serve {wait}."
        summary, progress = joined(found.summary, said), joined(found.progress, said)
        found = replace(found, serves_nothing=True, summary=summary, progress=progress)
    if judged.fails and outcome.stuck and counts_nodes:
        room, why_not = _more_room(judged.stall, trial.budget)
        room = [*fixes.spread_past_outages(judged.stall), *room]
        found = replace(found, fixes=room, summary=joined(found.summary, why_not))
    if outcome.held_by:
        unplaceable = "" if outcome.stuck or trial.replaced else _without_budgets(judged, drained)
        cause = HeldByBudget(
            outcome.held_by[0], state.adapter.runs_to_completion, unplaceable, bool(outcome.stuck)
        )
        found = _held(found, cause, Situation(before, subject, now, options))
    if state.bare_pod and state.bare_pod.controller and not judged.fails:
        assumed = "This assumes that its owner makes the same pod again."
        found = replace(found, summary=joined(found.summary, assumed))
    return found


def _more_room(stall: Stall, budget: Budget) -> tuple[list[Fix], str]:
    """Return the fixes, and a note for the summary."""
    assessment, verdicts = stall.assessment, stall.assessment.refused
    group = assessment.scaling.obstacle if assessment.scaling else None
    if not (verdicts and isinstance(group, FullGroup)):
        return fixes.more_room(stall, budget)
    # The maximum of a group that is being replaced is beside the point.
    if successor(verdicts, group.size):
        stall = Stall(stall.situation, replace(assessment, scaling=None), stall.outcome)
    room, why_not = fixes.more_room(stall, budget)
    zones = {node.labels.get(ZONE) for node in verdicts.intended}
    is_tied = len(zones) == 1 and volume_requirements(verdicts.pod, verdicts.snapshot)
    zone = zones.pop() if is_tied else None
    return room, why_not or (f"It needs a node in zone {zone}." if zone else "")


def _without_budgets(judged: Judged, drained: Collection[str]) -> str:
    """Say why its pods would get no node, if a looser budget let them go."""
    start, now = judged.trial.start, judged.now
    free = start.updated(delete=[each.ref for each in start.all(PodDisruptionBudget)])
    states = [WorkloadState(free, judged.state.subject)]
    with suppress(Exhausted):
        played = Run(free, states, Order(), judged.trial.budget, drained=drained).play([])
        outcome = played.workloads[judged.ref]
        if outcome.stuck:
            rest = at_rest(played, states, now)
            return Stall.of(judged.ref, outcome, rest, now, judged.options).words().summary
    return ""


def _held(found: WorkloadForecast, cause: HeldByBudget, situation: Situation) -> WorkloadForecast:
    words = cause.explain()
    assert words.step
    # Where a pod finds no node, that is why the budget is spent.
    causes = [*found.causes, ReportedCause(cause.code, words.lead, cause.topic)]
    steps = [*found.fixes, Fix(inspection(words.step, situation))]
    return replace(found, summary=joined(found.summary, words.lead), causes=causes, fixes=steps)


def _doubts(state: WorkloadState, drained: Collection[str]) -> list[Doubt]:
    found: list[Doubt] = []
    if drained and (reason := state.snapshot.unread.get("PodDisruptionBudget")):
        found.append(KindUnread("PodDisruptionBudget", reason))
    owner = state.subject.controller
    if state.bare_pod and owner and adapter_for_owner(owner):
        found.append(Because(f"its {owner.kind} was not read"))
    return found
