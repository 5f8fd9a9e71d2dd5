"""The tangled cases. `python -m tests.scheduler.judge` takes them all, and runs their remedies."""

import pytest

from tests.scheduler.judge import CASES, faults_of_report, load


@pytest.mark.parametrize("name", [n for n, path in CASES.items() if path.parent.name == "field"])
def test_the_report_is_right(session_lab, name):
    assert faults_of_report(session_lab, load(name)) == []
