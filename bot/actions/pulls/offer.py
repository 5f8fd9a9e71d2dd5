"""Which remedies can become a pull request. No I/O: a click decides the rest."""

from dataclasses import dataclass
from typing import NamedTuple

from bot.actions.buttons import ButtonValue
from bot.actions.pulls.suspects import Suspects
from bot.actions.rollback.record import Attempt
from bot.cluster.plain import digest
from bot.cluster.workloads import KINDS_WITH_REVISIONS
from bot.errors import Refused
from bot.gitops.forges.forge import Forge
from bot.settings import Settings
from diagnosis import DeletePods, Manager, Ref, Remedy, Report, SpecEdit

UNDO, EDIT = "undo_", "edit_"


class PullOffer(NamedTuple):
    button: ButtonValue
    noun: str
    # Whether a render will prove it before it is opened.
    provable: bool

    @property
    def is_undo(self) -> bool:
        return self.button.detail.startswith(UNDO)


def spec_edits(remedy: Remedy) -> list[SpecEdit]:
    return [each for each in remedy.edits if isinstance(each, SpecEdit)]


def undo_detail(suspects: dict[str, str]) -> str:
    return f"{UNDO}{Suspects.of(suspects)}"


def detail_of(remedy: Remedy, subject: Ref) -> str | None:
    """Return None unless the remedy is whole as a change to the workload's own manifest."""
    if remedy.suspects is not None:
        return undo_detail(remedy.suspects)
    own = (isinstance(e, SpecEdit | DeletePods) and e.workload == subject for e in remedy.edits)
    edits = spec_edits(remedy)
    return f"{EDIT}{digest(repr(edits))}" if remedy.verified and edits and all(own) else None


@dataclass(frozen=True)
class PullOffers:
    settings: Settings
    forge: Forge | None

    def for_remedies(self, report: Report) -> tuple[dict[int, PullOffer], str]:
        """Return the offers by each remedy's index, or else a reason that is worth showing."""
        details = {n: detail_of(r, report.subject) for n, r in enumerate(report.remedies)}
        manager, revision = report.manager, report.revision or 0
        if not (self.forge and manager and manager.tool in ("argocd", "flux") and report.stuck):
            return {}, ""
        try:
            return {
                n: self._offer(
                    ButtonValue(report.subject, report.subject_uid, revision, d), manager
                )
                for n, d in details.items()
                if d
            }, ""
        except Refused as refusal:
            return {}, str(refusal)

    def after(self, rollback: Attempt) -> PullOffer | None:
        if rollback.suspects is None or not rollback.manager:
            return None
        detail = undo_detail(rollback.suspects)
        button = ButtonValue(rollback.workload, rollback.uid, rollback.from_revision, detail)
        try:
            return self._offer(button, rollback.manager)
        except Refused:
            return None

    def require_possible(self, workload: Ref, manager: Manager | None) -> Forge:
        settings, forge = self.settings, self.forge
        if not forge:
            raise Refused("I am not connected to a forge (WHYPENDING_GIT_URL).")
        if not (settings.rollback_enabled and settings.rollback_allowed_in(workload.namespace)):
            raise Refused(
                f"It is for those who may roll back in {workload.namespace}, and nobody may."
            )
        if workload.kind not in KINDS_WITH_REVISIONS:
            raise Refused(f"I do not change a {workload.kind} in Git.")
        if not manager or manager.tool not in ("argocd", "flux"):
            raise Refused("Neither Argo CD nor Flux deploys it.")
        if manager.kind == "HelmRelease":
            raise Refused("A change to a Flux HelmRelease needs a render, and Flux offers none.")
        if manager.tool == "argocd" and not settings.argocd_url:
            raise Refused("I am not connected to Argo CD (WHYPENDING_ARGOCD_URL).")
        reasons = []
        for url in manager.repositories:
            try:
                forge.name_of(url)
            except Refused as refusal:
                reasons.append(str(refusal))
        if reasons and len(reasons) == len(manager.repositories):
            raise Refused(" ".join(dict.fromkeys(reasons)))
        return forge

    def _offer(self, button: ButtonValue, manager: Manager) -> PullOffer:
        forge = self.require_possible(button.workload, manager)
        return PullOffer(button, forge.noun, manager.tool == "argocd")
