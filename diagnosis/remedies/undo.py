"""Whether returning to an earlier revision would help. A rollback is simulated like any edit."""

from contextlib import suppress
from datetime import datetime

from msgspec import Struct

from diagnosis.causes.node_ranking import Verdicts
from diagnosis.causes.node_table import short_label
from diagnosis.causes.rollout import bearing_on, culprits
from diagnosis.causes.situation import Situation
from diagnosis.causes.stages import Assessment
from diagnosis.model.meta import Ref
from diagnosis.remedies.budget import Budget, Exhausted
from diagnosis.remedies.edits import Cost, DeletePods, UndoRollout
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.proof import unproved
from diagnosis.remedies.remedy import Remedy
from diagnosis.remedies.rendering import rendered
from diagnosis.remedies.simulate import Outcome, simulate
from diagnosis.remedies.workload_fixes import with_stale_pods_deleted
from diagnosis.wording import listing, sentence
from diagnosis.workloads.changes import changes
from diagnosis.workloads.revisions import Revision

_MOST_REVISIONS = 3
_TOO_LARGE = "the simulation stopped early, at its limit of work"


class RollbackVerdict(Struct, frozen=True):
    """The earlier revision most worth returning to, and whether that would help."""

    from_revision: int
    to_revision: int
    # The ReplicaSet or ControllerRevision that holds the earlier template.
    source: Ref
    # It fits in simulation (then `verified` too), or the pod cannot start and the earlier
    # revision ran and differs in what is failing.
    helps: bool
    verified: bool
    # A sentence that says why it helps, or why not.
    reason: str
    # What the rollback would change: "cpu request of container app: 50 → 500m".
    changes: list[str]
    # When the current revision was rolled out. None when that cannot be dated.
    rolled_out_at: datetime | None
    # A StatefulSet's or DaemonSet's stuck pods, which must be deleted after the undo.
    delete_pods: list[str] = []


Undo = tuple[RollbackVerdict, Remedy | None, int]


def consider_undo(
    situation: Situation, assessment: Assessment, doubts: list[str], budget: Budget
) -> Undo | None:
    """Return the verdict on the likeliest revision, with its remedy and cost if it is offered."""
    verdicts = []
    for revision in situation.history.earlier()[:_MOST_REVISIONS]:
        verdicts.append(_judge(situation, assessment, revision, doubts, budget))
        if verdicts[-1][1]:
            return verdicts[-1]
    return verdicts[0] if verdicts else None


def _judge(
    situation: Situation,
    assessment: Assessment,
    revision: Revision,
    doubts: list[str],
    budget: Budget,
) -> Undo:
    history, cause = situation.history, assessment.causes[0]
    assert history.current and situation.workload
    name, undone = (
        f"revision {revision.number}",
        changes(history.current.template, revision.template),
    )
    blamed = revision is situation.last_good and culprits(situation, assessment.pod, cause)
    shown = f": {listing(map(str, undone))}" if undone else ""
    risk = f"It undoes all that changed in the template since {name}, env and args included{shown}."
    cost = Cost.UNDO if blamed else Cost.UNRELATED_UNDO
    edit = UndoRollout(
        topic="", cost=cost, title=f"Roll back to {name}", risk=risk, revision=revision
    )
    plan = with_stale_pods_deleted(Plan(situation, (edit,)))
    outcome = None
    with suppress(Exhausted):
        outcome = simulate(plan, budget)
    gaps = unproved(plan, assessment, outcome, doubts) if outcome else [_TOO_LARGE]
    cannot_start = assessment.stage == "not-started"
    offered = helps = False
    if situation.workload.spec.paused:
        reason = "the Deployment is paused, so it cannot be rolled back"
    elif outcome and not outcome.cured:
        reason = f"{name} would not fit either{_why_not(outcome)}"
    elif cannot_start and not bearing_on(cause, undone):
        reason = (
            f"{name} does not differ in what is failing, short of env values, commands and args,"
            " which are never read"
        )
    elif cannot_start:
        offered, helps = True, history.ran(revision)
        reason = (
            f"{name} ran, and differs in what is failing"
            if helps
            else f"nothing shows that {name} ever ran"
        )
    else:
        offered, helps = True, not gaps
        reason = (
            f"{name} fits in simulation"
            if helps
            else f"{name} could not be proved to fit: {gaps[0]}"
        )
    rollback = RollbackVerdict(
        from_revision=history.current.number,
        to_revision=revision.number,
        source=revision.source.ref,
        helps=helps,
        verified=helps and not gaps,
        reason=sentence(reason),
        changes=list(map(str, undone)),
        rolled_out_at=history.rolled_out_at(),
        delete_pods=[pod for each in plan.of(DeletePods) for pod in each.pods],
    )
    return rollback, rendered(plan, gaps) if offered else None, cost


def _why_not(outcome: Outcome) -> str:
    if outcome.faults:
        fault = outcome.faults[0]
        return f": {fault if isinstance(fault, str) else 'a quota or LimitRange refuses its pods'}"
    verdicts = Verdicts(outcome.stuck, outcome.snapshot) if outcome.stuck else None
    if not verdicts or not verdicts.standings or verdicts.fitting:
        return ""
    nearest = verdicts.standings[0].name
    return (
        f" ({nearest}:"
        f" {listing(short_label(each, verdicts.pod) for each in verdicts.blockers[nearest])})"
    )
