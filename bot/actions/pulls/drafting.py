"""Drafts a change without pushing it, so that no button is offered that would be refused.

Nothing is pushed before a click, since a branch can start CI.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from bot.actions.pulls.offer import PullOffer, PullOffers, field_edits, suspects_in
from bot.actions.rollback.record import Attempt
from bot.cluster.workloads import LiveWorkload
from bot.errors import Refused, ServiceError
from bot.gitops.argocd.api import ArgoCD
from bot.gitops.commits.draft import Draft
from bot.gitops.commits.edit import edit_drafts
from bot.gitops.commits.undo import undo_drafts
from bot.gitops.deployers.deployer import Deployer
from bot.gitops.deployers.finding import find_deployer
from bot.kube.client import ApiClient
from diagnosis import FieldEdit, Manager, Ref, Remedy, Report, Suspects

# The thread's first reply waits for this. A button that is not tried in time is offered.
_SECONDS = 7

Outcomes = dict[int, PullOffer | Refused]


async def drafts_of(
    deployer: Deployer, ref: Ref, change: Suspects | tuple[FieldEdit, ...]
) -> list[Draft]:
    if ref not in await deployer.render():
        raise Refused(f"I do not find {ref} in the Git source of {deployer.owner}.")
    if isinstance(change, Suspects):
        return await undo_drafts(deployer, ref, change)
    return await edit_drafts(deployer, ref, change)


@dataclass(frozen=True)
class DraftedOffers:
    offers: PullOffers
    api: ApiClient
    argo: ArgoCD | None

    async def for_remedies(self, report: Report) -> Outcomes:
        """Return each remedy's offer or refusal, by its index. One reason for all is at 0."""
        try:
            offers = self.offers.for_remedies(report)
        except Refused as refusal:
            return {0: refusal}
        return await self._tried(offers, report.manager, report.remedies)

    async def after(self, rollback: Attempt) -> PullOffer | None:
        offer = self.offers.after(rollback)
        outcome = offer and (await self._tried({0: offer}, rollback.manager, []))[0]
        return outcome if isinstance(outcome, PullOffer) else None

    async def _tried(
        self, offers: dict[int, PullOffer], manager: Manager | None, remedies: list[Remedy]
    ) -> Outcomes:
        outcomes: Outcomes = {**offers}
        if not (offers and manager and (forge := self.offers.forge)):
            return outcomes
        button = next(iter(offers.values())).button
        with suppress(ServiceError, TimeoutError):
            async with asyncio.timeout(_SECONDS):
                if not (workload := await LiveWorkload.read(self.api, button.workload, button.uid)):
                    return {0: Refused(f"{button.workload} has been deleted.")}
                try:
                    deployer = await find_deployer(self.api, self.argo, forge, workload, manager)
                except Refused as refusal:
                    return {0: refusal}
                for number, offer in offers.items():
                    try:
                        undo = suspects_in(offer.button.detail)
                        change = undo or field_edits(remedies[number], workload)
                        await drafts_of(deployer, workload.ref, change)
                    except Refused as refusal:
                        outcomes[number] = refusal
        return outcomes
