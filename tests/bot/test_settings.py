import os
import subprocess
from datetime import timedelta

import pytest

from bot.settings import SettingsError, load_settings
from tests.bot.process import PROGRAM

REQUIRED = {"SLACK_BOT_TOKEN": "xoxb-hunter2", "SLACK_SIGNING_SECRET": "hunter2"}


@pytest.fixture
def load(monkeypatch):
    def loading(**settings):
        monkeypatch.setattr(os, "environ", REQUIRED | settings)
        return load_settings()

    return loading


def test_defaults(load):
    settings = load()
    assert (settings.host, settings.port, settings.command) == ("127.0.0.1", 8080, "/whypending")
    assert settings.rollback_window == timedelta(hours=1)
    assert settings.visible("anything") and settings.answers_in("C1", "general")
    assert "hunter2" not in repr(settings)


def test_a_fleet_as_people_write_it(load):
    settings = load(WHYPENDING_CLUSTERS=" hub=, eu = arn:aws:eks:eu:1:cluster/a=b ,us,\n")
    assert settings.clusters == {"hub": "", "eu": "arn:aws:eks:eu:1:cluster/a=b", "us": "us"}


@pytest.mark.parametrize("value", ["=prod", "eu=a,EU=b", "e u=a", ","])
def test_a_malformed_fleet_is_refused(load, value):
    with pytest.raises(SettingsError, match="WHYPENDING_CLUSTERS is malformed"):
        load(WHYPENDING_CLUSTERS=value)


@pytest.mark.parametrize(
    ("value", "hosts"),
    [("*", [None]), ("[::1]", ["::1"]), ("::1, 127.0.0.1", ["::1", "127.0.0.1"])],
)
def test_the_addresses_to_listen_on(load, value, hosts):
    assert load(WHYPENDING_HOST=value).hosts == hosts


def test_values_as_people_save_them(load):
    settings = load(
        SLACK_BOT_TOKEN="xoxb-1\n",
        WHYPENDING_NAMESPACES=" shop, team-* ,",
        WHYPENDING_CHANNELS="C1,#ops",
        WHYPENDING_ROLLBACK_WINDOW="1h30m",
        WHYPENDING_ALERT_TOKEN="",
    )
    assert settings.slack_bot_token.get_secret_value() == "xoxb-1"
    assert [settings.visible(n) for n in ("shop", "team-a", "shops")] == [True, True, False]
    assert settings.answers_in("C2", "ops") and not settings.answers_in("C2", "general")
    assert settings.rollback_window == timedelta(minutes=90)
    assert settings.alert_token is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SLACK_BOT_TOKEN", ""),
        ("SLACK_BOT_TOKEN", "xapp-hunter2"),
        ("SLACK_APP_TOKEN", "xoxb-hunter2"),
        ("SLACK_SIGNING_SECRET", ""),
        ("SLACK_API_URL", "slack.com/hunter2"),
        ("WHYPENDING_PORT", "hunter2"),
        ("WHYPENDING_PORT", "70000"),
        ("WHYPENDING_ALERT_TOKEN", "Bearer hunter2"),
        ("WHYPENDING_COMMAND", "whypending"),
        ("WHYPENDING_NAMESPACES", "shop team"),
        ("WHYPENDING_NAMESPACES", ","),
        ("WHYPENDING_STATE_NAMESPACE", "a/b"),
        ("WHYPENDING_WATCH_AFTER", "soon"),
        ("WHYPENDING_WATCH_AFTER", "3m"),
        ("WHYPENDING_ROUTE_CHANNELS", "#ops"),
        ("WHYPENDING_ROLLBACK_USERS", "@ada"),
        ("WHYPENDING_ROLLBACK_WINDOW", "60"),
        ("WHYPENDING_ARGOCD_TOKEN", "hunter2"),
    ],
)
def test_a_bad_setting_is_named_and_never_quoted(load, name, value):
    with pytest.raises(SettingsError) as raised:
        load(**{name: value})
    line = str(raised.value)
    assert name in line and "\n" not in line and "hunter2" not in line


def test_serve_stops_with_one_line():
    env = REQUIRED | {"WHYPENDING_ROLLBACK_WINDOW": "soon"}
    done = subprocess.run([PROGRAM, "serve"], env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert done.stderr == (
        "WHYPENDING_ROLLBACK_WINDOW is malformed: expected a duration such as 90s, 45m or 2h.\n"
    )
