import pytest

from tests.lab import FILTERS
from tests.scheduler import preemptions
from tests.scheduler.comparison import DEVICES
from tests.scheduler.differential import Tally, bare_lab, check_cluster


@pytest.fixture(scope="module")
def bare(pytestconfig):
    with bare_lab(pytestconfig.getoption("--kubernetes")) as lab:
        yield lab


def test_every_filter_agrees_with_the_scheduler_on_every_node(bare):
    tally = Tally()
    for seed in range(4):
        check_cluster(bare, seed, tally)
    assert tally.disagreements == []
    one_sided = [name for name in FILTERS if tally.refused[name] in (0, tally.pairs)]
    assert one_sided == ([] if bare.has_devices else [DEVICES])
    if bare.has_devices:
        devices = tally.devices
        assert min(devices.allowed, devices.refused) >= 100
        assert devices.aborted_pods >= 2
        assert devices.unchecked_pods.total() <= devices.pods / 10


def test_preemption_takes_the_node_and_the_victims_that_the_scheduler_takes(bare):
    tally = preemptions.Tally()
    for seed in range(8):
        preemptions.check_cluster(bare, seed, tally)
    assert tally.disagreements == []
    assert min(tally.preempted, tally.not_preempted) >= 40
    assert all(tally.by_victims[size] for size in (1, 2, 3))
