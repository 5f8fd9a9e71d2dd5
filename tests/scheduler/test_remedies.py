"""Verified remedies, run with real kubectl: the workload must end up running."""

from collections import Counter

import pytest

from diagnosis.model.quantity import quantity
from diagnosis.remedies.advice import WORK
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.edits import SetResources
from diagnosis.simulation.simulator import simulate
from tests.lab import resource
from tests.scheduler.judge import load
from tests.scheduler.reading import snapshot_of
from tests.scheduler.remedy_trials import try_incident
from tests.scheduler.staging import staged

# In 2299 a full quota stops a StatefulSet's rollout, and in 3064 its old pods stop a DaemonSet's.
SEEDS = [*range(8, 16), 2299, 3064]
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


@pytest.mark.parametrize(
    ("kind", "spec"),
    [("DaemonSet", {}), ("StatefulSet", {"podManagementPolicy": "Parallel", "replicas": 3})],
)
def test_a_controller_replaces_no_pod_while_another_is_refused(session_lab, kind, spec):
    """Three small pods would fit in the quota, but the two large ones never make way."""
    hard = {"hard": {"requests.cpu": "2"}}
    steps = [
        *({"node": {"name": name}} for name in "abc"),
        {"create": resource("v1", "ResourceQuota", "budget", "default", spec=hard)},
        {"workload": {"kind": kind, "name": "web", "requests": {"cpu": 1}, "workload": spec}},
    ]
    with staged(session_lab, {"steps": steps, "target": f"{kind.lower()}/web"}) as target:
        smaller = SetResources(target.ref, "cpu", {("app", "requests"): quantity("500m")})
        assert not simulate(snapshot_of(session_lab), [smaller], Budget(WORK)).fits

        session_lab.shell(f"kubectl set resources {target.ref} --requests=cpu=500m")
        session_lab.settle()

        asked = [pod["spec"]["containers"][0]["resources"]["requests"] for pod in target.pods()]
        assert asked == [{"cpu": "1"}] * 2
