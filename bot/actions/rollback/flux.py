"""Flux has no rollback on demand: suspend the object that applies the workload, then undo."""

import asyncio
import re
from dataclasses import dataclass, replace
from shlex import join

from bot.actions.rollback import native
from bot.actions.rollback.plan import RollbackPlan, require_unpaused
from bot.actions.rollback.record import PAUSE_ANNOTATION, Attempt, FluxObject, Paragraph
from bot.actions.rollback.target import RESTARTED_AT, RollbackTarget, dig, digest, read
from bot.cluster.client import ApiClient, Json
from bot.cluster.errors import NotServed
from bot.errors import Refused
from diagnosis import Ref

# A parent Kustomization would take back a field from a manager that starts with "kubectl".
FIELD_MANAGER = "flux-client-side-apply"
_SOURCE = "source.toolkit.fluxcd.io/v1"
_SERVED_AT = {
    "Kustomization": ("kustomize.toolkit.fluxcd.io/v1", "kustomizations"),
    "HelmRelease": ("helm.toolkit.fluxcd.io/v2", "helmreleases"),
    "GitRepository": (_SOURCE, "gitrepositories"),
    "OCIRepository": (_SOURCE, "ocirepositories"),
    "Bucket": (_SOURCE, "buckets"),
    "HelmChart": (_SOURCE, "helmcharts"),
}
# Changing these mends nothing.
_NOT_CONTENT = {"suspend", "interval", "retryInterval", "timeout"}


def _path(ref: Ref) -> str:
    api_version, plural = _SERVED_AT[ref.kind]
    return f"/apis/{api_version}/namespaces/{ref.namespace}/{plural}/{ref.name}"


async def plan(api: ApiClient, target: RollbackTarget, ref: Ref) -> RollbackPlan:
    # A restart that is not in Git leaves Flux nothing to put back, and nothing to wait for.
    if target.is_of_a_restart and not _flux_wrote_the_restart(target.workload.manifest):
        return native.plan(api, target)
    owner = f"Flux {ref.kind} {ref.namespace}/{ref.name}"
    found = await read(api, _path(ref))
    if not found:
        raise Refused(f"Its labels name {owner}, which I cannot find, so I cannot suspend it.")
    require_unpaused(owner, found)
    _require_listed(owner, found, target.workload.ref)
    suspended = found["spec"].get("suspend")
    if not suspended and _parent_sets_suspend(found):
        raise Refused(
            f"Git sets suspend: false on {owner}, so its parent would resume it at once. "
            "Remove that line, or revert the change in Git."
        )
    status = found.get("status", {})
    applied = status.get("lastAttemptedRevision") or status.get("lastAppliedRevision")
    # A HelmRelease spells revisions otherwise than its source does.
    if ref.kind == "HelmRelease" or not applied:
        applied = await _source_revision(api, found) or ""

    async def act(attempt: Attempt) -> None:
        current = await read(api, _path(ref))
        if not current or current["spec"] != found["spec"]:
            raise Refused(f"{owner} changed a moment ago. Try again.")
        if not suspended:
            unchanged = {"resourceVersion": current["metadata"]["resourceVersion"]}
            metadata = unchanged | {"annotations": attempt.pause_annotation()}
            await _patch(api, ref, {"metadata": metadata, "spec": {"suspend": True}})
        await native.apply(api, target)

    return replace(
        native.plan(api, target),
        via=FluxObject(ref, bad_revision=applied, bad_spec=_content_digest(found)),
        lock=("flux", *ref),
        owner=owner,
        caveat=(
            f"{owner} is already suspended, and stays so."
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
        return bool(dig(await read(self.api, _path(self.via.ref)), "spec", "suspend"))

    async def require_fixed_source(self) -> None:
        ref = self.via.ref
        found = await read(self.api, _path(ref))
        if not found or _content_digest(found) != self.via.bad_spec:
            return
        revision = await _source_revision(self.api, found)
        if not revision or not self.via.bad_revision:
            problem = "I cannot tell whether its source has moved on from the bad revision"
        elif revision == self.via.bad_revision:
            problem = f"Its source is still at the bad revision, {revision}"
        else:
            return
        raise Refused(
            f"{problem}, so resuming could deploy the fault again. Revert the change, let Flux "
            "fetch it, and press Resume again. If it is mended elsewhere, resume by hand:",
            join(["flux", "resume", ref.kind.lower(), ref.name, "-n", ref.namespace]),
        )

    async def restore(self) -> None:
        found = await read(self.api, _path(self.via.ref))
        if dig(found, "metadata", "annotations", PAUSE_ANNOTATION) is None:
            return
        unmarked = {"annotations": {PAUSE_ANNOTATION: None}}
        await _patch(self.api, self.via.ref, {"metadata": unmarked, "spec": self.attempt.policy})


async def _patch(api: ApiClient, ref: Ref, change: Json) -> None:
    await asyncio.to_thread(api.patch, _path(ref), change, field_manager=FIELD_MANAGER)


def _require_listed(owner: str, found: Json, workload: Ref) -> None:
    """Labels get copied, so check the inventory where there is one."""
    entries = dig(found, "status", "inventory", "entries")
    identifier = f"{workload.namespace}_{workload.name}_apps_{workload.kind}"
    if entries and not any(entry["id"] == identifier for entry in entries):
        raise Refused(f"Its labels name {owner}, whose inventory does not list it.")


def _parent_sets_suspend(found: Json) -> bool:
    return any(
        entry["manager"] == "kustomize-controller"
        and dig(entry, "fieldsV1", "f:spec", "f:suspend") is not None
        for entry in found["metadata"].get("managedFields", ())
    )


def _flux_wrote_the_restart(workload: Json) -> bool:
    path = ("fieldsV1", "f:spec", "f:template", "f:metadata", "f:annotations", f"f:{RESTARTED_AT}")
    return any(
        entry["manager"] in ("kustomize-controller", "helm-controller")
        and dig(entry, *path) is not None
        for entry in workload["metadata"].get("managedFields", ())
    )


def _content_digest(found: Json) -> str:
    return digest({key: value for key, value in found["spec"].items() if key not in _NOT_CONTENT})


async def _source_revision(api: ApiClient, found: Json) -> str | None:
    if named := found["spec"].get("sourceRef") or found["spec"].get("chartRef"):
        namespace = named.get("namespace") or found["metadata"]["namespace"]
        source = Ref(named["kind"], namespace, named["name"])
    elif chart := dig(found, "status", "helmChart"):
        source = Ref("HelmChart", *chart.split("/", 1))
    else:
        return None
    if source.kind not in _SERVED_AT:
        return None
    try:
        fetched = await read(api, _path(source))
    except NotServed:  # An older Flux serves some sources only as beta versions.
        return None
    revision: str | None = dig(fetched, "status", "artifact", "revision")
    return revision


def _lasting_fix(owner: str, found: Json, applied: str) -> Paragraph:
    from_git = dig(found, "spec", "sourceRef", "kind") == "GitRepository"
    if from_git and (commit := re.search(r"[0-9a-f]{7,}$", applied)):
        return Paragraph(
            "Git still holds the bad change. Revert the commit that Flux last applied, or an "
            "earlier one if that made the change:",
            (f"git revert {commit[0]}",),
        )
    return Paragraph(
        f"Git still holds the bad change: git revert the commit that last changed {owner}, "
        "its values or its source."
    )
