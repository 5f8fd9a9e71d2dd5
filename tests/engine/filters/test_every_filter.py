import re
from importlib import import_module

import pytest

from diagnosis.scheduling.filters.run import FILTERS


@pytest.mark.parametrize("name", FILTERS)
def test_it_has_a_table_with_passes_and_refusals(name):
    module = re.sub(r"(?=[A-Z])", "_", name).lower()
    cases = import_module(f"{__package__}.test{module}").CASES.values()
    verdicts = {bool(blockers) for case in cases for blockers in case.expected[0].values()}
    assert verdicts == {False, True}
