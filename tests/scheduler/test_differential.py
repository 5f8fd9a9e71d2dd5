from tests.lab import FILTERS
from tests.scheduler.differential import Tally, bare_lab, check_cluster


def test_every_filter_agrees_with_the_scheduler_on_every_node(pytestconfig):
    tally = Tally()
    with bare_lab(pytestconfig.getoption("--kubernetes")) as lab:
        for seed in range(4):
            check_cluster(lab, seed, tally)
    assert tally.disagreements == []
    one_sided = [name for name in FILTERS if tally.refused[name] in (0, tally.pairs)]
    assert one_sided == []
