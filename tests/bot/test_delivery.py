import asyncio
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from pydantic import SecretStr

from bot.errors import DeliveryError
from bot.settings import Settings
from bot.slack import unconfirmed
from bot.slack.blocks import message
from bot.slack.delivery import Delivery, open_session
from tests.slack_standin import BOT_TOKEN, Slack

HELLO = message("hello")


@pytest.fixture
def slack():
    with Slack() as standin:
        yield standin


@pytest.fixture
async def delivery(slack):
    settings = Settings.model_construct(
        slack_bot_token=SecretStr(BOT_TOKEN), slack_api_url=slack.api_url.rstrip("/")
    )
    async with open_session() as session:
        yield Delivery(settings, session)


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


async def test_a_post_of_unknown_outcome_is_sent_three_times_and_then_every_five_minutes(
    slack, delivery, monkeypatch
):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(unconfirmed, "time", clock)
    slack.fail("chat.postMessage", status=500, taken=True)
    sent_at = []
    for clock.now in range(700):
        with pytest.raises(DeliveryError):
            await delivery.post("C1", HELLO, marker="one", retry_for=0)
        sent_at += [clock.now] * (len(slack.heads()) - len(sent_at))
    assert sent_at == [0, 1, 21, 321, 621]


async def test_no_try_is_spent_while_all_of_slack_is_down(slack, delivery):
    slack.fail(status=503)
    with pytest.raises(DeliveryError):
        await delivery.post("C1", HELLO, retry_for=3)
    assert [method for _, method, _ in slack.calls] == [
        "chat.postMessage",
        "auth.test",
        "auth.test",
    ]
