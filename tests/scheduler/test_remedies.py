"""Verified remedies, run with real kubectl: the workload must end up running."""

from collections import Counter

import pytest

from diagnosis.model.quantity import quantity
from diagnosis.remedies.advice import WORK
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.edits import SetResources
from diagnosis.simulation.simulator import simulate
from tests.lab import node, resource, wait_for
from tests.scheduler.judge import FENCE, load
from tests.scheduler.reading import snapshot_of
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
    ("scale-neighbour", "load-test-took-the-room"),
    ("raise-quota", "quota-is-full"),
    ("set-priority", "node-agent-without-priority"),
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


def run_first(lab, report, kind):
    assert kind in report.remedies[0].kinds and not report.remedies[0].verified
    lab.shell("\n".join(report.remedies[0].commands))
    lab.settle()


def test_a_cron_job_is_corrected_and_its_stuck_run_deleted(session_lab):
    case = load("cronjob-fixed-but-old-job-blocks-it")
    case["steps"][-1] = {"run": "kubectl create job old --from=cronjob/nightly-export"}
    with staged(session_lab, case | {"target": "cronjob/nightly-export"}) as target:
        corrected = next(r for r in target.report().remedies if "edit-placement" in r.kinds)
        session_lab.shell("\n".join(corrected.commands))
        session_lab.shell("kubectl create job new --from=cronjob/nightly-export")

        def pods():
            return [(p["metadata"]["name"][:3], p["status"]["phase"]) for p in session_lab.pods()]

        assert [job["metadata"]["name"] for job in session_lab.list("batch/v1", "Job")] == ["new"]
        wait_for("the new run", lambda: ("new", "Running") in pods())


def test_a_cron_job_is_suspended(session_lab):
    with staged(session_lab, load("cronjob-backlog-and-an-idle-gpu-node")) as target:
        run_first(session_lab, target.report(), "suspend")
        assert session_lab.list("batch/v1", "CronJob")[0]["spec"]["suspend"]
        assert session_lab.list("batch/v1", "Job") == []


def test_a_dead_node_is_fenced(session_lab):
    with staged(session_lab, load("statefulset-pod-on-a-dead-node")) as target:
        run_first(session_lab, target.report(), "fence-node")
        taints = session_lab.get(node("a"))["spec"]["taints"]
        assert {"key": FENCE, "value": "nodeshutdown", "effect": "NoExecute"} in taints


def test_a_rollout_is_aborted_through_its_status(session_lab):
    rollout = resource("argoproj.io/v1alpha1", "Rollout", "checkout", "default")
    with staged(session_lab, load("canary-is-stuck-and-stable-serves")) as target:
        report = target.report()
        session_lab.define("argoproj.io/v1alpha1", "Rollout")
        session_lab.create(rollout)
        session_lab.shell(report.remedies[0].commands[0])
        assert session_lab.get(rollout)["status"] == {"abort": True}
