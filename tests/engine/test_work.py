"""How the work grows with the cluster."""

import pytest

from benchmarks import shapes
from diagnosis import Options, diagnose, interruptible, stuck_subjects
from diagnosis.scheduling.filters.run import Checks
from tests.engine.scenes import NOW
from tests.engine.work import counted


def explain(snapshot):
    return diagnose(snapshot, shapes.TARGET, NOW)


def list_all(snapshot):
    briefly = Options(remedies=False)
    return [diagnose(snapshot, ref, NOW, briefly) for ref in stuck_subjects(snapshot)]


@pytest.mark.parametrize("work", [explain, list_all])
@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_ten_times_the_size_takes_at_most_twelve_times_the_work(shape, work):
    small, large = (counted(work, shapes.snapshot(shape, size))[1] for size in (20, 200))
    assert large <= 12 * small


def test_a_list_runs_the_filters_once_for_each_kind_of_pod(monkeypatch):
    tried, findings = [], Checks.findings
    monkeypatch.setattr(Checks, "findings", lambda *both: tried.append(1) or findings(*both))
    snapshot = shapes.snapshot(shapes.many, 40)
    assert len(list_all(snapshot)) == 41
    # The seven sizes, and the target's.
    assert len(tried) <= 8 * len(snapshot.nodes)


def test_a_long_report_can_be_held_up_often():
    snapshot, checkpoints = shapes.snapshot(shapes.anti, 100), []
    with interruptible(lambda: checkpoints.append(1)):
        _, made = counted(explain, snapshot)
    assert made / len(checkpoints) < 2000
