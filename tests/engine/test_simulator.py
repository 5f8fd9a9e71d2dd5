"""The simulator by itself: a snapshot and edits go in, and an outcome comes out."""

import pytest

from diagnosis import Ref
from diagnosis.model.quantity import quantity
from diagnosis.model.selectors import Taint
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import (
    AddNode,
    AddToleration,
    DeletePods,
    LabelNodes,
    NodeModel,
    RemoveTaint,
    Scale,
    SetResources,
    Uncordon,
    by_command,
)
from diagnosis.simulation.simulator import nodes_needed, simulate
from diagnosis.workloads.state import WorkloadState
from tests.engine.scenes import deployment, explain, pending, remedy, snapshot_of
from tests.lab.builders import ZONE, node, resource, workload

WEB, LOAD = (Ref("Deployment", "default", name) for name in ("web", "load"))
TAINT = Taint("t", effect="NoSchedule")


def run(objects, *edits, follow=(WEB,), work=1_000_000):
    snapshot = snapshot_of(*objects)
    states = [WorkloadState(snapshot, snapshot.lookup(ref)) for ref in follow]
    return simulate(snapshot, edits, Budget(work), states)


def placed(outcome):
    return {ref.name: len(each.placed) for ref, each in outcome.workloads.items()}


def web(*on, cpu=2, **options):
    return deployment({"requests": {"cpu": cpu}, "on": list(on)}, **options)


def test_without_edits_a_stuck_workload_stays_stuck():
    outcome = run([node("a"), web("a", "a", None)])
    assert (outcome.fits, outcome.workloads[WEB].stuck.name) == (False, "web-h1-2")


@pytest.mark.parametrize(("replicas", "fits"), [(0, True), (1, True), (2, False)])
def test_an_edit_to_one_workload_makes_room_for_another(replicas, fits):
    outcome = run([node("a"), web(None), web("a", "a", name="load")], Scale(LOAD, replicas))
    assert outcome.fits == fits
    assert placed(outcome) == {"web": int(fits), "load": replicas}


def test_two_workloads_that_each_fit_alone_do_not_fit_together():
    cluster = [node("a"), web("a", cpu=1), web("a", cpu=1, name="load")]
    assert run(cluster, Scale(WEB, 3)).fits
    assert run(cluster, Scale(LOAD, 3)).fits
    assert not run(cluster, Scale(WEB, 3), Scale(LOAD, 3)).fits


def test_workloads_of_one_namespace_share_its_quota():
    quota = resource(
        "v1", "ResourceQuota", "q", "default",
        spec={"hard": {"pods": 3}}, status={"used": {"pods": 2}},
    )  # fmt: skip
    cluster = [node("a", cpu=16), quota, web("a"), web("a", name="load")]
    assert run(cluster, Scale(WEB, 2)).fits
    refused = run(cluster, Scale(WEB, 2), Scale(LOAD, 2)).workloads[LOAD]
    assert [fault.quota for fault in refused.faults] == ["q"]


def test_edits_to_several_nodes_and_workloads_together():
    nodes = [node("a", cordoned=True), node("b", taints=[str(TAINT)]), node("c")]
    on_ssd = web(None, None, cpu=3, spec={"nodeSelector": {"disk": "ssd"}})
    cluster = [nodes, on_ssd, web(None, cpu=9, name="load", spec={"nodeSelector": {"n": "c"}})]
    edits = [
        SetResources(LOAD, "cpu", {("app", "requests"): quantity("4")}),
        AddToleration(WEB, TAINT),
        Uncordon(("a",)),
        LabelNodes(("a", "b"), "disk", "ssd"),
        LabelNodes(("c",), "n", "c"),
    ]
    assert placed(run(cluster, *edits)) == {"web": 2, "load": 1}
    for left_out in edits:
        assert not run(cluster, *(e for e in edits if e is not left_out), follow=(WEB, LOAD)).fits


def test_an_added_node_gets_its_daemons_and_other_waiting_pods_first():
    cluster, added = [node("a"), web("a", None, cpu=3)], AddNode("b", NodeModel("a"))
    assert run(cluster, added).workloads[WEB].replicas[1].node == "b"
    agent = workload("DaemonSet", name="agent", requests={"cpu": 2})
    assert not run([*cluster, agent], added).fits
    assert not run([*cluster, pending("other", requests={"cpu": 2})], added).fits


def test_the_snapshot_that_goes_in_is_unchanged():
    snapshot = snapshot_of(node("a", taints=[str(TAINT)]), web(None))
    before = list(snapshot.objects())
    assert simulate(snapshot, [RemoveTaint(("a",), TAINT), Scale(WEB, 2)], Budget(10**6)).fits
    assert list(snapshot.objects()) == before


def test_an_edit_to_an_unknown_workload_is_an_error():
    with pytest.raises(LookupError, match="deployment/load"):
        run([node("a"), web("a")], Scale(LOAD, 1))


def test_the_work_is_bounded():
    with pytest.raises(Exhausted):
        run([node("a"), web("a")], Scale(WEB, 1_000_000), work=10_000)


def test_commands_run_nodes_first_and_deletions_last():
    delete, scale, open_a = DeletePods(WEB, ("p",)), Scale(WEB, 1), Uncordon(("a",))
    tolerate, other = AddToleration(WEB, TAINT), Scale(LOAD, 1)
    commands = by_command([delete, scale, other, open_a, tolerate])
    assert commands == [[open_a], [scale, tolerate], [other], [delete]]


def test_a_remedy_has_the_edits_that_were_proved():
    cluster = [node("a", taints=[str(TAINT)]), web(None)]
    fix = remedy(explain("Deployment/web", *cluster), "remove-taint")
    assert fix.edits == (RemoveTaint(("a",), TAINT),)


def nodes_to_add(*objects):
    return remedy(explain("Deployment/web", *objects), "add-capacity").edits


def test_new_nodes_are_counted_for_the_whole_rollout():
    large = {"requests": {"cpu": 4}, "spec": {"nodeSelector": {"pool": "new"}}}
    rollout = deployment({"on": ["a", "a", "a"]}, {**large, "on": [None]})
    added = nodes_to_add(node("a"), rollout)
    assert len(added) == 3
    assert run([node("a"), rollout], *added).fits
    assert not run([node("a"), rollout], *added[:2]).fits


def test_one_node_can_open_the_others_under_a_spread_rule():
    rule = {"topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"app": "web"}}
    spread = web("a", *[None] * 5, cpu=1, spec={"topologySpreadConstraints": [rule]})
    down = node("b", zone="y", ready="False", taints=["node.kubernetes.io/not-ready:NoSchedule"])
    (added,) = nodes_to_add(node("a", zone="x"), down, spread)
    assert added.model.like == "b"


def test_new_nodes_are_counted_for_a_pod_that_another_scheduler_refused():
    assert len(nodes_to_add(node("a"), web("a", "a", None, spec={"schedulerName": "packer"}))) == 1


def test_many_new_nodes_are_counted_exactly():
    snapshot = snapshot_of(node("a"), web("a", "a", *[None] * 1001))
    follow = [WorkloadState(snapshot, snapshot.lookup(WEB))]
    added, outcome = nodes_needed(snapshot, [NodeModel("a")], Budget(300_000), follow)
    assert (len(added), outcome.fits) == (501, True)
