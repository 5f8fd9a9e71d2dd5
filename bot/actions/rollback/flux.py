"""Flux has no rollback on demand: suspend the object that applies the workload, then undo."""

import re
from dataclasses import dataclass, replace
from shlex import join

from bot.actions.notices import Paragraph
from bot.actions.rollback import native
from bot.actions.rollback.plan import RollbackPlan
from bot.actions.rollback.record import Attempt, FluxObject
from bot.actions.rollback.target import RollbackTarget
from bot.cluster.client import ApiClient
from bot.cluster.plain import Json, dig
from bot.errors import Refused
from bot.gitops import flux
from bot.gitops.pause import PAUSE_ANNOTATION, has_pause_annotation, require_unpaused
from diagnosis import Ref


async def plan(api: ApiClient, target: RollbackTarget, ref: Ref) -> RollbackPlan:
    # A restart that is not in Git leaves Flux nothing to put back, and nothing to wait for.
    if target.is_of_a_restart and not flux.wrote_the_restart(target.workload.manifest):
        return native.plan(api, target)
    owner = f"Flux {ref.kind} {ref.namespace}/{ref.name}"
    found = await flux.get(api, ref)
    if not found:
        raise Refused(f"Its labels name {owner}, which I cannot find, so I cannot suspend it.")
    require_unpaused(owner, found)
    flux.require_listed(owner, found, target.workload.ref)
    suspended = found["spec"].get("suspend")
    if not suspended and flux.parent_sets_suspend(found):
        raise Refused(
            f"Git sets suspend: false on {owner}, so its parent would resume it immediately. "
            "Remove that line, or revert the change in Git."
        )
    status = found.get("status", {})
    applied = status.get("lastAttemptedRevision") or status.get("lastAppliedRevision")
    # A HelmRelease writes revisions differently from its source.
    if ref.kind == "HelmRelease" or not applied:
        applied = await flux.source_revision(api, found) or ""

    async def act(attempt: Attempt) -> None:
        current = await flux.get(api, ref)
        if not current or current["spec"] != found["spec"]:
            raise Refused(f"{owner} changed a moment ago. Try again.")
        if not suspended:
            unchanged = {"resourceVersion": current["metadata"]["resourceVersion"]}
            metadata = unchanged | {"annotations": attempt.pause_annotation()}
            await flux.patch(api, ref, {"metadata": metadata, "spec": {"suspend": True}})
        await native.apply(api, target)

    return replace(
        native.plan(api, target),
        via=FluxObject(ref, bad_revision=applied, bad_spec=flux.content_digest(found)),
        lock=("flux", *ref),
        owner=owner,
        caveat=(
            f"{owner} is already suspended, and stays suspended."
            if suspended
            else f"{owner} is suspended first: it applies nothing until it is resumed."
        ),
        policy=None if suspended else {"suspend": suspended},
        lasting_fix=_lasting_fix(owner, found, applied),
        act=act,
    )


@dataclass(frozen=True)
class FluxControl:
    api: ApiClient
    attempt: Attempt
    via: FluxObject

    # The bot makes the undo itself, so Flux never has one to apply, fail or stop.
    async def has_begun(self) -> bool:
        return False

    async def failure(self) -> str | None:
        return None

    async def abandon(self) -> None:
        return None

    async def is_paused(self) -> bool:
        return bool(dig(await flux.get(self.api, self.via.ref), "spec", "suspend"))

    async def require_fixed_source(self) -> None:
        ref = self.via.ref
        found = await flux.get(self.api, ref)
        if not found or flux.content_digest(found) != self.via.bad_spec:
            return
        revision = await flux.source_revision(self.api, found)
        if not revision or not self.via.bad_revision:
            problem = "I cannot tell whether its source has changed since the bad revision"
        elif revision == self.via.bad_revision:
            problem = f"Its source is still at the bad revision, {revision}"
        else:
            return
        raise Refused(
            f"{problem}, so resuming could deploy the bad change again. Revert the change, let "
            "Flux fetch it, and press Resume again. If it is fixed elsewhere, resume by hand:",
            join(["flux", "resume", ref.kind.lower(), ref.name, "-n", ref.namespace]),
        )

    async def restore(self) -> None:
        found = await flux.get(self.api, self.via.ref)
        if not has_pause_annotation(found):
            return
        unmarked = {"annotations": {PAUSE_ANNOTATION: None}}
        await flux.patch(
            self.api, self.via.ref, {"metadata": unmarked, "spec": self.attempt.policy}
        )


def _lasting_fix(owner: str, found: Json, applied: str) -> Paragraph:
    from_git = dig(found, "spec", "sourceRef", "kind") == "GitRepository"
    if from_git and (commit := re.search(r"[0-9a-f]{7,}$", applied)):
        return Paragraph(
            "The bad change is still in Git. Revert the commit that Flux last applied, or an "
            "earlier one if that made the change:",
            (f"git revert {commit[0]}",),
        )
    return Paragraph(
        f"The bad change is still in Git: git revert the commit that last changed {owner}, "
        "its values or its source."
    )
