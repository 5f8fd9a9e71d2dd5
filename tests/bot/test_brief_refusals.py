"""A starting API server answers 403 and 404 for a moment. Neither may be taken as final."""

from contextlib import ExitStack

import pytest

from tests.bot.api_proxy import RefusingProxy
from tests.bot.process import alert
from tests.bot.staging import reply_saying, thread_in, too_big
from tests.lab import node, wait_for

WEB = alert(namespace="shop", deployment="web")
EITHER = pytest.mark.parametrize("status", [403, 404])


@pytest.fixture
def api(cluster, chart_settings):
    too_big(cluster)
    with RefusingProxy(cluster, chart_settings["KUBECONFIG"]) as proxy:
        yield proxy


@pytest.fixture
def bot(api, new_bot):
    with new_bot(KUBECONFIG=api.kubeconfig) as running:
        yield running


@EITHER
def test_a_thread_opened_meanwhile_is_followed_to_its_end(
    cluster, slack, api, bot, channel, status
):
    with api.refusing(status, "/configmaps"):
        slack.command("web", channel=channel)
        head = thread_in(slack, channel)
        wait_for("the answer's end", lambda: bot.logs(outcome="answered"))

    cluster.create(node("huge", cpu=64))

    reply_saying(slack, head, "recovered")
    assert slack.heads(channel) == [head]


@EITHER
def test_a_question_is_answered_from_the_cache_and_says_so(slack, api, bot, channel, status):
    with api.refusing(status, "/namespaces/shop/"):
        asked = slack.command("web", channel=channel)
        wait_for("an answer", lambda: asked.responses or slack.heads(channel))

    assert not asked.responses
    assert "from my cache" in slack.heads(channel)[0].text


@EITHER
def test_a_bot_that_starts_meanwhile_dismisses_no_alert(slack, api, new_bot, channel, status):
    bot = new_bot(KUBECONFIG=api.kubeconfig)
    with ExitStack() as stack:
        with api.refusing(status, "GET /apis/apps/v1/deployments"):
            stack.enter_context(bot)
            assert bot.webhook(WEB, channel=channel).is_success
            looks = api.count("GET .*record%3Dalerts")
            wait_for("looks at the alert", lambda: api.count("GET .*record%3Dalerts") > looks + 4)

        assert not bot.logs(outcome="not_found")
        assert "shop/web" in thread_in(slack, channel).text
