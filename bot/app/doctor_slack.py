"""The part of `doctor` that checks the Slack app: its tokens, scopes and groups."""

from collections.abc import AsyncIterator, Iterator

from bot.app.doctor_calls import LATER, NotSlack, Reply, Silent, SlackCalls, Throttled
from bot.app.doctor_messages import check_messages
from bot.app.doctor_result import CheckResult
from bot.settings import Settings
from bot.slack.delivery import open_session
from bot.slack.error_codes import fix_for
from diagnosis.wording import count, listing


async def check_slack(settings: Settings, sample_channel: str | None) -> list[CheckResult]:
    results = []
    async with open_session() as session:
        try:
            calls = SlackCalls(session, settings.slack_api_url)
            async for result in _checks(calls, settings, sample_channel):
                results.append(result)
        except Throttled:
            text = "Slack's rate limit stopped a check."
            results.append(CheckResult("FAIL", "Slack", text, LATER))
        except NotSlack as error:
            fix = f"{LATER} If this lasts, check HTTPS_PROXY and SLACK_API_URL."
            results.append(CheckResult("FAIL", "Slack", f"A check failed: {error}.", fix))
        except Silent:
            fix = "Allow outbound HTTPS to Slack, and check HTTPS_PROXY and SLACK_API_URL."
            results.append(CheckResult("FAIL", "Slack", "Slack's API did not answer.", fix))
    if settings.alert_token and not settings.channel:
        text = "Alerts have no channel, unless the webhook's URL ends in ?channel=ID."
        fix = "Set WHYPENDING_CHANNEL, and invite the bot there."
        results.append(CheckResult("note", "Slack", text, fix))
    return results


async def _checks(
    calls: SlackCalls, settings: Settings, sample_channel: str | None
) -> AsyncIterator[CheckResult]:
    identity = await calls.call("auth.test", settings.slack_bot_token)
    if not identity.ok:
        yield _refused("SLACK_BOT_TOKEN was refused", identity)
        return
    yield CheckResult("ok", "Slack", f"The bot is {identity.user} in {identity.team}.")
    for result in _scopes(settings, identity.scopes):
        yield result
    if settings.slack_app_token:
        # This only asks for a socket's address; connecting would take commands from the bot.
        opened = await calls.call("apps.connections.open", settings.slack_app_token)
        fix = "Turn on Socket Mode, and make an app-level token with connections:write."
        ok = CheckResult("ok", "Slack", "Socket Mode is available.")
        yield ok if opened.ok else _refused("SLACK_APP_TOKEN was refused", opened, fix)
    for group in settings.rollback_groups:
        found = await calls.call("usergroups.users.list", settings.slack_bot_token, usergroup=group)
        size = count(len(found.users), "member")
        ok = CheckResult("ok", "Slack", f"The rollback group {group} has {size}.")
        yield ok if found.ok else _refused(f"Group {group} cannot be read", found)
    for result in await check_messages(calls, settings, sample_channel):
        yield result


def _refused(what: str, reply: Reply, fix: str = "") -> CheckResult:
    return CheckResult("FAIL", "Slack", f"{what}: {reply.error}.", fix or fix_for(reply.error))


def _scopes(settings: Settings, granted: frozenset[str]) -> Iterator[CheckResult]:
    needed = {"commands", "chat:write", *(["usergroups:read"] if settings.rollback_groups else [])}
    if not granted:
        return
    if "app_mentions:read" not in granted:
        text = "The app lacks the scope app_mentions:read, so it cannot be asked in a thread."
        fix = "Under Event Subscriptions, add the bot event app_mention, then reinstall the app."
        yield CheckResult("note", "Slack", text, fix)
    if missing := needed - granted:
        fix = "Add it under OAuth & Permissions, then reinstall the app."
        yield CheckResult(
            "FAIL", "Slack", f"The app is missing the scope {listing(sorted(missing))}.", fix
        )
