"""Forecasts of random changes, each then done for real."""

from collections import Counter

from tests.scheduler.forecast_trials import try_change
from tests.scheduler.random_changes import generate

SEEDS = range(10)


def test_no_forecast_is_wrong(session_lab):
    tally = Counter()
    assert [fault for seed in SEEDS for fault in try_change(session_lab, seed, tally)] == []
    assert tally["workloads fits"] and tally["workloads stuck"]
    assert {key for seed in SEEDS for key in generate(seed)} >= {"manifests", "drain", "lose"}
