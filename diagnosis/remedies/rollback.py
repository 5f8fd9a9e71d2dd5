"""Whether returning to an earlier revision would help. A rollback is simulated like any edit."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct, structs

from diagnosis.causes.cause import Cause
from diagnosis.causes.creating.not_created import QuotedRefusal
from diagnosis.causes.rollout import changed_by_rollout, is_of_the_rollout, related_to
from diagnosis.causes.situation import Situation
from diagnosis.causes.stages import Assessment
from diagnosis.causes.starting.serving import failure_of
from diagnosis.model.doubts import Doubt
from diagnosis.model.meta import Ref
from diagnosis.model.quantity import Quantity
from diagnosis.remedies.plan import Candidate, Cost, Plan
from diagnosis.remedies.proof import MayBeRefused, Proof, TooLarge, why_not
from diagnosis.remedies.remedy import Remedy
from diagnosis.remedies.rendering import (
    eviction_warning,
    recreate_warning,
    rendered,
)
from diagnosis.remedies.usage import killed_at
from diagnosis.remedies.workload_fixes import with_stale_pods_deleted
from diagnosis.scheduling.admission.factory import AccountUnread
from diagnosis.scheduling.admission.pod_security import LevelNotMet
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import DeletePods, UndoRollout
from diagnosis.simulation.outcome import WorkloadOutcome
from diagnosis.templates.changes import changes
from diagnosis.templates.fields import Field
from diagnosis.templates.suspects import Suspects
from diagnosis.wording import listing, sentence
from diagnosis.workloads.deploys import authorship
from diagnosis.workloads.revisions import Revision

# Further back than this, too much else has changed for a rollback to be safe advice.
_MOST_REVISIONS = 3


class RollbackVerdict(Struct, frozen=True):
    """The earlier revision most worth returning to, and whether that would help."""

    from_revision: int
    to_revision: int
    # The ReplicaSet or ControllerRevision that holds the earlier template.
    source: Ref
    # It fits in simulation (then `verified` too), or what is failing cannot be simulated, and the
    # earlier revision ran and differs in it.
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
    # What to know before confirming it: that it is not proved, or that it stops every pod.
    warnings: list[str] = []
    # Whether it also helps if a later `kubectl rollout restart` is not undone, as under Argo CD.
    helps_with_restart_kept: bool = True
    # The serving pods that the Recreate strategy stops first, and the other pods that it evicts.
    stops_pods: int = 0
    evicts_pods: int = 0
    # Whether the workload's manager made none of the changes that it undoes.
    by_hand: bool = False


class RollbackOption(NamedTuple):
    verdict: RollbackVerdict
    # None where it is not worth showing.
    remedy: Remedy | None
    plan: Plan


def best_rollback(
    situation: Situation, assessment: Assessment, proof: Proof, budget: Budget
) -> RollbackOption | None:
    """Return the first earlier revision that is worth showing, or else why the likeliest is not."""
    options = []
    for revision in [] if situation.rollout else situation.history.earlier()[:_MOST_REVISIONS]:
        options.append(_consider(situation, assessment, revision, proof, budget))
        if options[-1].remedy:
            return options[-1]
    return next(iter(options), None)


def _consider(
    situation: Situation, assessment: Assessment, revision: Revision, proof: Proof, budget: Budget
) -> RollbackOption:
    history, manager, cause = situation.history, situation.manager, assessment.causes[0]
    assert history.current
    name, undone = (
        f"revision {revision.number}",
        changes(history.current.template, revision.template),
    )
    suspected = revision is situation.last_good and changed_by_rollout(
        situation, assessment.pod, cause
    )
    made_by = authorship(situation, manager, revision) if manager else None
    # Where only a change by hand is at fault, a rollback would take innocent deploys with it.
    foreign = made_by.foreign if made_by and not made_by.seems_by_hand else []
    is_direct = suspected and any(each not in foreign for each in suspected.changes)
    cost = Cost.UNDO if is_direct else Cost.UNRELATED_UNDO
    restarted = any(each.field is Field.RESTART for each in undone)
    risk = f"It undoes every change to the template since {name}, including any to env and args."
    made = changes(revision.template, history.current.template)
    suspects = [*dict.fromkeys(c for each in assessment.causes for c in related_to(each, made))]
    edit = UndoRollout(situation.ref, revision, suspects=suspects)
    proposal = Candidate(edit, "", cost, f"Roll back to {name}", risk)
    own_fault = assessment.is_own_fault
    plan = with_stale_pods_deleted(Plan(situation, (proposal,), own_fault=own_fault))
    outcome = None
    with suppress(Exhausted):
        outcome = plan.simulate(budget)
    doubts: list[Doubt] = proof.doubts(outcome) if outcome else [TooLarge()]
    helps, reason = _decide(situation, assessment, revision, outcome, doubts)
    # An old rollout is not undone because a node failed or a neighbour took the room.
    is_involved = bool(own_fault or suspected or is_of_the_rollout(situation, assessment.pod))
    if helps is not False and not is_involved:
        helps, reason = (
            False,
            "the cause is not in this workload, and did not come with its last rollout",
        )
    if not plan.is_allowed:
        helps, reason = False, "the policy file forbids it"
    warnings = [f"This is not proved: {doubts[0].message}."] if doubts else []
    if stopped := plan.stopped_at_once:
        warnings.append(recreate_warning(stopped))
    warnings += filter(None, [eviction_warning(plan)])
    verdict = RollbackVerdict(
        from_revision=history.current.number,
        to_revision=revision.number,
        source=revision.source.ref,
        helps=helps is True,
        verified=helps is True and not doubts,
        reason=sentence(reason),
        changes=list(map(str, undone)),
        rolled_out_at=history.rolled_out_at(),
        delete_pods=[pod for each in plan.of(DeletePods) for pod in each.pods],
        warnings=warnings,
        stops_pods=stopped,
        evicts_pods=plan.evicted,
        by_hand=bool(made_by and made_by.by_hand),
        helps_with_restart_kept=helps is True
        and (not restarted or _fits_with_restart_kept(situation, proposal, doubts, proof, budget)),
    )
    remedy = None if helps is False else rendered(plan, doubts)
    if remedy and undone and not remedy.at_owner:
        remedy = structs.replace(remedy, puts_back=f"It puts back {listing(map(str, undone))}.")
    only_restarted = restarted and len(undone) == 1
    if remedy and helps and not only_restarted:
        settings = Suspects.between(revision.template, history.current.template, suspects or None)
        remedy = structs.replace(remedy, suspects=settings)
    return RollbackOption(verdict, remedy, plan)


def _fits_with_restart_kept(
    situation: Situation, undo: Candidate, accepted: list[Doubt], proof: Proof, budget: Budget
) -> bool:
    assert isinstance(undo.edit, UndoRollout)
    kept = undo._replace(edit=replace(undo.edit, keeps_restart=True))
    with suppress(Exhausted):
        outcome = with_stale_pods_deleted(Plan(situation, (kept,))).simulate(budget)
        return outcome.fits and set(proof.doubts(outcome)) <= set(accepted)
    return False


def _decide(
    situation: Situation,
    assessment: Assessment,
    revision: Revision,
    outcome: WorkloadOutcome | None,
    doubts: list[Doubt],
) -> tuple[bool | None, str]:
    """Return whether it helps, or None if it might, and the reason."""
    history, cause, name = situation.history, assessment.causes[0], f"revision {revision.number}"
    assert history.current
    if situation.workload.spec.paused:
        return False, "the Deployment is paused, so it cannot be rolled back"
    if limit := _fatal_limit(situation, revision):
        return False, f"{name} has a memory limit of {limit.short}, at which its pods are OOMKilled"
    if failure := failure_of(situation, revision):
        return False, f"the pods of {name} crash too ({failure.state})"
    if outcome and not outcome.fits:
        return False, f"{name} {why_not(outcome)}"
    related = related_to(cause, changes(revision.template, history.current.template))
    if assessment.stage != "not-started" and not (related or assessment.is_own_fault):
        return False, f"the cause is not in this workload, and {name} would meet it too"
    if refusal := next((each for each in doubts if isinstance(each, LevelNotMet)), None):
        return None, f"{name} is not proved to work: {refusal.message}"
    if assessment.stage == "not-started":
        if not related_to(cause, changes(history.current.template, revision.template)):
            return False, (
                f"{name} has the same settings for the part that is failing. Env values, commands"
                " and args were not compared"
            )
        if history.ran(revision):
            return True, f"{name} ran, and has different settings for the part that is failing"
        return None, f"nothing shows that {name} ever ran"
    about_accounts = all(isinstance(each, MayBeRefused | AccountUnread) for each in doubts)
    if doubts and about_accounts and history.ran(revision) and _avoids(revision, cause):
        # Its own account may be gone too. But no pod can be created now, so nothing is lost.
        return True, f"{name} ran, and uses another ServiceAccount"
    if doubts:
        return None, f"{name} is not proved to work: {doubts[0].message}"
    return True, f"{name} fits in simulation"


def _fatal_limit(situation: Situation, revision: Revision) -> Quantity | None:
    """Return its memory limit, if that has killed a container and has since been raised."""
    kills = killed_at(situation)
    before, now = (
        {each.name: each.resources.limits.get("memory") for each in template.spec.containers}
        for template in (revision.template, situation.workload.spec.template)
    )
    for name, fatal in kills.items():
        old, new = before.get(name), now.get(name)
        if old and old.milli <= fatal.milli and (new is None or new.milli > fatal.milli):
            return old
    return None


def _avoids(revision: Revision, cause: Cause) -> bool:
    """Whether the cause is a missing ServiceAccount that this revision does not use."""
    account = revision.template.spec.service_account_name or "default"
    return isinstance(cause, QuotedRefusal) and cause.missing_account not in ("", account)
