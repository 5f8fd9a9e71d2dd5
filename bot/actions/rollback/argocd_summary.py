"""Says what an Argo CD rollback changes, and how to fix Git afterwards."""

from collections.abc import Callable
from shlex import join

from bot.actions.notices import Paragraph
from bot.gitops.argocd.history import SyncHistory, sources_of

# A commit's hash has at least 40 characters, and Git shows 7. A chart's version is shorter.
_FULL_HASH, _SHORT_HASH = 40, 7


def short(revision: str) -> str:
    return revision[:_SHORT_HASH] if len(revision) >= _FULL_HASH else revision


def changed_objects(history: SyncHistory, visible: Callable[[str], bool]) -> list[str]:
    """List each object that the rollback changes."""
    lines = []
    for ref, earlier in sorted(history.good.objects.items()):
        name = f"{ref.kind} {ref.name}" if visible(ref.namespace) else f"a {ref.kind} elsewhere"
        if ref not in history.bad[0].objects:
            lines.append(f"{name} is created again")
        elif earlier != history.bad[0].objects[ref]:
            lines.append(f"{name} changes")
        elif ref.kind == "Secret":
            lines.append(f"{name} may change (Argo CD hides its data)")
    return lines


def lasting_fix(history: SyncHistory) -> Paragraph:
    """Say how to undo, in each source that moved, what the bad syncs brought."""
    text, commands = ["The bad change is still in Git."], []
    good_sources = sources_of(history.good.entry)
    for index, source in enumerate(sources_of(history.bad[0].entry)):
        good = history.good.revisions[index]
        commits = [*dict.fromkeys(sync.revisions[index] for sync in history.culprits)]
        commits = [commit for commit in commits if commit != good]
        pinned = good_sources[index].get("targetRevision", "HEAD")
        if commits and (source.get("chart") or source.get("targetRevision", "HEAD") != pinned):
            version = good if source.get("chart") else pinned
            text.append(
                f"Set the app's targetRevision back to {version}, with a git revert "
                "where the Application is defined."
            )
        elif commits:
            commands.append(join(["git", "revert", *commits]))
            text.append(
                "Revert it with the command below. If a sync brought several commits, the bad "
                f"one may be an earlier one: see git log {short(good)}..{short(commits[0])}."
            )
    return Paragraph(" ".join(dict.fromkeys(text)), tuple(dict.fromkeys(commands)))
