"""Shows the rollback button, and passes clicks on it and on Resume to `actions`."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bot.actions.buttons import ButtonSigner, Click
from bot.actions.clicks import Action, ClickHandler
from bot.actions.rollback.offer import NoOffer, Offer
from bot.actions.rollback.service import RollbackService
from bot.cluster.errors import ClusterError
from bot.errors import INTERNAL_FAILURE, DeliveryError
from bot.slack import blocks, rollback_messages
from bot.slack.blocks import Block
from bot.slack.delivery import Delivery
from diagnosis import Ref, Report

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OfferBlocks:
    blocks: Sequence[Block] = ()
    has_button: bool = False
    # The cluster or Argo CD failed, so a later try may give a button.
    failed: bool = False


@dataclass(frozen=True)
class RollbackButtons:
    delivery: Delivery
    signer: ButtonSigner
    clicks: ClickHandler
    rollbacks: RollbackService

    async def offer(self, report: Report, *, threaded: bool) -> OfferBlocks:
        """Return the button, or why there is none. Without a thread there is never a button."""
        if not report.stuck:
            return OfferBlocks()
        try:
            return self._shown(await self.rollbacks.offer(report), threaded=threaded)
        except Exception:  # The answer must be posted, whatever happens to its button.
            log.exception("cannot offer a rollback")
            return OfferBlocks(rollback_messages.no_button(INTERNAL_FAILURE))

    async def on_rollback(self, body: dict[str, Any]) -> None:
        await self._on_click(self.rollbacks.rollback_action, body)

    async def on_resume(self, body: dict[str, Any]) -> None:
        await self._on_click(self.rollbacks.resume_action, body)

    def _shown(self, offer: Offer | NoOffer, *, threaded: bool) -> OfferBlocks:
        if isinstance(offer, NoOffer):
            reason = rollback_messages.no_button(offer.reason, offer.command)
            return OfferBlocks(reason, failed=offer.temporary)
        if not threaded:
            return OfferBlocks(
                rollback_messages.no_button("To get one, ask in a channel that I am in.")
            )
        button = rollback_messages.offer(offer, self.signer.sign(offer.button))
        return OfferBlocks(button, has_button=True)

    async def _on_click(self, action: Action, body: dict[str, Any]) -> None:
        place = body.get("message", {}) | body["container"]
        thread = place.get("thread_ts") or place["message_ts"]
        click = Click(body["user"]["id"], body["channel"]["id"], thread)
        failure = await self.clicks.handle(action, body["actions"][0].get("value", ""), click)
        if not failure:
            return
        if failure.outdated:
            await self._renew(failure.outdated, click.channel, place["message_ts"])
        with suppress(DeliveryError):
            answer = rollback_messages.refusal(failure.text, failure.command)
            await self.delivery.respond(body["response_url"], answer)

    async def _renew(self, workload: Ref, channel: str, ts: str) -> None:
        """Replace an outdated button with what can be offered now."""
        with suppress(DeliveryError, ClusterError):
            report = await self.rollbacks.cluster.diagnose_fresh(workload)
            current = await self.offer(report, threaded=True)
            if current.blocks and not current.failed:
                message = blocks.message("Rollback", current.blocks)
                await self.delivery.update(channel, ts, message, retry_for=0)
