"""One incident's thread. Each method delivers first, and then records that it did.

Slack cannot be asked to post a message only once. A crash between the two steps repeats a message,
which is better than losing it.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from bot.cluster.cluster import Cluster
from bot.errors import MessageGone
from bot.incidents.alarms import Alarm, quiet_joiners
from bot.incidents.chat import Chat, Findings, Outgoing, Posted
from bot.incidents.history import History
from bot.incidents.record import Incident
from bot.incidents.reports import dark_in, short_id
from bot.incidents.snoozes import Snoozes
from bot.incidents.spells import Past, past_of
from bot.incidents.steps import NEW_FIX, NotableFact, facts_of, people_of, status_of, update_for
from bot.incidents.store import IncidentStore
from bot.incidents.thread_state import ENDED, ThreadState

_UNSTORED = "I cannot store this incident, so I may post it again or miss its end."
_MOST_REMEMBERED = 12


@dataclasses.dataclass(frozen=True)
class IncidentServices:
    cluster: Cluster
    store: IncidentStore
    history: History
    snoozes: Snoozes
    chat: Chat
    # Whether annotations may send threads to their teams' channels.
    routed: bool


class Thread:
    def __init__(
        self, services: IncidentServices, name: str, incident: Incident, retry_for: float
    ) -> None:
        self._services = services
        self._chat, self._clock = services.chat, services.cluster.clock
        self._retry_for = retry_for
        self.name = name
        self.incident = incident

    async def save_state(self, **changes: Any) -> None:
        self.incident = replace(self.incident, state=replace(self.incident.state, **changes))
        await self._services.store.save_state(self.name, self.incident)

    async def find(self) -> bool:
        """Use the first message, if an attempt that nobody recorded did post it."""
        found = await self._chat.find(self.incident.channel, self._marker, self.incident.opened_at)
        if found:
            await self.save_state(channel_id=found.channel, thread_ts=found.ts)
        return found is not None

    async def open(self, findings: Findings | None) -> None:
        """Post the first message. There are no findings if the incident has already ended."""
        incident, cluster = self.incident, self._services.cluster.id.name
        if findings:
            draft = await self._head(findings, names_people=False)
        else:
            draft = self._chat.ended_head(incident, cluster)
        posted = await draft.post(
            incident.channel, None, retry_for=self._retry_for, marker=self._marker
        )
        await self.save_state(
            channel_id=posted.channel,
            thread_ts=posted.ts,
            status=status_of(incident, findings.stuck) if findings else ENDED,
            status_at=self._clock.now(),
            dark=dark_in(findings.stuck) if findings else {},
        )

    async def start_over(self) -> None:
        """The first message has been deleted, so nobody would see what its thread is told."""
        fresh = ThreadState(introduced=self.incident.state.introduced)
        self.incident = replace(self.incident, state=fresh)
        await self.save_state()

    async def explain(self, findings: Findings) -> None:
        """Post the replies that are not yet posted."""
        state, facts = self.incident.state, facts_of(self.incident, findings.stuck)
        if state.causes is not None:
            await self.save_state(causes=None, pages=0, update=update_for(facts, state.causes))
        # A rollback is about the first workload alone, so others that join leave its button.
        if state.button_ts and not self.incident.state.pages and self.incident.is_about_one:
            if state.old_button:
                await self.remove_button()
            old = state.button_ts, state.beside_button
            await self.save_state(old_button=old, button_ts="", beside_button="")
        details = await self._chat.details(self.incident, findings)
        offered_at, replies = self._clock.now(), details.replies
        for number in range(self.incident.state.pages, len(replies)):
            ts = await self._reply(replies[number])
            if number == details.with_button:
                await self.save_state(
                    pages=number + 1, button_ts=ts, beside_button=details.beside_button
                )
            elif number + 1 < len(replies):
                await self.save_state(pages=number + 1)
        has_changed = self.incident.state.update in ("cause", "revision", "relapse")
        later = self.incident.headline_of(findings.stuck)
        only_fix = self.incident.state.update == "fix"
        advised = (*state.advised, *details.advised) if only_fix else details.advised
        facts += facts_of(self.incident, findings.examples)
        causes = tuple(dict.fromkeys(fact.key for fact in facts))
        listed, unlisted = len(self.incident.subjects), quiet_joiners(self.incident, offered_at)
        if only_fix and not self.incident.is_about_one:  # That reply names nobody.
            listed, unlisted = state.listed, set()
            causes = (NotableFact("spread", str(listed)).key,)
        joiners = [each for each in findings.stuck if each.subject_uid in unlisted]
        await self.save_state(
            causes=causes,
            earlier_causes=(*state.earlier_causes, *([NEW_FIX] if only_fix else causes))[
                -_MOST_REMEMBERED:
            ],
            explained_at=self._clock.now(),
            pages=0,
            update=None,
            listed=listed,
            advised=advised[-_MOST_REMEMBERED:],
            later_summary=later if has_changed else state.later_summary,
            dark=state.dark and dark_in(joiners) | state.dark,
            offered_at=offered_at,
            failed_offers=int(details.offer_failed),
        )

    async def introduce(self, owners: Sequence[str], runbooks: Sequence[str]) -> None:
        await self._reply(self._chat.introduction(owners, runbooks))
        await self.save_state(introduced=self.incident.state.introduced.union(owners, runbooks))

    async def raise_alarm(self, alarm: Alarm) -> None:
        state, cluster = self.incident.state, self._services.cluster.id.name
        await self._reply(self._chat.alarm(self.incident, alarm, cluster))
        if alarm.kind == "relapse":
            # The explanation that follows need not say so again. Owners hear of each fault.
            runbooks = frozenset(each for each in state.introduced if each.startswith("https:"))
            summary = self.incident.headline_of(alarm.reports)
            state = replace(state, update=None, later_summary=summary, introduced=runbooks)
            self.incident = replace(self.incident, state=state)
        await self.save_state(
            dark=(state.dark or {}) | dark_in(alarm.reports),
            alarms=state.alarms + 1,
            alarmed_at=self._clock.now(),
            introduced=state.introduced.union(alarm.owners),
        )

    async def offer_again(self, findings: Findings) -> None:
        """Add the button if it can now be offered, or replace it with the reason if it is not."""
        state = self.incident.state
        offer = await self._chat.offer(findings.examples[0], state.beside_button)
        offered_at = max(self._clock.now(), self.incident.reported_at or findings.context.now)
        if offer.failed:  # A button that is there stays: a click checks everything again.
            await self.save_state(offered_at=offered_at, failed_offers=state.failed_offers + 1)
            return
        ts = state.button_ts
        if offer.message and ts and not await self._edit_reply(ts, offer.message):
            ts = ""
        if offer.message and offer.has_button and not ts:
            ts = await self._reply(offer.message)
        ts = ts if offer.has_button or not offer.message else ""
        beside = state.beside_button if ts else ""
        await self.save_state(
            button_ts=ts, beside_button=beside, offered_at=offered_at, failed_offers=0
        )

    async def refresh(self, findings: Findings) -> None:
        # The first message must never name a fix whose risk and command the thread lacks.
        if self._chat.has_new_fix(self.incident, findings):
            if self.incident.snooze_at(findings.context.now):
                bare = [replace(each, remedies=[]) for each in findings.examples]
                findings = dataclasses.replace(findings, examples=bare)
            else:
                state, facts = self.incident.state, facts_of(self.incident, findings.stuck)
                news = state.update if state.causes is None else update_for(facts, state.causes)
                # Those who have joined are named at their own pace.
                update = news if news and news != "spread" else "fix"
                await self.save_state(causes=None, pages=0, update=update)
                await self.explain(findings)
        await self._edit(self.incident.state.thread_ts, await self._head(findings))
        incident, dark = self.incident, self.incident.state.dark
        serving = (each.subject_uid for each in findings.stuck if not each.serves_nothing)
        well = set(map(short_id, (*serving, *incident.gone)))
        await self.save_state(
            status=status_of(incident, findings.stuck),
            status_at=max(self._clock.now(), incident.sought_at or findings.context.now),
            dark=dark and {key: lasts for key, lasts in dark.items() if key not in well},
        )

    async def remove_button(self) -> None:
        state = self.incident.state
        ts, beside = state.old_button or (state.button_ts, state.beside_button)
        ended = self.incident.end is not None
        await self._edit_reply(ts, self._chat.button_removed(beside, ended=ended))
        if state.old_button:
            await self.save_state(old_button=None)
        else:
            await self.save_state(button_ts="", beside_button="")

    async def show_end(self) -> None:
        draft = self._chat.ended_head(self.incident, self._services.cluster.id.name)
        await self._edit(self.incident.state.thread_ts, draft)
        await self.save_state(status=ENDED)

    async def announce_end(self) -> None:
        await self._reply(self._chat.timeline(self.incident, self._services.cluster.id.name))
        await self.save_state(end_announced=True)

    async def _head(self, findings: Findings, *, names_people: bool = True) -> Outgoing:
        """A name in a new message notifies that person. One that an edit adds does not."""
        past, cure = await self._past(), self._services.store.cure(self.name)
        shown, referrals = self.incident, findings.referrals
        if not names_people:
            shown = replace(shown, taken_by="", snoozed=None, window=None)
            referrals = [dataclasses.replace(each, taken_by="") for each in referrals]
        people = people_of(shown, referrals, findings.context.now)
        state = replace(self.incident.state, says_unstored=bool(cure), people=people)
        self.incident = replace(self.incident, state=state)
        context = findings.context.with_caveat(_UNSTORED, cure) if cure else findings.context
        findings = dataclasses.replace(findings, context=context, referrals=referrals, past=past)
        return self._chat.head(shown, findings)

    async def _past(self) -> Past | None:
        incident = self.incident
        spells = [] if incident.storm else await self._services.history.read_if_quick()
        if incident.is_about_one:
            spells = [each for each in spells if each.workload == incident.subject]
        else:
            spells = [each for each in spells if each.culprit and each.culprit == incident.culprit]
        return past_of(spells, incident.since.timestamp())

    @property
    def _marker(self) -> str:
        return f"{self.name}@{self.incident.opened_at.timestamp()}"

    async def _reply(self, draft: Outgoing) -> str:
        state = self.incident.state
        return (await draft.post(state.channel_id, state.thread_ts, retry_for=self._retry_for)).ts

    async def _edit(self, ts: str, draft: Outgoing) -> None:
        await draft.replace(Posted(self.incident.state.channel_id, ts), retry_for=self._retry_for)

    async def _edit_reply(self, ts: str, draft: Outgoing) -> bool:
        """Return False if someone has deleted it."""
        try:
            await self._edit(ts, draft)
        except MessageGone:
            return False
        return True
