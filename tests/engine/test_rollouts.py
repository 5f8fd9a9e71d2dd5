"""Remedies whose worth depends on how a controller replaces pods."""

import pytest

from tests.engine.scenes import (
    ago,
    anti_affinity,
    deployment,
    event,
    explain,
    pending,
    remedy,
    stateful_set,
    verified,
)
from tests.lab.builders import ZONE, node, resource, workload

WEB = "Deployment/web"


@pytest.mark.parametrize(("version", "proved"), [("v1.30.3", True), ("v1.34.3", False)])
def test_a_pod_that_the_scheduler_would_leave_asleep_is_no_proof(version, proved):
    web = deployment({"spec": anti_affinity("web"), "on": ["a", "b", None]})
    report = explain(WEB, node("a"), node("b"), web, server_version=version)
    assert remedy(report, "edit-placement").verified == proved
    assert ["scale"] in verified(report)


def test_a_revision_that_admission_would_now_refuse_is_no_help():
    old = {"spec": {"priorityClassName": "retired"}, "on": []}
    web = deployment(old, {"requests": {"cpu": 9}, "on": [None]}, replicas=1)
    rollback = explain(WEB, node("a"), web).rollback
    assert not rollback.helps
    assert "PriorityClass retired does not exist" in rollback.reason


def test_scaling_a_stateful_set_names_the_running_pod_that_it_stops():
    parallel = {"podManagementPolicy": "Parallel"}
    db = stateful_set({"requests": {"cpu": 3}, "on": [None, "a", "b"]}, workload=parallel)
    assert (
        "It stops db-2."
        in remedy(explain("StatefulSet/db", node("a"), node("b"), db), "scale").risk
    )


def test_a_rollout_deadlocked_over_a_read_write_once_volume():
    modes = {"accessModes": ["ReadWriteOnce"]}
    volume = resource("v1", "PersistentVolume", "disk", spec=modes | {"csi": {"driver": "d"}})
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claim = resource(
        "v1", "PersistentVolumeClaim", "data", "default",
        metadata=bound, spec=modes | {"volumeName": "disk"},
    )  # fmt: skip
    mounts = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
    web = deployment({"on": ["a"]}, {"image": "app:2", "on": ["b"]}, spec=mounts)
    web[-1]["status"] = {"phase": "Pending"}
    report = explain(WEB, node("a"), node("b"), volume, claim, web)
    assert "That is its own old pod" in report.summary
    assert report.outlook.clears is False
    assert not remedy(report, "rollout-strategy").verified


def test_a_free_node_is_blamed_before_the_replicas_that_keep_each_other_apart():
    web = deployment({"spec": anti_affinity("web"), "requests": {"cpu": 1}, "on": ["a", "b", None]})
    report = explain(WEB, node("a"), node("b"), node("c", cpu="500m"), web)
    assert [cause.code for cause in report.causes] == ["insufficient-resource", "pod-anti-affinity"]
    assert "On 2 other nodes: pod anti-affinity." in report.summary


def test_a_node_edit_that_restarts_nothing_is_offered_to_replicas_that_fill_their_nodes():
    web = deployment({"spec": anti_affinity("web"), "on": ["a", "b", None]})
    tainted_later = [node(name, taints=["t:NoSchedule"]) for name in "bc"]
    report = explain(WEB, node("a"), tainted_later, web)
    assert ["remove-taint"] in verified(report)


def test_a_request_is_lowered_no_further_than_the_rollout_needs():
    report = explain(WEB, node("a"), deployment({"requests": {"cpu": "2500m"}, "on": ["a", None]}))
    (alone,) = (each for each in report.remedies if each.kinds == ["set-resources"])
    assert "--requests=cpu=750m " in alone.commands[0]


def test_an_undo_that_creates_no_pod_needs_no_admission():
    web = deployment({"on": ["a"]}, {"spec": {"serviceAccountName": "gone"}, "on": []})
    web[-1]["spec"]["replicas"] = 1
    failure = {"type": "ReplicaFailure", "status": "True", "message": 'no serviceaccount "gone"'}
    web[0]["status"] = {"conditions": [failure]}
    report = explain(WEB, node("a"), web)
    assert (report.causes[0].code, verified(report)) == ("admission", [["rollback"]])


def test_scaling_completes_a_cure_that_cannot_place_every_replica():
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    web = deployment({"container": port, "on": [None, None]})
    assert ["remove-taint", "scale"] in verified(
        explain(WEB, node("a", taints=["t:NoSchedule"]), web)
    )


@pytest.mark.parametrize(("ready", "proved"), [("True", True), ("Unknown", False)])
def test_a_pod_on_an_unreachable_node_never_lets_go_of_its_zone(ready, proved):
    web = deployment({"spec": anti_affinity("web", ZONE), "on": ["a", None]}, replicas=1)
    web[1]["spec"]["replicas"] = 1
    web[2]["metadata"]["deletionTimestamp"] = ago(9)
    nodes = [node("a", zone="z", ready=ready, pods=0), node("b", zone="z", taints=["t:NoSchedule"])]
    assert (["remove-taint"] in verified(explain(WEB, nodes, web))) == proved


def test_an_old_pod_that_may_win_the_opened_node_spoils_the_proof():
    strategy = {"strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 1}}}
    revisions = {"on": [None]}, {"spec": anti_affinity("web"), "on": [None, None]}
    web = deployment(*revisions, replicas=2, workload=strategy)
    report = explain(WEB, node("a", cordoned=True), web)
    assert "5 minutes" in remedy(report, "edit-placement").unproved


def test_opening_a_node_first_can_strand_a_stateful_sets_next_ordinal():
    db = stateful_set({"requests": {"cpu": 3}, "on": [None]}, replicas=2)
    cluster = [node("a", taints=["t:NoSchedule"]), pending("rival", requests={"cpu": 2})]
    proved = verified(explain("StatefulSet/db", cluster, db))
    assert ["add-toleration", "set-resources", "delete-pod"] in proved
    assert all("remove-taint" not in kinds for kinds in proved)


def test_a_stateful_set_that_cannot_advance_between_the_commands_is_proved():
    db = stateful_set({"spec": {"nodeSelector": {"disk": "SSD"}}, "on": [None]}, replicas=2)
    only = node("a", taints=["t:NoSchedule"], labels={"disk": "ssd"})
    proved = verified(explain("StatefulSet/db", only, db))
    assert ["remove-taint", "edit-placement", "delete-pod"] in proved


def test_an_old_pod_that_beats_a_daemon_to_the_opened_node_needs_a_deeper_cut():
    agent = workload("DaemonSet", name="agent", namespace="system", requests={"cpu": 2})
    web = deployment({"requests": {"cpu": 3}, "on": [None]})
    report = explain(WEB, node("a", taints=["t:NoSchedule"]), web, agent)
    assert "--requests=cpu=1 " in remedy(report, "remove-taint").commands[1]


def test_a_proof_holds_wherever_other_waiting_pods_land():
    """With one rival on each node, the small node fills and the spread then blocks the large."""
    nodes = [
        node(name, cpu=cpu, labels={ZONE: name}, taints=["spot:NoSchedule"])
        for name, cpu in (("a", 8), ("b", 4))
    ]
    rule = {
        "maxSkew": 1,
        "minDomains": 4,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    shared = {"requests": {"cpu": 1}, "spec": {"topologySpreadConstraints": [rule]}}
    web = deployment({"on": [None] * 3}, {"image": "app:2", "on": [None]}, **shared)
    rivals = [pending(f"rival-{number}", requests={"cpu": 3}) for number in range(2)]
    remedies = explain(WEB, nodes, web, rivals).remedies
    untainting = [each.title for each in remedies if each.verified and "remove-taint" in each.kinds]
    assert untainting and all("in place" in title for title in untainting if "minDomains" in title)


@pytest.mark.parametrize("stated", [{}, {"maxUnavailable": "25%", "maxSurge": "25%"}])
def test_a_percentage_that_rounds_to_no_pod_is_shown_as_kubectl_shows_it(stated):
    strategy = {"strategy": {"rollingUpdate": stated}}
    revisions = {"on": ["a", "b"]}, {"image": "app:2", "on": [None]}
    web = deployment(*revisions, replicas=2, spec=anti_affinity("web"), workload=strategy)
    summary = explain(WEB, node("a"), node("b"), web).summary
    assert "maxUnavailable is 25%, which rounds to 0 pods, so none" in summary


@pytest.mark.parametrize(("minutes", "code"), [(1, "admission"), (30, "quota")])
def test_a_later_refusal_comes_before_the_one_that_the_condition_keeps(minutes, code):
    web = deployment({"on": []}, replicas=1)
    first = {"type": "ReplicaFailure", "status": "True", "lastTransitionTime": ago(20)}
    web[0]["status"] = {"conditions": [first | {"message": "is forbidden: exceeded quota: q"}]}
    web[1]["spec"]["replicas"] = 1
    said = event("", "FailedCreate", 'is forbidden: no serviceaccount "gone"', minutes)
    said["involvedObject"] = {"kind": "ReplicaSet", "name": web[1]["metadata"]["name"]}
    older = said | event("", "FailedCreate", "an earlier refusal", 40)
    report = explain(WEB, node("a"), web, said, older | {"involvedObject": said["involvedObject"]})
    assert report.causes[0].code == code and "earlier" not in str(report.events)
