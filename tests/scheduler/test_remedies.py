"""Verified remedies, run with real kubectl: the workload must end up running."""

from collections import Counter

import pytest

from tests.scheduler.judge import load
from tests.scheduler.remedy_trials import try_incident
from tests.scheduler.staging import staged

SEEDS = range(8, 16)
EDITS = [
    ("label-node", "selector-label-missing"),
    ("remove-taint", "taint"),
    ("add-toleration", "toleration-wrong-effect"),
    ("uncordon", "cordoned"),
    ("set-resources", "limits-become-requests"),
    ("set-resources", "init-container-request"),
    ("set-resources", "limit-range-max-blocks-recreation"),
    ("set-resources", "quota-stops-creation"),
    ("edit-placement", "selector-letter-case"),
    ("edit-placement", "affinity-peer-in-other-namespace"),
    ("edit-placement", "spread-counts-tainted-node"),
    ("rollout-strategy", "rollout-blocked-by-own-anti-affinity"),
    ("scale", "anti-affinity-too-many-replicas"),
    ("rollback", "bad-rollout"),
    ("delete-pod", "statefulset-template-fixed-pod-stale"),
    ("add-toleration", "three-blockers-on-one-node"),
]


@pytest.mark.parametrize(("kind", "case"), EDITS)
def test_each_kind_of_edit_cures(session_lab, kind, case):
    with staged(session_lab, load(case)) as target:
        assert not target.is_running()
        offered = [r for r in target.report().remedies if r.verified and kind in r.kinds]
        assert offered
        assert target.cure_with(offered[0].commands) is None


def test_every_verified_remedy_cures_a_random_incident(session_lab):
    tally = Counter()
    assert [fault for seed in SEEDS for fault in try_incident(session_lab, seed, tally)] == []
    assert tally["remedies"] >= 4
