"""Every case, from its recorded snapshot. `tests/scheduler` stages the same cases for real."""

import pytest

from diagnosis import diagnose
from tests.scheduler.judge import CASES, load, recorded, unmet_expectations


@pytest.mark.parametrize("name", CASES)
def test_the_report_meets_the_expectations(name):
    assert list(unmet_expectations(diagnose(*recorded(name)), load(name))) == []
