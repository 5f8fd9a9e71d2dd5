"""Settings and chart values that were written for the release keep working."""

import pytest
import yaml

from tests.deploy.chart import DEPLOY
from tests.promises.product import call, settings_from
from tests.promises.released import load, lost
from tests.promises.surface import rendered

SETTINGS, CHART = load("settings"), load("chart")
EVERY_SETTING = SETTINGS["every setting"]["env"]
FREE_TEXT = {"WHYPENDING_HOST", "WHYPENDING_CLUSTER"}


@pytest.mark.parametrize("example", SETTINGS)
def test_settings_are_read_as_they_were(example):
    assert lost(SETTINGS[example]["read as"], settings_from(SETTINGS[example]["env"])) == {}


@pytest.mark.parametrize("name", sorted(EVERY_SETTING.keys() - FREE_TEXT))
def test_a_malformed_setting_stops_the_bot_and_is_named(name):
    assert name in call("serve", env=EVERY_SETTING | {name: "Not Valid"}).error(2)


def test_the_chart_keeps_its_defaults():
    today = yaml.safe_load((DEPLOY / "chart/values.yaml").read_text())
    assert lost(CHART["defaults"], today) == {}


@pytest.mark.parametrize("name", CHART["examples"])
def test_chart_values_have_the_effects_that_they_had(name):
    example = CHART["examples"][name]
    today = rendered(example["values"])
    assert set(example["effects"]) - today == set()
    if example["values"]["priorityClass"].get("create") is False:
        assert not any(line.startswith("PriorityClass") for line in today)
