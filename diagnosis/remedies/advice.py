"""The remedies of a report, best first."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from diagnosis.causes.cause import Cause, NextStep, in_namespace
from diagnosis.causes.mounts import VolumesNotMounted
from diagnosis.causes.not_started import SandboxFails
from diagnosis.causes.situation import Situation
from diagnosis.causes.stages import Assessment
from diagnosis.model.doubts import Doubt
from diagnosis.remedies.capacity import more_nodes
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.proof import Proof, StartNotSimulated
from diagnosis.remedies.remedy import Remedy
from diagnosis.remedies.rendering import inspection, rendered
from diagnosis.remedies.rollback import RollbackVerdict, best_rollback
from diagnosis.remedies.search import Search
from diagnosis.remedies.sizing import correct_memory_limit
from diagnosis.remedies.workload_fixes import replace_in_place, scale_down, with_stale_pods_deleted
from diagnosis.scheduling.codes import Code
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import RemedyKind
from diagnosis.wording import continued

MOST_REMEDIES = 5
# Each of the three parts gets this much: a rollback, the search, and the count of new nodes.
# It keeps a report on 1,000 nodes within the benchmark's goal.
WORK = 300_000
# No edit of ours removes a gate, satisfies a webhook or allocates a device.
_NO_EDIT_HELPS = (Code.SCHEDULING_GATE, Code.ADMISSION, Code.DEVICE_CLAIM)


@dataclass
class Advice:
    remedies: list[Remedy] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rollback: RollbackVerdict | None = None


def advise(situation: Situation, assessment: Assessment, doubts: list[Doubt]) -> Advice:
    return _Adviser(situation, assessment, doubts).advise() if assessment.causes else Advice()


class _Adviser:
    """Keeps each result as it comes, so that none is lost if the work runs out."""

    def __init__(self, situation: Situation, assessment: Assessment, doubts: list[Doubt]) -> None:
        self._situation, self._assessment = situation, assessment
        self._proof = Proof(situation, assessment, doubts)
        self._with_costs: list[tuple[int, Remedy]] = []
        # These come after the others, in the order in which they are found.
        self._last: list[Remedy] = []
        self._notes: list[str] = []

    def advise(self) -> Advice:
        situation, assessment = self._situation, self._assessment
        cause = assessment.causes[0]
        rollback = best_rollback(situation, assessment, self._proof, Budget(WORK))
        if rollback and rollback.remedy:
            self._with_costs.append((rollback.cost, rollback.remedy))
        try:
            if assessment.stage == "not-started":
                for plan in _plans_to_start(situation, cause):
                    self._add(plan, [StartNotSimulated()])
            elif assessment.stage != "schedulable" and cause.code not in _NO_EDIT_HELPS:
                self._search()
        except Exhausted:
            self._notes.append(
                "The search for fixes stopped early, because it reached its work limit. There may"
                " be more."
            )
        if rollback and not rollback.verdict.helps:
            self._notes.append(f"About a rollback: {continued(rollback.verdict.reason)}")
        if step := cause.explain().step:
            self._last.append(inspection(step, situation))
        remedies = self._in_order()
        left_out = (r for r in remedies[MOST_REMEDIES:] if RemedyKind.ADD_CAPACITY in r.kinds)
        notes = self._notes + [f"Or: {each.title}." for each in left_out]
        return Advice(remedies[:MOST_REMEDIES], notes, rollback.verdict if rollback else None)

    def _add(self, plan: Plan, doubts: list[Doubt]) -> None:
        self._with_costs.append((plan.cost, rendered(plan, doubts)))

    def _search(self) -> None:
        situation, assessment = self._situation, self._assessment
        start, budget = Plan(situation), Budget(WORK)
        stall = start.simulate(budget)
        if stall.fits:
            return
        if situation.workload.spec.paused:
            self._notes.append("While it is paused, a change to its template would not roll out.")
        verdicts = assessment.verdicts if assessment.stage == "unschedulable" else None
        if verdicts and not situation.history.is_old(verdicts.pod):
            capacity = more_nodes(situation, verdicts, Budget(WORK))
            if isinstance(capacity, Remedy):
                self._last.append(capacity)
            elif capacity:
                self._notes.append(capacity)
        for plan in map(start.plus, scale_down(start, stall)):
            if (outcome := plan.simulate(budget)).fits:
                self._add(plan, self._proof.doubts(outcome))
        for plan, outcome in Search(budget).plans_that_fit(start, stall):
            self._add(plan, self._proof.doubts(outcome))

    def _in_order(self) -> list[Remedy]:
        by_cost = sorted(self._with_costs, key=lambda pair: (not pair[1].verified, pair[0]))
        remedies = [remedy for _, remedy in by_cost] + self._last
        pod, outlook = self._assessment.pod, self._assessment.outlook
        if pod and outlook and outlook.clears:
            watch = in_namespace("get", "pod", pod.name, "--watch")
            step = NextStep(
                "Wait, and watch the pod", watch, "Use the other fixes only if it does not clear."
            )
            remedies.insert(0, inspection(step, self._situation))
        return remedies


def _plans_to_start(situation: Situation, cause: Cause) -> Iterator[Plan]:
    """Yield the few edits that help a placed pod to start. No simulation can prove them."""
    start = Plan(situation)
    if isinstance(cause, SandboxFails) and cause.tiny_limit:
        for correction in correct_memory_limit(start):
            yield with_stale_pods_deleted(start.plus(correction))
    elif isinstance(cause, VolumesNotMounted) and cause.held_by_own_old_pod:
        yield from map(start.plus, replace_in_place(start, start.simulate(Budget(WORK))))
