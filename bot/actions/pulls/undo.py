"""Finds the commits that made the bad change, and drafts their revert."""

import asyncio
from collections.abc import Iterator

from bot.actions.pulls.draft import Draft
from bot.actions.pulls.suspects import Suspects
from bot.actions.rollback.argocd_summary import short
from bot.cluster.plain import Json, dig
from bot.errors import Refused
from bot.gitops.deployers.deployer import Deployer, Objects
from bot.gitops.errors import ArgoError
from bot.gitops.files.fields import Path, differences
from bot.gitops.files.merge import MergeConflict, reverted
from bot.gitops.files.tree import File, Tree
from bot.gitops.forges.repository import Commit
from diagnosis import Ref

# Each takes two renders.
MOST_COMMITS = 30


async def undo_draft(deployer: Deployer, today: Objects, ref: Ref, suspects: Suspects) -> Draft:
    if suspects.are_good_in(_template(today[ref])):
        raise Refused(
            "Git does not have the bad change: it is undone already, or was made by hand."
        )
    for tree in deployer.trees:
        if culprits := await _culprits(deployer, tree, ref, suspects):
            break
    else:
        unfound = (
            f"None of the last {MOST_COMMITS} commits to its files made the bad change. It may "
            f"come from the settings of {deployer.owner}, such as a parameter or a version."
        )
        raise Refused(" ".join([unfound, *deployer.obstacles]))
    may_differ: list[tuple[Ref, Path]] = []
    for commit in culprits:
        bad, good = [await deployer.render(tree.at(each)) for each in (commit.id, commit.parent)]
        may_differ += changed_fields(bad, good)
    return Draft(
        tree,
        await _reverted_files(deployer, tree, culprits),
        today,
        may_differ,
        lambda workload: not suspects.good or suspects.are_good_in(_template(workload)),
        culprits,
    )


def changed_fields(before: Objects, after: Objects) -> Iterator[tuple[Ref, Path]]:
    for ref in before | after:
        yield from ((ref, each.path) for each in differences(before.get(ref), after.get(ref)))


def _template(workload: Json | None) -> Json:
    return dig(workload, "spec", "template") or {}


async def _culprits(deployer: Deployer, tree: Tree, ref: Ref, suspects: Suspects) -> list[Commit]:
    """Walk back until each suspect has had its good value. Return none if one never had."""
    today = suspects.values_in(_template((await deployer.render())[ref]))
    left = {key for key, value in today.items() if value != suspects.good.get(key)}
    found = []
    for commit in await _history(deployer, tree):
        try:
            renders = [await deployer.render(tree.at(each)) for each in (commit.id, commit.parent)]
        except ArgoError as error:
            if error.status != 500:
                raise
            continue  # One of the two does not build.
        if not all(ref in each for each in renders):
            continue
        after, before = (suspects.values_in(_template(each[ref])) for each in renders)
        if changed := {key for key in left if before[key] != after[key]}:
            found.append(commit)
            left -= {key for key in changed if suspects.good.get(key, before[key]) == before[key]}
        if not left:
            return found
    return []


async def _history(deployer: Deployer, tree: Tree) -> list[Commit]:
    paths = {
        each.path
        for layout in await deployer.layouts()
        for each in layout.folders
        if each.tree == tree
    }
    commits: dict[str, Commit] = {}
    for path in sorted(paths):
        if not any(
            other != path and f"{path}/".startswith(f"{other}/".lstrip("/")) for other in paths
        ):
            found = await tree.repository.history(tree.commit, path, MOST_COMMITS)
            commits |= {each.id: each for each in found if each.parent}
    return sorted(commits.values(), key=lambda each: each.at, reverse=True)[:MOST_COMMITS]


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
            try:
                files[path] = await asyncio.to_thread(reverted, files.get(path, now), bad, good)
            except MergeConflict:
                raise Refused(
                    f"Commit {short(commit.id)} made the bad change, but a later commit changed "
                    f"the same part of {path}. Revert it by hand:",
                    f"git revert {commit.id}",
                ) from None
    changed = {path: new for path, new in files.items() if new != await File(tree, path).read()}
    if not changed:
        raise Refused(
            f"Commit {short(commits[0].id)} made the bad change, in no file that I can find."
        )
    return changed
