"""A strict local Slack: the Web API, Socket Mode, `response_url` and signed requests."""

from tests.slack_standin.messages import Sent
from tests.slack_standin.standin import APP_TOKEN, BOT_TOKEN, SIGNING_SECRET, Interaction, Slack

__all__ = ["APP_TOKEN", "BOT_TOKEN", "SIGNING_SECRET", "Interaction", "Sent", "Slack"]
