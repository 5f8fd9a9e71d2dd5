"""Slack as incidents see it: their `Chat`."""

from dataclasses import dataclass
from datetime import datetime

from bot.errors import DeliveryError
from bot.incidents.chat import Details, Draft, Findings, OfferDraft, Posted
from bot.incidents.record import Incident
from bot.slack import answer, blocks, overview, updates
from bot.slack.blocks import Message
from bot.slack.buttons import OfferBlocks, RollbackButtons
from bot.slack.delivery import Delivery
from diagnosis import Report

# No later attempt could edit such a message, and the incident must go on without it.
_PAST_EDITING = {"message_not_found", "cant_update_message", "edit_window_closed"}


@dataclass(frozen=True)
class _SlackDraft:
    delivery: Delivery
    message: Message

    async def post(
        self, channel: str, thread_ts: str | None, *, retry_for: float, marker: str | None = None
    ) -> Posted:
        return await self.delivery.post(
            channel, self.message, thread_ts, marker=marker, retry_for=retry_for
        )

    async def replace(self, message: Posted, *, retry_for: float) -> None:
        try:
            await self.delivery.update(
                message.channel, message.ts, self.message, retry_for=retry_for
            )
        except DeliveryError as failure:
            if failure.error not in _PAST_EDITING:
                raise


class IncidentChat:
    def __init__(self, delivery: Delivery, buttons: RollbackButtons, command: str) -> None:
        self._delivery = delivery
        self._buttons = buttons
        self._command = command

    def head(self, incident: Incident, findings: Findings) -> Draft:
        reports, context = findings.reports, findings.context
        if not incident.storm:
            return self._draft(answer.thread_head(reports[0], context))
        recovered = len(incident.subjects) - len(reports)
        return self._draft(overview.head(reports, context, self._command, recovered=recovered))

    async def details(self, incident: Incident, findings: Findings) -> Details:
        if incident.storm:
            before = updates.preface(incident.state.update, "")
            pages = overview.details(findings.reports, findings.context, before=before)
            return Details([*map(self._draft, pages)])
        (report,) = findings.reports
        offer = await self._buttons.offer(report, threaded=True)
        before = updates.preface(incident.state.update, report.summary)
        after = () if offer.has_button else offer.blocks
        pages = answer.details(report, findings.context.now, before=before, after=after)
        if offer.has_button:
            pages.append(_offer_message(report, offer))
        return Details([*map(self._draft, pages)], offer.has_button, offer.failed)

    async def offer(self, report: Report) -> OfferDraft:
        offer = await self._buttons.offer(report, threaded=True)
        draft = self._draft(_offer_message(report, offer)) if offer.blocks else None
        return OfferDraft(draft, offer.has_button, offer.failed)

    def ending(self, incident: Incident, cluster: str | None, *, with_cause: bool) -> Draft:
        return self._draft(updates.ended(incident, cluster, with_cause=with_cause))

    def button_removed(self, *, ended: bool) -> Draft:
        return self._draft(updates.button_removed(ended=ended))

    async def find(self, channel: str, marker: str, since: datetime) -> Posted | None:
        return await self._delivery.find(channel, marker, since)

    def _draft(self, message: Message) -> Draft:
        return _SlackDraft(self._delivery, message)


def _offer_message(report: Report, offer: OfferBlocks) -> Message:
    return blocks.message(f"Rollback of {answer.label(report.subject)}", offer.blocks)
