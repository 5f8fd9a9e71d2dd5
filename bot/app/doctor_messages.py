"""The part of `doctor` that shows our messages to Slack: to validate them, or as a real thread."""

import asyncio
import json
from collections import defaultdict

from bot.app.doctor_calls import LATER, PATIENCE, NotSlack, Silent, SlackCalls, Throttled
from bot.app.doctor_result import CheckResult
from bot.app.samples import Kinds, Samples
from bot.clock import Clock
from bot.errors import DeliveryError
from bot.settings import Settings
from bot.slack.blocks import Message
from bot.slack.delivery import Delivery
from bot.slack.error_codes import NO_METHOD, fix_for
from bot.slack.sample import SAMPLE, as_sample
from diagnosis.wording import listing

_SECONDS_TO_POST = 2 * PATIENCE
_MOST_FAULTS = 3
_BY_POSTING = "To try a real thread instead, run: whypending doctor --post-sample CHANNEL"
_REPORT = "This is a bug in whypending, not in your setup. Upgrade it, or report this line."


class _NoVerdict(Exception):
    """Slack answered, but not about the blocks."""


async def check_messages(
    calls: SlackCalls, settings: Settings, channel: str | None
) -> list[CheckResult]:
    """Nothing is posted without a `channel`."""
    delivery = Delivery(settings, calls.session, Clock())
    samples = Samples(delivery, settings.command)
    results = await _validate(calls, samples.of_each_kind())
    if channel:
        results.append(await _post(delivery, channel, samples.thread))
    return results


async def _validate(calls: SlackCalls, kinds: Kinds) -> list[CheckResult]:
    # One fault in a common block would otherwise fill the screen.
    refused: dict[str, list[str]] = defaultdict(list)
    unchecked = []
    for done, (kind, messages) in enumerate(kinds.items()):
        try:
            for message in messages:
                if fault := await _fault_in(calls, message):
                    refused[fault].append(f'"{kind}"')
                    break
        except (_NoVerdict, Silent, Throttled) as error:
            text = f"{len(kinds) - done} of {len(kinds)} kinds of message were not validated"
            fix = _BY_POSTING if isinstance(error, _NoVerdict | NotSlack) else LATER
            unchecked = [CheckResult("note", "Slack", f"{text}: {error}.", fix)]
            break
    results = [
        CheckResult("FAIL", "Slack", f"Slack refuses {listing(its, len(its))}: {fault}", _REPORT)
        for fault, its in refused.items()
    ]
    valid = f"Slack accepts the blocks of all {len(kinds)} kinds of message."
    return results + unchecked or [CheckResult("ok", "Slack", valid)]


async def _fault_in(calls: SlackCalls, message: Message) -> str:
    # The method takes no token. Given a whole message, it refuses the field `text`.
    verdict = await calls.call("blocks.validate", blocks=json.dumps(message.blocks))
    if verdict.ok:
        return ""
    if verdict.error in NO_METHOD:
        raise _NoVerdict(f"this Slack has no blocks.validate ({verdict.error})")
    if verdict.error != "invalid_blocks":
        raise _NoVerdict(f"blocks.validate answered {verdict.error}")
    faults = (f"{each.message} at {each.pointer}" for each in verdict.errors[:_MOST_FAULTS])
    return f"{'; '.join(faults) or verdict.error}."


async def _post(delivery: Delivery, channel: str, thread: list[Message]) -> CheckResult:
    """Send it as an incident's thread is sent: with a marker, replies and an edit."""
    head, *replies = map(as_sample, thread)
    step = "posted in"
    try:
        # The bot would wait out a rate limit of any length.
        async with asyncio.timeout(_SECONDS_TO_POST):
            await delivery.identify()
            posted = await delivery.post(channel, head, marker=SAMPLE, retry_for=PATIENCE)
            step = "given its replies in"
            for reply in replies:
                await delivery.post(posted.channel, reply, posted.ts, retry_for=PATIENCE)
            step = "edited in"
            await delivery.update(posted.channel, posted.ts, head, retry_for=PATIENCE)
    except TimeoutError:
        why, fix = "Slack is slow, or its rate limit was reached", LATER
    except DeliveryError as failure:
        why, fix = failure.error, fix_for(failure.error) if failure.permanent else LATER
    else:
        link = delivery.link(posted.channel, posted.ts)
        text = f"A sample thread is at {link}. Press a button there: a running bot will answer."
        return CheckResult("ok", "Slack", text)
    text = f"The sample thread could not be {step} {channel}: {why}."
    return CheckResult("FAIL", "Slack", text, fix)
