"""The remedies of a report, best first."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from diagnosis.causes.explanation import Explanation
from diagnosis.causes.mounts import waits_for_own_old_pod
from diagnosis.causes.situation import Situation
from diagnosis.causes.stages import Assessment
from diagnosis.model.pod import Pod
from diagnosis.remedies.budget import Budget, Exhausted
from diagnosis.remedies.capacity import more_nodes
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.proof import CANNOT_SIMULATE_START, unproved
from diagnosis.remedies.remedy import Remedy
from diagnosis.remedies.rendering import rendered
from diagnosis.remedies.search import Search
from diagnosis.remedies.simulate import simulate
from diagnosis.remedies.sizing import unit_of_memory_limit
from diagnosis.remedies.undo import RollbackVerdict, consider_undo
from diagnosis.remedies.workload_fixes import replace_in_place, scale_down, with_stale_pods_deleted

MOST_REMEDIES = 5
# Each of the three parts gets this much: a rollback, the search, and the count of new nodes.
WORK = 300_000


@dataclass
class Advice:
    remedies: list[Remedy] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rollback: RollbackVerdict | None = None


def advise(situation: Situation, assessment: Assessment, doubts: list[str]) -> Advice:
    advice = Advice()
    if not assessment.causes:
        return advice
    ranked: list[tuple[int, Remedy]] = []
    extras: list[Remedy] = []
    try:
        if undo := consider_undo(situation, assessment, doubts, Budget(WORK)):
            advice.rollback, remedy, cost = undo
            ranked += [(cost, remedy)] if remedy else []
        if assessment.stage == "not-started" and assessment.pod:
            for plan in _to_start(situation, assessment.pod, assessment.causes[0]):
                ranked.append((plan.cost, rendered(plan, [CANNOT_SIMULATE_START])))
        elif _is_searchable(assessment):
            _search(situation, assessment, doubts, ranked, extras, advice.notes)
    except Exhausted:
        advice.notes.append(
            "The search for remedies stopped early, at its limit of work. There may be others."
        )
    if advice.rollback and not advice.rollback.helps:
        advice.notes.append(f"No rollback is proved to help. {advice.rollback.reason}")
    if step := assessment.causes[0].step:
        extras.append(Remedy(step.title, ["inspect"], [step.command], False, step.advice))
    ranked.sort(key=lambda pair: (not pair[1].verified, pair[0]))
    remedies = [remedy for _, remedy in ranked] + extras
    if assessment.pod and assessment.outlook and assessment.outlook.clears:
        watch = situation.kubectl("get", "pod", assessment.pod.name, "--watch")
        otherwise = "The rest is for if it does not clear."
        remedies.insert(0, Remedy("Wait, and watch it", ["inspect"], [watch], False, otherwise))
    advice.remedies = remedies[:MOST_REMEDIES]
    advice.notes += [
        f"Or: {each.title}." for each in remedies[MOST_REMEDIES:] if "add-capacity" in each.kinds
    ]
    return advice


def _to_start(situation: Situation, pod: Pod, cause: Explanation) -> Iterator[Plan]:
    """Yield the few edits that a placed pod's cause calls for. No simulation can prove them."""
    start = Plan(situation)
    if (cause.code, cause.topic) == ("sandbox", "memory"):
        for slip in unit_of_memory_limit(start):
            yield with_stale_pods_deleted(start.plus(slip))
    elif cause.code == "volume-mount" and waits_for_own_old_pod(situation, pod):
        yield from map(start.plus, replace_in_place(start, simulate(start, Budget(WORK))))


def _is_searchable(assessment: Assessment) -> bool:
    """No edit of ours starts a container, lifts a gate or satisfies a webhook."""
    unmendable = ("scheduling-gate", "admission", "device-claim")
    return (
        assessment.stage in ("unschedulable", "held", "not-created")
        and assessment.causes[0].code not in unmendable
    )


def _search(
    situation: Situation,
    assessment: Assessment,
    doubts: list[str],
    ranked: list[tuple[int, Remedy]],
    extras: list[Remedy],
    notes: list[str],
) -> None:
    """Append as results come, so that those found before the work runs out are kept."""
    start, budget = Plan(situation), Budget(WORK)
    stall = simulate(start, budget)
    if stall.cured:
        return
    if start.original.spec.paused:
        notes.append("While it is paused, a change to its template would not roll out.")
    verdicts = assessment.verdicts if assessment.stage == "unschedulable" else None
    if verdicts and not situation.history.is_old(verdicts.pod):
        capacity = more_nodes(verdicts, stall, Budget(WORK))
        if isinstance(capacity, Remedy):
            extras.append(capacity)
        elif capacity:
            notes.append(capacity)
    for plan in map(start.plus, scale_down(start, stall)):
        if (outcome := simulate(plan, budget)).cured:
            ranked.append((plan.cost, rendered(plan, unproved(plan, assessment, outcome, doubts))))
    for plan, outcome in Search(budget).cures(start, stall):
        ranked.append((plan.cost, rendered(plan, unproved(plan, assessment, outcome, doubts))))
