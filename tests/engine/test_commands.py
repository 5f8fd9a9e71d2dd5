"""A command must reach the cluster that was diagnosed, even from the middle of a sentence."""

import re

import msgspec
import pytest

from diagnosis import NOT_IN_FILES, Options, diagnose
from tests.engine.scenes import explain
from tests.lab.builders import workload
from tests.scheduler.judge import CASES, recorded

IN_PROD = Options(context="prod")


def texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts(each)


@pytest.mark.parametrize("name", CASES)
def test_every_command_names_the_context(name):
    report = diagnose(*recorded(name), IN_PROD)
    for text in texts(msgspec.to_builtins(report.as_json())):
        commands = re.findall(r"\b(?:kubectl|helm) [a-z]", text)
        assert len(commands) == len(re.findall(r"--(?:kube-)?context prod\b", text)), text


@pytest.mark.parametrize("reason", [NOT_IN_FILES, "forbidden by RBAC"])
def test_pods_that_were_not_read_are_not_called_missing(reason):
    web = workload(name="web", replicas=2)
    report = explain("Deployment/web", web, options=IN_PROD, unread={"Pod": reason})
    assert (report.health.headline, report.health.stuck) == ("its pods were not read", 0)
    advice = re.search("dump holds no pods.*kubectl get all.* --context prod$", report.summary)
    assert bool(advice) == (reason == NOT_IN_FILES)
