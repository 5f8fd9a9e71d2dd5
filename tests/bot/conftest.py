"""The bot runs under the Helm chart's ServiceAccount, with no other rights."""

import itertools
from functools import partial

import pytest

from tests.bot.process import Bot
from tests.deploy.chart import account
from tests.lab import namespace, node
from tests.slack_standin import Slack

_channels = itertools.count(1)


@pytest.fixture(scope="module")
def chart_settings(session_lab):
    with account(session_lab) as settings:
        yield settings


@pytest.fixture(scope="module")
def slack():
    with Slack() as standin:
        yield standin


@pytest.fixture(scope="module")
def new_bot(slack, chart_settings):
    return partial(Bot, slack, chart_settings["KUBECONFIG"], **chart_settings)


@pytest.fixture
def channel(slack):
    """A channel of the test's own, so that tests can share a bot."""
    yield f"C{next(_channels):04}"
    slack.recover()


@pytest.fixture
def cluster(lab):
    """The lab, with the namespace `shop` and one node of 4 cpus."""
    lab.create(namespace("shop"))
    lab.create(node("general-1"))
    return lab
