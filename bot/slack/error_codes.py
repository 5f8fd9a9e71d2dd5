"""What each of Slack's error codes means for us, and what a person can do about it."""

GONE = {"message_not_found", "thread_not_found", "cannot_reply_to_message"}
THROTTLED = {"ratelimited", "rate_limited"}
NO_METHOD = {"unknown_method", "method_deprecated", "deprecated_endpoint"}
# Temporary, and the call may have had its effect all the same.
UNSURE = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}
# Temporary, and the call had no effect.
NOT_YET = {"update_failed", "org_login_required", "team_added_to_org", "external_channel_migrating"}

_INVITE = "Invite the bot to the channel with /invite."
_NEW_TOKEN = "Set SLACK_BOT_TOKEN to the installed app's current bot token."
_ALLOW_POSTS = "Allow the bot to post in the channel's posting permissions."
_FIXES = {
    "not_in_channel": _INVITE,
    "channel_not_found": f"Check the channel's ID. If it is private: {_INVITE}",
    "is_archived": "Unarchive the channel, or send alerts to another.",
    "missing_scope": "Add the scope from the app manifest, then reinstall the app.",
    "invalid_auth": _NEW_TOKEN,
    "not_authed": _NEW_TOKEN,
    "token_revoked": _NEW_TOKEN,
    "token_expired": _NEW_TOKEN,
    "account_inactive": _NEW_TOKEN,
    "restricted_action": _ALLOW_POSTS,
    "restricted_action_read_only_channel": f"The channel is read-only. {_ALLOW_POSTS}",
    "restricted_action_thread_only_channel": f"The channel takes only replies. {_ALLOW_POSTS}",
    "restricted_action_non_threadable_channel": (
        "The channel takes no replies. Allow threads in its posting permissions, or use another."
    ),
    "restricted_action_thread_locked": "Unlock the thread.",
    "message_not_found": "Nothing to do: someone deleted the message.",
    "edit_window_closed": "Allow longer editing in the workspace's settings.",
    "no_such_subteam": "Check the IDs in WHYPENDING_ROLLBACK_GROUPS.",
    "plan_upgrade_required": "User groups need a paid plan: use WHYPENDING_ROLLBACK_USERS.",
}


def fix_for(error: str) -> str:
    return _FIXES.get(error, "Find this error in Slack's Web API reference.")
