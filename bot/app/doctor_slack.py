"""The part of `doctor` that checks the Slack app: its tokens, scopes and groups."""

import asyncio
import ssl
from collections.abc import Iterator

import httpx
from pydantic import SecretStr

from bot.app.doctor_messages import LATER, check_messages
from bot.app.doctor_result import CheckResult
from bot.kube.plain import Json
from bot.settings import Settings
from bot.slack.delivery import TIMEOUT
from bot.slack.error_codes import THROTTLED, fix_for
from diagnosis.wording import count, listing


def check_slack(settings: Settings, sample_channel: str | None) -> Iterator[CheckResult]:
    trust = ssl.create_default_context()  # As the bot does: SSL_CERT_FILE is not all it trusts.

    def call(method: str, token: SecretStr, **params: str) -> tuple[Json, httpx.Headers]:
        headers = {"Authorization": f"Bearer {token.get_secret_value()}"}
        url = f"{settings.slack_api_url}/{method}"
        response = httpx.post(url, params=params, headers=headers, timeout=TIMEOUT, verify=trust)
        return response.json(), response.headers

    def refused(what: str, reply: Json, fix: str = "") -> CheckResult:
        error = str(reply.get("error"))
        if error in THROTTLED:
            return CheckResult("FAIL", "Slack", "Slack's rate limit stopped a check.", LATER)
        return CheckResult("FAIL", "Slack", f"{what}: {error}.", fix or fix_for(error))

    try:
        identity, headers = call("auth.test", settings.slack_bot_token)
        if not identity.get("ok"):
            yield refused("SLACK_BOT_TOKEN was refused", identity)
            return
        yield CheckResult(
            "ok", "Slack", f"The bot is {identity.get('user')} in {identity.get('team')}."
        )
        yield from _scopes(settings, headers.get("x-oauth-scopes"))
        if settings.slack_app_token:
            # This only asks for a socket's address; connecting would take commands from the bot.
            opened, _ = call("apps.connections.open", settings.slack_app_token)
            fix = "Turn on Socket Mode, and make an app-level token with connections:write."
            ok = CheckResult("ok", "Slack", "Socket Mode is available.")
            yield ok if opened.get("ok") else refused("SLACK_APP_TOKEN was refused", opened, fix)
        for group in settings.rollback_groups:
            members, _ = call("usergroups.users.list", settings.slack_bot_token, usergroup=group)
            size = count(len(members.get("users", ())), "member")
            ok = CheckResult("ok", "Slack", f"The rollback group {group} has {size}.")
            yield ok if members.get("ok") else refused(f"Group {group} cannot be read", members)
    except (httpx.HTTPError, ValueError):
        fix = "Allow outbound HTTPS to Slack, and check HTTPS_PROXY and SLACK_API_URL."
        yield CheckResult("FAIL", "Slack", "Slack's API did not answer.", fix)
    else:
        yield from asyncio.run(check_messages(settings, sample_channel))
    if settings.alert_token and not settings.channel:
        text = "Alerts have no channel, unless the webhook's URL ends in ?channel=ID."
        yield CheckResult(
            "note", "Slack", text, "Set WHYPENDING_CHANNEL, and invite the bot there."
        )


def _scopes(settings: Settings, granted: str | None) -> Iterator[CheckResult]:
    needed = {"commands", "chat:write", *(["usergroups:read"] if settings.rollback_groups else [])}
    if not granted:
        return
    scopes = {scope.strip() for scope in granted.split(",")}
    if "app_mentions:read" not in scopes:
        text = "The app lacks the scope app_mentions:read, so it cannot be asked in a thread."
        fix = "Under Event Subscriptions, add the bot event app_mention, then reinstall the app."
        yield CheckResult("note", "Slack", text, fix)
    if missing := needed - scopes:
        fix = "Add it under OAuth & Permissions, then reinstall the app."
        yield CheckResult(
            "FAIL", "Slack", f"The app is missing the scope {listing(sorted(missing))}.", fix
        )
