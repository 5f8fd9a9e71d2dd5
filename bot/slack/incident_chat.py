"""Slack as incidents see it: their `Chat`."""

import asyncio
import dataclasses
import json
from collections.abc import Sequence
from datetime import datetime

from bot.errors import DeliveryError
from bot.gitops.commits.attribution import Attribution
from bot.incidents.alarms import Alarm
from bot.incidents.chat import Details, Findings, Outgoing, OutgoingOffer, Posted
from bot.incidents.record import Incident
from bot.slack import (
    incident_messages,
    updates,
)
from bot.slack.blocks import Message
from bot.slack.buttons import RollbackButtons
from bot.slack.delivery import Delivery
from bot.slack.pull_buttons import PullButtons
from diagnosis import Ref, Report

# No later attempt could edit such a message, and the incident must go on without it.
_PAST_EDITING = {"cant_update_message", "edit_window_closed"}


@dataclasses.dataclass(frozen=True)
class _SlackMessage:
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
    def __init__(
        self,
        delivery: Delivery,
        buttons: RollbackButtons,
        pulls: PullButtons,
        attribution: Attribution,
        command: str,
    ) -> None:
        self._delivery = delivery
        self._buttons = buttons
        self._pulls = pulls
        self._attribution = attribution
        self._command, self._tag = command, buttons.signer.cluster.tag

    def head(self, incident: Incident, findings: Findings) -> Outgoing:
        return self._draft(incident_messages.head(incident, findings, self._delivery, self._tag))

    def has_new_fix(self, incident: Incident, findings: Findings) -> bool:
        return incident_messages.has_new_fix(incident, findings)

    async def details(self, incident: Incident, findings: Findings) -> Details:
        if not incident.is_about_one:
            replies = incident_messages.about_many(incident, findings, self._command, self._tag)
            return Details([*map(self._draft, replies.pages)], advised=replies.advised)
        offer, under, report = await asyncio.gather(
            self._buttons.offer(findings.examples[0], threaded=True),
            self._pulls.beside_remedies(findings.examples[0]),
            self._attribution.added_to(findings.examples[0]),
        )
        pages, advised, button_page, beside = incident_messages.about_one(
            report, findings, incident.state.update, offer, under
        )
        return Details([*map(self._draft, pages)], button_page, beside, offer.failed, advised)

    async def offer(self, report: Report, beside: str) -> OutgoingOffer:
        offer = await self._buttons.offer_again(report)
        message = incident_messages.offered(report, offer, beside)
        draft = self._draft(message) if offer.blocks else None
        return OutgoingOffer(draft, offer.has_button, offer.failed)

    def introduction(self, owners: Sequence[str], runbooks: Sequence[str]) -> Outgoing:
        return self._draft(updates.introduction(owners, runbooks))

    def alarm(self, incident: Incident, alarm: Alarm, cluster: str | None) -> Outgoing:
        return self._draft(updates.alarm(incident, alarm, cluster))

    def ended_head(self, incident: Incident, cluster: str | None) -> Outgoing:
        return self._draft(updates.ended_head(incident, cluster))

    def timeline(self, incident: Incident, cluster: str | None) -> Outgoing:
        return self._draft(updates.timeline(incident, cluster))

    def button_removed(self, beside: str, *, ended: bool) -> Outgoing:
        return self._draft(updates.button_removed(json.loads(beside or "[]"), ended=ended))

    def alerts_held(self, about: Sequence[Ref], cluster: str | None, why: str) -> Outgoing:
        return self._draft(updates.alerts_held(about, cluster, why))

    async def find(self, channel: str, marker: str, since: datetime) -> Posted | None:
        return await self._delivery.find(channel, marker, since)

    def _draft(self, message: Message) -> Outgoing:
        return _SlackMessage(self._delivery, message)
