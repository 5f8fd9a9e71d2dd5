"""Fixtures for every test. Nothing is installed or started until a test asks for the lab."""

import gc
import logging
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.bot.process import Bot
from tests.lab import DEFAULT_VERSION, Lab, Unavailable
from tests.lab.audit import unsafe_servers
from tests.lab.servers import THRIFTY_GO
from tests.ordering import Scheduling, rank
from tests.slack_standin import Slack

GOLDEN = Path(__file__).with_name("golden") / "expected"
WITHOUT_SERVERS = [Path(__file__).with_name(name) for name in ("engine", "golden", "timelines")]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kubernetes", default=DEFAULT_VERSION, help="a release on conda-forge")
    parser.addoption("--update-golden", action="store_true", help="rewrite tests/golden/expected")
    slow = "delay each call to Slack by these seconds, to find tests that do not wait"
    parser.addoption("--slow-slack", type=float, default=0.0, help=slow)


def pytest_configure(config):
    Slack.delay = config.getoption("--slow-slack")
    Bot.in_tests = True
    os.environ.update(THRIFTY_GO)
    # The usual threshold, 700, has the collector walk the engine's objects again and again.
    gc.set_threshold(50_000)


def pytest_xdist_make_scheduler(config, log):
    return Scheduling(config, log) if config.getoption("dist") == "loadfile" else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=rank)


def pytest_collection_finish():
    gc.freeze()


_audited = set()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Audit the servers while they run: once for each file's set of fixtures, as it is slow."""
    result = yield
    scene = item.path, frozenset(item.fixturenames)
    if scene not in _audited and not any(map(item.path.is_relative_to, WITHOUT_SERVERS)):
        _audited.add(scene)
        assert list(unsafe_servers()) == []
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    return _no_skips_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr[2]}"
    return report


def _process_state():
    loggers = logging.root.manager.loggerDict.items()
    return {
        "silenced loggers": {name for name, each in loggers if getattr(each, "disabled", False)},
        "garbage collection": gc.isenabled(),
        "directory": Path.cwd(),
        "environment": {**os.environ, "PYTEST_CURRENT_TEST": ""},
    }


@pytest.fixture(autouse=True)
def leaves_the_process_as_it_was():
    """Otherwise a later test fails, and only when chance gives it to the same worker."""
    before = _process_state()
    yield
    assert _process_state() == before


@pytest.fixture(scope="session")
def session_lab(request):
    """The one control plane of the test run. For fixtures that outlast a test."""
    with Lab(request.config.getoption("--kubernetes")) as running:
        yield running


@pytest.fixture
def lab(session_lab):
    """The control plane with no nodes or workloads, and emptied again afterwards."""
    with session_lab.scratch():
        yield session_lab


@pytest.fixture
def golden(request):
    """Compare text with a file in `golden/expected/`, or with `--update-golden` write it there."""

    def compare(name, text):
        path = GOLDEN / name
        if request.config.getoption("--update-golden"):
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8"), "if this is intended: make golden"

    return compare
