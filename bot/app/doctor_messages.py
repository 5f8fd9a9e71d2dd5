"""The part of `doctor` that shows our messages to Slack: to validate them, or as a real thread."""

import asyncio
import json
import logging
from collections import defaultdict

import aiohttp
import msgspec
from msgspec import Struct

from bot.app.doctor_result import CheckResult
from bot.app.samples import Kinds, Samples
from bot.clock import Clock
from bot.errors import DeliveryError
from bot.settings import Settings
from bot.slack.blocks import Message
from bot.slack.delivery import Delivery, open_session
from bot.slack.error_codes import NO_METHOD, THROTTLED, fix_for
from bot.slack.sample import SAMPLE, as_sample
from diagnosis.wording import listing

# Seconds. A person is waiting: for rate limits in all, and for each post.
_PATIENCE = 10
_MOST_FAULTS = 3
LATER = "Run doctor again in a minute."
_BY_POSTING = "To try a real thread instead, run: whypending doctor --post-sample CHANNEL"
_REPORT = "This is a bug in whypending, not in your setup. Upgrade it, or report this line."


class _Fault(Struct):
    pointer: str = ""
    message: str = ""


class _Verdict(Struct):
    ok: bool
    error: str = ""
    errors: list[_Fault] = []


class _NoVerdict(Exception):
    def __init__(self, why: str, fix: str) -> None:
        super().__init__(why)
        self.fix = fix


async def check_messages(settings: Settings, channel: str | None) -> list[CheckResult]:
    """Nothing is posted without a `channel`."""
    logging.getLogger(Delivery.__module__).disabled = True  # It would say the same.
    async with open_session() as session:
        delivery = Delivery(settings, session, Clock())
        samples = Samples(delivery, settings.command)
        results = await _Validator(session, settings.slack_api_url).check(samples.of_each_kind())
        if channel:
            results.append(await _post(delivery, channel, samples.thread()))
        return results


class _Validator:
    def __init__(self, session: aiohttp.ClientSession, api_url: str) -> None:
        self._session, self._url = session, f"{api_url}/blocks.validate"
        self._patience = _PATIENCE

    async def check(self, kinds: Kinds) -> list[CheckResult]:
        # One fault in a common block would otherwise fill the screen.
        refused: dict[str, list[str]] = defaultdict(list)
        unchecked = []
        for done, (kind, messages) in enumerate(kinds.items()):
            try:
                for message in messages:
                    if fault := await self._fault_in(message):
                        refused[fault].append(f'"{kind}"')
                        break
            except _NoVerdict as error:
                text = f"{len(kinds) - done} of {len(kinds)} kinds of message were not validated"
                unchecked = [CheckResult("note", "Slack", f"{text}: {error}.", error.fix)]
                break
        results = [
            CheckResult(
                "FAIL", "Slack", f"Slack refuses {listing(its, len(its))}: {fault}", _REPORT
            )
            for fault, its in refused.items()
        ]
        valid = f"Slack accepts the blocks of all {len(kinds)} kinds of message."
        return results + unchecked or [CheckResult("ok", "Slack", valid)]

    async def _fault_in(self, message: Message) -> str:
        verdict = await self._ask(message)
        if verdict.ok:
            return ""
        if verdict.error in NO_METHOD:
            raise _NoVerdict(f"this Slack has no blocks.validate ({verdict.error})", _BY_POSTING)
        if verdict.error != "invalid_blocks":
            raise _NoVerdict(f"blocks.validate answered {verdict.error}", _BY_POSTING)
        faults = (f"{each.message} at {each.pointer}" for each in verdict.errors[:_MOST_FAULTS])
        return f"{'; '.join(faults) or verdict.error}."

    async def _ask(self, message: Message) -> _Verdict:
        # The method takes no token. Given a whole message, it refuses the field `text`.
        form = {"blocks": json.dumps(message.blocks)}
        while True:
            try:
                async with self._session.post(self._url, data=form) as response:
                    body = await response.read()
            except (aiohttp.ClientError, TimeoutError):
                raise _NoVerdict("Slack did not answer", LATER) from None
            try:
                verdict = msgspec.json.decode(body, type=_Verdict)
            except msgspec.DecodeError:
                verdict = _Verdict(False, f"HTTP {response.status}, with no verdict")
            if response.status != 429 and verdict.error not in THROTTLED:
                return verdict
            asked = response.headers.get("Retry-After", "")
            wait = max(int(asked), 1) if asked.isdecimal() else 1
            if wait > self._patience:
                raise _NoVerdict("Slack's rate limit was reached", LATER)
            self._patience -= wait
            await asyncio.sleep(wait)


async def _post(delivery: Delivery, channel: str, thread: list[Message]) -> CheckResult:
    """Send it as an incident's thread is sent: with a marker, replies and an edit."""
    head, *replies = map(as_sample, thread)
    step = "posted in"
    try:
        await delivery.identify()
        posted = await delivery.post(channel, head, marker=SAMPLE, retry_for=_PATIENCE)
        step = "given its replies in"
        for reply in replies:
            await delivery.post(posted.channel, reply, posted.ts, retry_for=_PATIENCE)
        step = "edited in"
        await delivery.update(posted.channel, posted.ts, head, retry_for=_PATIENCE)
    except DeliveryError as failure:
        text = f"The sample thread could not be {step} {channel}: {failure.error}."
        fix = fix_for(failure.error) if failure.permanent else LATER
        return CheckResult("FAIL", "Slack", text, fix)
    link = delivery.link(posted.channel, posted.ts)
    text = f"A sample thread is at {link}. Press a button there: a running bot will answer."
    return CheckResult("ok", "Slack", text)
