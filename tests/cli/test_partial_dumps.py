"""In a dump of one namespace, a node that another namespace has filled looks empty."""

import json

import pytest

from bot.files.dumps import Dump
from diagnosis import Ref, diagnose, partial_dump, stuck_subjects
from tests.cli.program import run
from tests.engine.forecasts import forecast, only
from tests.engine.scenes import NOW, REQUIRED, pending, running, verified
from tests.lab import namespace, node, pod, resource, wait_for, workload
from tests.lab.builders import HOST

ADVICE = "kubectl get all,nodes,events,pvc,pv,sc,quota,limits,controllerrevisions -A -o yaml"
WEB = Ref("Pod", "shop", "web")
STUCK = pending("web", "shop", requests={"cpu": 2})
SYSTEM = running("dns", "a", "kube-system")
API = resource("v1", "Service", "kubernetes", "default")


def real_node(**options):
    built = node("a", **options)
    built["status"]["nodeInfo"] = {"kubeletVersion": "v1.34.3"}
    return built


def listed(*items, kind="List"):
    return {"apiVersion": "v1", "kind": kind, "items": list(items)}


def read(*documents):
    dump = Dump()
    dump.add("\n".join(map(json.dumps, documents)).encode())
    return dump.snapshot()


def pod_lists(*lists):
    return [listed(real_node()), *(listed(*each, kind="PodList") for each in lists)]


PARTIAL = {
    "one namespace": [listed(real_node(), STUCK)],
    "one pod": [real_node(), STUCK],
    "two namespaces, joined": [listed(real_node(), STUCK), listed(running("db", "a", "data"))],
    "other kinds with -A": [listed(STUCK), listed(real_node(), API, workload(name="x"))],
    "cluster-info dump": pod_lists([SYSTEM], [STUCK]),
    "four namespaces": pod_lists([SYSTEM], [STUCK], [], [running("db", "a", "data")]),
    "only Pending pods": [listed(real_node(), STUCK, pending("db", "data"))],
}
WHOLE = {
    "pods with -A": [listed(real_node(), STUCK, SYSTEM)],
    "all with -A, and no other pod": [listed(real_node(), STUCK, API)],
    "single objects": [real_node(), STUCK, SYSTEM],
    "cluster-info dump -A": pod_lists([], [], [], [STUCK]),
}


@pytest.mark.parametrize("documents", PARTIAL.values(), ids=PARTIAL)
def test_a_part_of_a_cluster_is_noticed(documents):
    report = diagnose(read(*documents), WEB, NOW)
    assert (report.stage, report.nodes, report.groups) == ("unschedulable", {}, [])
    assert ADVICE in report.summary and "fits" not in report.summary + str(report.unchecked)
    assert sum(ADVICE in each for each in report.unchecked) == 1


@pytest.mark.parametrize("documents", WHOLE.values(), ids=WHOLE)
def test_a_small_whole_cluster_is_not_taken_for_a_part(documents):
    snapshot = read(*documents)
    assert not partial_dump(snapshot)
    report = diagnose(snapshot, WEB, NOW)
    assert report.nodes == {"a": []} and ADVICE not in report.summary + str(report.unchecked)


def test_a_cause_that_shows_is_named_but_no_fix_is_proved():
    tainted = real_node(taints=["pool=x:NoSchedule"])
    part, whole = (diagnose(read(listed(tainted, STUCK, *more)), WEB, NOW) for more in ([], [API]))
    assert part.causes == whole.causes != []
    assert verified(whole) and not any(each.fits for each in part.remedies)


def test_a_file_made_by_hand_is_whole_until_the_scheduler_contradicts_it():
    assert verified(diagnose(read(node("a", taints=["pool=x:NoSchedule"]), STUCK), WEB, NOW))
    assert ADVICE in diagnose(read(node("a"), STUCK), WEB, NOW).summary


def test_a_workload_whose_namespace_was_not_dumped_is_not_said_to_lack_pods():
    snapshot = read(*PARTIAL["other kinds with -A"])
    assert stuck_subjects(snapshot) == [WEB]
    report = diagnose(snapshot, Ref("Deployment", "default", "x"), NOW)
    assert "no pods of namespace default" in report.summary


def test_a_check_is_sure_only_of_what_no_other_pod_could_change():
    def checked(**options):
        web = workload(name="web", **options)
        return only(forecast([real_node()], web, pods_only_of=["default"])).verdict

    term = {"labelSelector": {}, "topologyKey": HOST, "namespaces": ["data"]}
    assert checked() == checked(spec={"affinity": {"podAffinity": {REQUIRED: [term]}}}) == "unknown"
    assert checked(requests={"cpu": 50}) == "stuck"


@pytest.mark.parametrize("gap", [{"pods_only_of": ["shop"]}, {"unread": {"Pod": "forbidden"}}])
def test_a_node_that_only_looks_empty_is_not_safe_to_drain(gap):
    assert forecast([real_node()], drain=["a"]).verdict == "fits"
    found = forecast([real_node()], drain=["a"], **gap)
    assert found.verdict == "unknown" and "not all pods were read" in found.summary


def test_what_the_real_kubectl_dumps(lab, tmp_path):
    for obj in (namespace("shop"), namespace("data"), node("a", cpu="4")):
        lab.create(obj)
    lab.create(pod("db", "data", requests={"cpu": "4"}, spec={"nodeName": "a"}))
    lab.create(workload(name="web", namespace="shop", requests={"cpu": "2"}))
    wait_for("a refusal", lambda: "Unschedulable" in lab.shell("kubectl get po -n shop -o json"))
    part, whole = tmp_path / "part.yaml", tmp_path / "whole.yaml"
    part.write_text(lab.shell("kubectl get all,nodes -n shop -o yaml"))
    whole.write_text(lab.shell(ADVICE))

    shown = " ".join(run("explain", "web", "-f", part).ok().split())
    assert ADVICE in shown and "Insufficient cpu" in shown
    assert "fits" not in shown and "✔" not in shown
    assert "1 workload stuck in namespace shop" in run("explain", "-A", "-f", part).ok()
    manifest = json.dumps(workload(name="new", namespace="shop", requests={"cpu": "1"})).encode()
    for change in (["-"], ["--drain", "a"]):
        checked = run("check", *change, "-f", part, "-ojson", stdin=manifest)
        assert checked.status == 5 and ADVICE in json.loads(checked.out)["warnings"][0]

    report = run("explain", "web", "-f", whole, "-ojson").json()
    assert report["causes"][0]["code"] == "insufficient-resource" and ADVICE not in str(report)
