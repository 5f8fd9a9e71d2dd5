"""`doctor` has Slack validate our messages, and posts a sample only when it is asked to."""

import ast
import cProfile
import pstats
import re
from pathlib import Path

import pytest

import bot.slack
from bot.app import doctor_messages
from bot.app.doctor_calls import SlackCalls
from bot.app.doctor_slack import check_slack
from bot.app.samples import Samples
from bot.clock import Clock
from bot.settings import Settings
from bot.slack import blocks
from bot.slack.delivery import Delivery, open_session
from tests.cli.program import run
from tests.lab import free_port
from tests.slack_standin import APP_TOKEN, BOT_TOKEN, Slack

VALIDATE = "blocks.validate"


@pytest.fixture
def slack():
    with Slack() as running:
        yield running


def settings_for(api_url):
    return Settings(SLACK_BOT_TOKEN=BOT_TOKEN, SLACK_APP_TOKEN=APP_TOKEN, SLACK_API_URL=api_url)


async def check_at(api_url, channel=None):
    settings = settings_for(api_url)
    async with open_session() as session:
        calls = SlackCalls(session, settings.slack_api_url)
        return await doctor_messages.check_messages(calls, settings, channel)


def check(slack, channel=None):
    return check_at(slack.api_url, channel)


def formatters():
    """Return the public functions that make a message or its blocks, and wait for nothing."""
    return {
        (path.name, node.name)
        for path in Path(bot.slack.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
        if {"Message", "Block", "Replies"} & {getattr(n, "id", "") for n in ast.walk(node.returns)}
    }


async def test_every_formatter_has_a_sample(slack):
    async with open_session() as session:
        samples = Samples(Delivery(settings_for(slack.api_url), session, Clock()), "/whypending")
    with cProfile.Profile() as profile:
        kinds = samples.of_each_kind()

    called = {(Path(file).name, name) for file, _, name in pstats.Stats(profile).stats}
    assert ("answer.py", "head") in formatters()
    assert not formatters() - called, "add a sample to bot/app/samples.py"
    assert all(kinds.values())


async def test_valid_messages_pass_and_nothing_else_is_called(slack):
    (result,) = await check(slack)

    assert result.level == "ok"
    assert {method for _, method, _ in slack.calls} == {VALIDATE}
    assert all(f'"{part}"' in str(slack.calls) for part in ("confirm", "accessory", "rich_text"))


async def test_a_refusal_names_the_kinds_and_slacks_pointer(slack, monkeypatch):
    monkeypatch.setattr(blocks, "beside", lambda markup, element: {"type": "aside"})

    (result,) = await check(slack)

    assert result.level == "FAIL"
    assert result.text == 'Slack refuses "listing": unknown block aside at /1.'


@pytest.mark.parametrize(
    ("failure", "why"),
    [
        ({"error": "unknown_method"}, "this Slack has no blocks.validate (unknown_method)"),
        ({"error": "invalid_arguments"}, "blocks.validate answered invalid_arguments"),
        ({"status": 503}, "HTTP 503"),
        ({"status": 429, "retry_after": 60}, "rate limit"),
    ],
)
async def test_no_verdict_is_neither_a_pass_nor_a_failure(slack, failure, why):
    slack.fail(VALIDATE, **failure)

    (result,) = await check(slack)

    assert result.level == "note"
    assert "were not validated" in result.text and why in result.text
    assert len(slack.calls) == 1


async def test_a_slack_that_stops_answering_gives_no_verdict():
    (result,) = await check_at(f"http://127.0.0.1:{free_port()}")

    assert result.level == "note" and "Slack did not answer" in result.text


async def test_a_short_rate_limit_is_waited_out(slack):
    slack.fail(VALIDATE, status=429, times=1)

    (result,) = await check(slack)

    assert result.level == "ok"
    assert slack.calls[0][2] == slack.calls[1][2]


async def test_the_sample_thread_is_marked_and_mentions_nobody(slack):
    slack.names["trial"] = "C7"

    assert [each.level for each in await check(slack, "#trial")] == ["ok", "ok"]

    (head,) = slack.heads("C7")
    assert head.edits == 1 and len(slack.replies(head)) == 2 and not slack.broadcasts(head)
    for message in slack.messages:
        assert message.text.startswith("🧪 *Sample*") and message.body["text"].startswith(
            "[Sample]"
        )
        assert not message.live
        assert all(each["action_id"].startswith("sample-") for each in message.buttons)
    (rollback,) = slack.replies(head)[0].buttons
    assert rollback["confirm"]["title"]["text"] == "Sample: Roll back to revision 1?"


async def test_a_channel_that_refuses_the_sample_is_named_with_its_fix(slack):
    slack.not_joined.add("C7")
    slack.restricted["C8"] = "non_threadable"

    (_, uninvited), (_, no_replies) = await check(slack, "C7"), await check(slack, "C8")

    assert uninvited.level == no_replies.level == "FAIL"
    assert "posted in C7: not_in_channel" in uninvited.text and "/invite" in uninvited.fix
    assert "its replies in C8" in no_replies.text and "Allow threads" in no_replies.fix


async def test_the_sample_does_not_wait_out_a_long_rate_limit(slack, monkeypatch):
    monkeypatch.setattr(doctor_messages, "_SECONDS_TO_POST", 0.5)
    slack.fail("chat.postMessage", status=429, times=1, retry_after=3600)

    _, result = await check(slack, "C7")

    assert result.level == "FAIL" and "rate limit" in result.text and not slack.messages


def test_the_flag_needs_a_channel():
    assert "needs a channel's ID" in run("doctor", "--post-sample", "").error(2)


@pytest.mark.parametrize("method", ["auth.test", "apps.connections.open"])
async def test_a_rate_limit_is_not_called_a_bad_token(slack, method):
    slack.fail(method, status=429, retry_after=60)
    found = await check_slack(settings_for(slack.api_url), None)
    failed = next(each for each in found if each.level == "FAIL")
    assert "rate limit" in failed.text and "TOKEN" not in failed.text and "again" in failed.fix


def test_a_samples_command_matches_no_real_workload(slack):
    replies = Samples(Delivery(settings_for(slack.api_url), None, Clock()), "/x").thread
    assert set(re.findall(r" -n ([\w-]+)", str(replies))) == {"whypending-sample"}


async def test_an_outage_of_slack_is_not_blamed_on_a_firewall(slack):
    slack.fail("auth.test", status=503)
    (failed,) = await check_slack(settings_for(slack.api_url), None)
    assert "HTTP 503" in failed.text and "outbound" not in failed.fix
