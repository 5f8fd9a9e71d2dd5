"""Every case, staged. `python -m tests.scheduler.judge` also runs their remedies."""

import pytest

from tests.scheduler.judge import STAGED, faults_of_report, load


@pytest.mark.parametrize("name", STAGED)
def test_the_report_is_right(session_lab, name):
    assert faults_of_report(session_lab, load(name)) == []
