"""Anyone who can scale a workload can ask for a million pods. That must cost no more work."""

import pytest

from diagnosis import Ref, diagnose
from diagnosis.model.kueue import QUEUE_LABEL
from diagnosis.remedies import advice
from diagnosis.simulation import cluster
from diagnosis.simulation.budget import Budget, Exhausted
from tests.engine.add_ons import cluster_queue, local_queue
from tests.engine.forecasts import codes, forecast, only, verdicts
from tests.engine.scenes import (
    NOW,
    deployment,
    owned,
    pending,
    remedy,
    running,
    snapshot_of,
    stateful_set,
    verified,
)
from tests.engine.work import counted
from tests.lab.builders import node, resource, workload

MILLION = 1_000_000
ONE_CORE = {"requests": {"cpu": 1}}


def quota(pods, used):
    hard, status = {"hard": {"pods": pods}}, {"used": {"pods": used}}
    return resource("v1", "ResourceQuota", "q", "default", spec=hard, status=status)


def scaled_deployment(replicas, on):
    top, made, *pods = deployment({"on": on, **ONE_CORE}, replicas=replicas)
    made["spec"]["replicas"] = replicas
    return [top, made, *pods]


def scaled_job(replicas, on):
    job, like = workload("Job", name="web", replicas=replicas, **ONE_CORE), {"app": "web"}
    pods = [
        running(f"web-{number}", place, labels=like, **ONE_CORE)
        if place
        else pending(f"web-{number}", labels=like, **ONE_CORE)
        for number, place in enumerate(on)
    ]
    return [job, *(owned(each, job) for each in pods)]


def scaled_stateful_set(policy):
    spec = {"podManagementPolicy": policy}
    return lambda replicas, on: stateful_set(
        {"on": on, **ONE_CORE}, name="web", replicas=replicas, workload=spec
    )


SCALED = {
    "Deployment": scaled_deployment,
    "Job": scaled_job,
    "ordered": scaled_stateful_set("OrderedReady"),
    "parallel": scaled_stateful_set("Parallel"),
}
OBSTACLES = {
    "quota": ([quota(3, 3), node("a")], ["a"] * 3),
    "insufficient-resource": ([node("a", cpu=3)], ["a"] * 3 + [None]),
}


def explained(around, objects, **limit):
    snapshot, ref = snapshot_of(around, objects), Ref(objects[0]["kind"], "default", "web")
    return counted(diagnose, snapshot, ref, NOW, **limit)


def compared(around, build):
    """Return the report for a million replicas, if it takes at most thrice the work of 1,000."""
    _, usual = explained(around, build(1000))
    return explained(around, build(MILLION), most=3 * usual)[0]


@pytest.mark.parametrize("code", OBSTACLES)
@pytest.mark.parametrize("kind", SCALED)
def test_a_million_replicas_get_their_cause_and_the_way_back(kind, code):
    around, on = OBSTACLES[code]
    report = compared(around, lambda replicas: SCALED[kind](replicas, on))
    assert report.causes[0].code == code
    assert verified(report) == ([] if kind == "Job" else [["scale"]])


def test_with_room_for_them_all_a_larger_quota_is_not_called_proved():
    around = [quota(3, 3), node("a", cpu=2 * MILLION, pods=2 * MILLION)]
    report = compared(around, lambda replicas: scaled_deployment(replicas, ["a"] * 3))
    raised = remedy(report, "raise-quota")
    assert not raised.fits and "work limit" in raised.unproved


def test_a_rollback_of_a_million_replicas_is_judged():
    revisions = {"on": ["a"], **ONE_CORE}, {"on": [None], "requests": {"cpu": 50}}
    report = compared([node("a")], lambda replicas: deployment(*revisions, replicas=replicas))
    assert not report.rollback.helps and "would not fit" in report.rollback.reason


def test_a_million_replicas_never_fit_their_queue():
    gated = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
    revision = {"on": [None], "labels": {QUEUE_LABEL: "team"}, "spec": gated, **ONE_CORE}
    around = [node("a"), local_queue(), cluster_queue(10, 10)]
    report = compared(around, lambda replicas: deployment(revision, replicas=replicas))
    assert "needs 1000000 cpu at once" in report.summary


def test_the_work_has_a_ceiling(monkeypatch):
    given = []
    monkeypatch.setattr(advice, "Budget", lambda work, _: given.append(work) or Budget(1000))
    for replicas in (10_000, MILLION):
        explained([node("a", cpu=3)], scaled_deployment(replicas, ["a"] * 3 + [None]))
    assert max(given) == given[0]


def autoscaler(least, most):
    target = {"kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return resource("autoscaling/v2", "HorizontalPodAutoscaler", "web", "default", spec=spec)


def checked(*manifests, **limit):
    return counted(forecast, [node("a")], *manifests, **limit)


def test_an_autoscalers_minimum_of_a_million_is_stuck():
    web = workload(name="web", **ONE_CORE)
    _, usual = checked(web, autoscaler(1000, 1000))
    found = only(checked(web, autoscaler(MILLION, MILLION), most=3 * usual)[0])
    assert (found.verdict, codes(found)) == ("stuck", ["insufficient-resource"])
    assert "Only 4 of its 1000000 pods" in found.summary and "minReplicas" in found.summary


def test_an_autoscalers_maximum_of_a_million_gets_its_warning():
    found = only(forecast([node("a")], workload(name="web", **ONE_CORE), autoscaler(1, MILLION)))
    assert "room for only 4" in found.warnings[0]


def test_twenty_deployments_of_ten_thousand_are_stuck():
    manifests = [workload(name=f"w{n}", replicas=10_000, **ONE_CORE) for n in range(20)]
    found, _ = checked(*manifests, most=20_000_000)
    assert [*verdicts(found).values()] == ["stuck"] * 20


def test_a_run_stops_at_its_limit_of_new_pods_but_a_rollout_adds_none(monkeypatch):
    monkeypatch.setattr(cluster, "MOST_NEW_PODS", 20)
    large = [node("a", pods=200)]
    assert only(forecast(large, workload(name="web", replicas=21))).verdict == "unknown"
    rollout = workload(name="web", replicas=40, image="new")
    assert only(forecast([*large, deployment({"on": ["a"] * 40})], rollout)).verdict == "fits"


def test_spreading_pods_takes_work_in_proportion_to_them():
    def work(replicas):
        nodes = [node(f"n{number}") for number in range(20)]
        found, made = counted(forecast, nodes, workload(name="web", replicas=replicas))
        assert found.verdict == "fits"
        return made

    assert work(2000) < 2.2 * work(1000)


def test_pods_that_were_never_simulated_may_still_take_a_neighbours_quota():
    huge = workload(name="huge", replicas=5000, requests={"cpu": 50})
    found = forecast([node("a"), quota(2000, 0)], huge, workload(name="small"))
    assert verdicts(found) == {"huge": "stuck", "small": "unknown"}


def test_budgets_within_one_share_its_limit():
    whole = Budget(10)
    Budget(8, whole).spend(8)
    with pytest.raises(Exhausted):
        Budget(8, whole).spend(3)
