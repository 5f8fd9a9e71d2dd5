import asyncio
import time
from datetime import UTC, datetime

import pytest
from pydantic import SecretStr

from bot.actions.buttons import Click
from bot.actions.notices import say
from bot.clock import Clock
from bot.errors import DeliveryError, MessageGone
from bot.settings import Settings
from bot.slack.action_chat import ActionChat
from bot.slack.blocks import message
from bot.slack.delivery import Delivery, open_session
from tests.bot.staging import NOON
from tests.slack_standin import BOT_TOKEN, Slack
from tests.timelines.clock import SetClock

HELLO = message("hello")


@pytest.fixture
def slack():
    with Slack() as standin:
        yield standin


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def delivery(slack, clock):
    settings = Settings.model_construct(
        slack_bot_token=SecretStr(BOT_TOKEN), slack_api_url=slack.api_url.rstrip("/")
    )
    async with open_session() as session:
        yield Delivery(settings, session, clock)


async def test_a_429_holds_back_its_channel_for_as_long_as_slack_says(slack, delivery):
    slack.fail(status=429, retry_after=2, times=1)
    started = time.monotonic()
    await asyncio.gather(delivery.post("C1", HELLO), delivery.post("C1", HELLO))
    assert [sent.at - started >= 2 for sent in slack.heads("C1")] == [True, True]
    assert len(slack.calls) == 3


async def test_a_burst_keeps_to_slacks_pace_and_to_its_order(slack, delivery):
    await asyncio.gather(*(delivery.post("C1", message(str(n))) for n in range(13)))
    assert [sent.text for sent in slack.heads()] == [str(n) for n in range(13)]
    assert slack.throttled == 0


@pytest.mark.parametrize("failure", [{"status": 503}, {"error": "internal_error"}])
async def test_an_outage_is_retried(slack, delivery, failure):
    slack.fail(times=1, **failure)
    posted = await delivery.post("C1", HELLO)
    assert [sent.ts for sent in slack.heads()] == [posted.ts]


async def test_a_refusal_is_not_retried_and_is_logged_with_its_fix(slack, delivery, caplog):
    slack.not_joined.add("C1")
    with pytest.raises(DeliveryError, match="not_in_channel"):
        await delivery.post("C1", HELLO)
    assert len(slack.calls) == 1
    assert "/invite" in caplog.records[-1].cure


async def test_an_earlier_post_is_found_only_with_a_history_scope(slack, delivery):
    posted = await delivery.post("C1", HELLO, marker="one")
    await delivery.post("C1", HELLO, marker="two")
    assert await delivery.find("C1", "one", datetime.now(UTC)) is None
    slack.scopes.add("channels:history")
    assert await delivery.find("C1", "one", datetime.now(UTC)) == posted


@pytest.mark.parametrize("clock", [SetClock(NOON)])
async def test_a_post_of_unknown_outcome_is_sent_three_times_and_then_every_five_minutes(
    slack, delivery, clock
):
    slack.fail("chat.postMessage", status=500, taken=True)
    sent_at = []
    for clock.seconds in range(700):
        with pytest.raises(DeliveryError):
            await delivery.post("C1", HELLO, marker="one", retry_for=0)
        sent_at += [clock.seconds] * (len(slack.heads()) - len(sent_at))
    assert sent_at == [0, 1, 21, 321, 621]


async def test_no_try_is_spent_while_all_of_slack_is_down(slack, delivery, clock, monkeypatch):
    # The time is up after the third call, however slow the machine is.
    monkeypatch.setattr(clock, "monotonic", lambda: time.monotonic() + 900 * (len(slack.calls) > 2))
    slack.fail(status=503)
    with pytest.raises(DeliveryError):
        await delivery.post("C1", HELLO, retry_for=600)
    assert [method for _, method, _ in slack.calls] == [
        "chat.postMessage",
        "auth.test",
        "auth.test",
    ]


async def test_a_reply_that_lands_in_the_channel_is_taken_back(slack, delivery):
    head = await delivery.post("C1", HELLO)
    slack.delete(slack.heads()[0])
    with pytest.raises(MessageGone):
        await delivery.post("C1", HELLO, head.ts)
    assert not slack.messages


async def test_a_rollbacks_notice_goes_to_the_channel_when_its_thread_is_gone(slack, delivery):
    head = await delivery.post("C1", HELLO)
    slack.delete(slack.heads()[0])
    chat = ActionChat(delivery, None, None)
    await chat.post_in_thread(Click("U1", "C1", head.ts), say("It is still paused."), None)
    assert [each.text for each in slack.heads()] == ["It is still paused."]
