"""A rollback in the terms of the tool that owns the workload."""

from diagnosis.causes.cause import Command
from diagnosis.causes.shell import shell_line
from diagnosis.causes.situation import Situation
from diagnosis.model.doubts import Doubt
from diagnosis.model.pod import Template
from diagnosis.remedies.owners import in_git
from diagnosis.remedies.remedy import Steps
from diagnosis.remedies.text import OwnerApplies, RemedyText
from diagnosis.simulation.edits import UndoRollout
from diagnosis.templates.changes import changes
from diagnosis.templates.fields import Field
from diagnosis.wording import count, joined, listing, moment
from diagnosis.workloads.deploys import (
    Authorship,
    BadSyncs,
    authorship,
    bad_syncs,
    helm_revision_with,
    helm_revisions,
)
from diagnosis.workloads.managers import Manager, value_files_in
from diagnosis.workloads.revisions import Revision
from diagnosis.workloads.writers import holds

_RECENT_COMMITS = "-5"


class ReleaseNotSimulated(OwnerApplies, frozen=True):
    @property
    def message(self) -> str:
        return "the rest of the release was not simulated"


class DeployedSince(OwnerApplies, frozen=True):
    @property
    def message(self) -> str:
        return (
            f"this change was made by hand. If {self.manager.label} has changed an env value or an"
            " argument since, it will put that back"
        )


class ConflictRemains(OwnerApplies, frozen=True):
    @property
    def message(self) -> str:
        return (
            f"earlier changes by hand remain, so the next upgrade of {self.manager.label} may need"
            " --force-conflicts"
        )


def undone_by_owner(
    draft: RemedyText, situation: Situation, manager: Manager, undo: UndoRollout
) -> RemedyText:
    """`draft` is `kubectl rollout undo`, which stays where the manager's source needs no change."""
    made = authorship(situation, manager, undo.revision)
    can_conflict = manager.tool == "helm" and made.writers.applies_on_the_server
    # No manager removes a field that it never set, and removing one takes nothing from Helm.
    added = [each for each in made.foreign if each.before is None or each.field is Field.RESTART]
    if made.by_hand and (not can_conflict or (added and added == made.foreign)):
        draft.risks.append(f"This change was made by hand, so {manager.label} needs no fix.")
        kept = changes(Template(), undo.revision.template)
        remains = any(map(made.writers.only_others_hold, kept)) or made.writers.scaled_by_hand
        draft.doubts += [ConflictRemains(manager)] if can_conflict and remains else []
        return draft
    if made.seems_by_hand and not can_conflict:
        draft.doubts.append(DeployedSince(manager))
        return draft
    if manager.tool == "helm":
        through = _through_helm(situation, manager, undo.revision, made)
    else:
        through = _through_git(situation, manager, undo)
    if added:
        is_needed = any(each.field is not Field.RESTART for each in added)
        through.commands += draft.commands
        through.risks.append(
            f"Someone set the {listing(each.name for each in added)} by hand, and {manager.label}"
            " leaves that in place. Run the kubectl command afterwards"
            + (", to remove it." if is_needed else ", but only if a pod is still Pending.")
        )
    through.kinds = draft.kinds
    return through


def _through_helm(
    situation: Situation, release: Manager, good: Revision, made: Authorship
) -> RemedyText:
    writers, revisions = made.writers, helm_revisions(situation.snapshot, release)
    latest = revisions[-1].version if revisions else None
    number = latest if made.by_hand else helm_revision_with(situation, release, good)
    contested = any(holds(w, "replicas") or holds(w, "template", "spec") for w in writers.others)
    flags = ("--force-conflicts",) if contested and writers.applies_on_the_server else ()

    def helm(*words: str) -> str:
        return shell_line(Command(words, release.namespace, "helm"), situation)

    # Without a revision, Helm goes back one upgrade, which may be just as bad.
    rollback = helm("rollback", release.name, str(number or "REVISION"), *flags)
    if made.by_hand:
        title = f"Apply {release.label} again, to undo a change that was made by hand"
        risks = ["It undoes changes by hand in every object of the release."]
        pick = "REVISION is the last one in the history."
    else:
        target = f"its revision {number}" if number else "its last good revision"
        title = f"Roll back {release.label} to {target}"
        risks = ["It undoes the later upgrades in every object of the release, replicas too."]
        manifest = helm("get", "manifest", release.name, "--revision", "REVISION")
        pick = _how_to_pick(situation, good, manifest)
    if writers.scaled_by_hand:
        risks.append(
            f"Someone scaled it to {count(situation.wanted, 'replica')} by hand. If the release has"
            " fewer, serving pods will stop: scale it again afterwards."
        )
    if revisions and revisions[-1].is_under_way:
        risks.append("An upgrade is still running. Stop it first, or it will report success.")
    steps = Steps("", [rollback])
    if not number:
        steps = Steps(f"{pick} Then run: {rollback}", [helm("history", release.name)])
    puts_back = "" if made.by_hand else f"It puts back {_good_values(situation, good)}."
    doubts: list[Doubt] = [ReleaseNotSimulated(release)]
    return RemedyText([title], [], [], risks, doubts, steps, puts_back=puts_back)


def _how_to_pick(situation: Situation, good: Revision, manifest: str) -> str:
    """The time only narrows it down: hooks run first, and the history has no time zone."""
    ended = situation.history.began(good.number + 1)
    when = f", which began by {moment(ended, situation.now, exact=True)}" if ended else ""
    return (
        f"REVISION is the last one in the history before the bad upgrade{when}. Check its values"
        f" with: {manifest}. If they are bad, try the one before. If all are, fix them and upgrade."
    )


def _good_values(situation: Situation, good: Revision) -> str:
    undone = changes(situation.workload.spec.template, good.template)
    named = listing(str(each) for each in undone if each.field is not Field.RESTART)
    return named or "the pod template that ran before"


def _through_git(situation: Situation, manager: Manager, undo: UndoRollout) -> RemedyText:
    what = listing((each.name for each in undo.suspects), 2) or "pod template"
    advice, commands = in_git(manager), list[Command]()
    if syncs := bad_syncs(situation, manager, undo.revision.number + 1):
        advice, commands = _from_syncs(syncs, manager)
    elif manager.tool == "argocd":
        commands = [_history_of(manager)]
    elif manager.repositories:
        commands = [_git_log(_RECENT_COMMITS, [*manager.files])]
    puts_back = f"Put back {_good_values(situation, undo.revision)}."
    steps = Steps(advice, [shell_line(each, situation) for each in commands])
    title = f"In Git, undo the change to the {what}"
    return RemedyText([title], [], [], [], [OwnerApplies(manager)], steps, puts_back=puts_back)


def _from_syncs(syncs: BadSyncs, manager: Manager) -> tuple[str, list[Command]]:
    moved, own = syncs.moved_commits, f"the file that defines {manager.label}"
    if pins := syncs.earlier_pins:
        return f"In {own}, set targetRevision back to {listing(pins)}.", []
    if syncs.changed_settings or not moved:
        what = "such as a Helm parameter or an image"
        return f"That sync changed the app's own settings, {what}. Look in {own}.", []
    commands = []
    for index, good, bad in moved:
        app, status = syncs.app, syncs.app.status
        source = app.spec.all_sources[index]
        # An overlay's bases may be anywhere.
        is_overlay = "Kustomize" in (status.source_type, *status.source_types[index : index + 1])
        paths = [*value_files_in(source, app), *filter(None, [source.path])]
        commands.append(_git_log(f"{good[:12]}..{bad[:12]}", [] if is_overlay else paths))
    advice = joined(in_git(manager), "The command lists the commits that the sync brought.")
    return advice, commands


def _git_log(which: str, paths: list[str]) -> Command:
    return Command(("log", "--first-parent", "--stat", which, "--", *paths), "", "git")


def _history_of(app: Manager) -> Command:
    return Command(("app", "history", f"{app.namespace}/{app.name}".lstrip("/")), "", "argocd")
