"""Drafts the undo of the bad change. It leaves the app's other objects as they are."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from shlex import join

from bot.actions.pulls.culprits import MOST_COMMITS, Culprit, find_culprits, template_of
from bot.actions.pulls.draft import Draft
from bot.actions.pulls.edit import edit_drafts
from bot.actions.pulls.renders import changed_fields, commit_hashes
from bot.actions.pulls.suspects import Suspects
from bot.cluster.plain import Json
from bot.errors import Refused
from bot.gitops.deployers.deployer import Deployer, Objects
from bot.gitops.files.fields import FieldEdit, applied, at, differences, same
from bot.gitops.files.merge import MergeConflict, reverted
from bot.gitops.files.tree import File, Tree
from bot.gitops.forges.repository import Commit, FileChanges
from diagnosis import Ref
from diagnosis.wording import count

# One of these put back without the others would leave a pod that is not valid.
_TOGETHER = ({"volumes", "volumeMounts", "volumeDevices"}, {"resources", "resourceClaims"})


async def undo_drafts(
    deployer: Deployer, today: Objects, ref: Ref, suspects: Suspects
) -> list[Draft]:
    def is_fixed(workload: Json) -> bool:
        return not suspects.good or suspects.are_good_in(template_of(workload))

    if suspects.are_good_in(template_of(today[ref])):
        raise Refused(
            "Git does not have the bad change: it is undone already, or was made by hand."
        )
    for tree in deployer.trees:
        if culprits := await find_culprits(deployer, tree, ref, suspects):
            break
    else:
        unfound = (
            f"None of the last {MOST_COMMITS} commits to its files made the bad change. It may "
            f"come from the settings of {deployer.owner}, such as a parameter or a version."
        )
        raise Refused(" ".join([unfound, *deployer.obstacles]))
    commits = [each.commit for each in culprits]
    with suppress(MergeConflict):
        files = await _reverted_files(deployer, tree, commits) if deployer.proves else {}
        if files and await _touch_only(ref, commits, files, deployer, tree):
            fields = [field for each in culprits for field in changed_fields(each.bad, each.good)]
            return [Draft(tree, files, today, fields, is_fixed, commits)]
    try:
        drafts = await edit_drafts(
            deployer, today, ref, _bad_values(today, ref, culprits, suspects)
        )
    except Refused as why:
        raise Refused(
            f"The bad change is in {count(len(commits), 'commit')}. A whole revert is not safe, "
            f"and I cannot undo just the bad part. {why} To see what changed:",
            join(["git", "show", "--first-parent", *(each.id for each in commits)]),
        ) from None
    return [replace(each, is_fixed=is_fixed, reverts=commits, in_part=True) for each in drafts]


async def _touch_only(
    ref: Ref, commits: list[Commit], files: FileChanges, deployer: Deployer, tree: Tree
) -> bool:
    render = partial(deployer.render, hooks=True)
    today = await render()
    # Argo CD hides a Secret's data, so only the files can show that none changes.
    has_secrets = any(each.kind == "Secret" for each in today)
    if has_secrets and not all(map(_cannot_change_a_secret, files.values())):
        return False
    random = changed_fields(today, await render(again=True))
    for commit in commits:
        bad, good = [await render(tree.at(each)) for each in (commit.id, commit.parent)]
        noise = [*random, *commit_hashes(bad, good, commit.id, commit.parent)]
        # Labels do not count: a chart puts its version on every object.
        changed = changed_fields(bad, good, noise)
        if any(other != ref and "labels" not in path for other, path in changed):
            return False
    return True


def _cannot_change_a_secret(text: bytes | None) -> bool:
    kinds = set(re.findall(rb"^kind:\W*(\w+)", text or b"", re.MULTILINE))
    return bool(kinds) and not kinds & {b"Secret", b"List", b"Kustomization", b"Component"}


def _bad_values(
    today: Objects, ref: Ref, culprits: list[Culprit], suspects: Suspects
) -> tuple[FieldEdit, ...]:
    wanted = today[ref]
    for _, bad, good in culprits:
        for edit in _about(suspects, bad[ref], good[ref]):
            if not same(at(wanted, edit.path), edit.old, edit.path):
                raise Refused(f"A later commit changed {edit.name} too.")
            wanted = applied(wanted, (edit,))
    return tuple(differences(today[ref], wanted))


def _about(suspects: Suspects, bad: Json, good: Json) -> list[FieldEdit]:
    edits, values = list(differences(bad, good)), suspects.values_in(template_of(bad))
    own = [e for e in edits if suspects.values_in(template_of(applied(bad, (e,)))) != values]
    linked = {key for group in _TOGETHER for e in own if group & {*e.path} for key in group}
    return [each for each in edits if each in own or linked & {*each.path}]


async def _reverted_files(
    deployer: Deployer, tree: Tree, commits: list[Commit]
) -> dict[str, bytes | None]:
    """Leave alone what a commit did to files that the app does not read."""
    files: dict[str, bytes | None] = {}
    for commit in commits:
        sides = tree.at(commit.id), tree.at(commit.parent)
        layouts = [(side, each) for side in sides for each in await deployer.layouts(side)]
        for path in sorted(await tree.repository.changed_files(commit.id)):
            if not any(layout.reads(File(side, path)) for side, layout in layouts):
                continue
            now, bad, good = [await File(each, path).read() for each in (tree, *sides)]
            files[path] = await asyncio.to_thread(reverted, files.get(path, now), bad, good)
    return {path: new for path, new in files.items() if new != await File(tree, path).read()}
