import json
import shlex
import subprocess

import pytest

from diagnosis import Options
from diagnosis.remedies import advice
from tests.engine.scenes import (
    REQUIRED,
    anti_affinity,
    deployment,
    event,
    explain,
    owned,
    pending,
    remedy,
    running,
    stateful_set,
    verified,
)
from tests.lab.builders import HOST, ZONE, node, resource, workload

TAINT = ["team=ml:NoSchedule"]
WEB = "Deployment/web"


def stuck(replicas=1, **options):
    return deployment({"on": [None] * replicas, **options})


def test_the_workload_is_changed_before_a_shared_node():
    report = explain(WEB, node("a", taints=TAINT), stuck())
    assert verified(report) == [["add-toleration"], ["remove-taint"]]


def test_several_blockers_take_several_edits_in_one_patch():
    web = stuck(requests={"cpu": 5}, spec={"nodeSelector": {"disk": "SSD"}})
    best = remedy(
        explain(WEB, node("a", taints=TAINT, labels={"disk": "ssd"}), web), "set-resources"
    )
    assert (best.verified, best.kinds) == (
        True,
        ["add-toleration", "edit-placement", "set-resources"],
    )
    (command,) = best.commands
    patch = json.loads(shlex.split(command)[5])
    assert [op["value"] for op in patch[1:]] == ["ssd", "4"]


def test_just_enough_nodes_are_edited_for_all_the_replicas():
    nodes = [node(name, taints=TAINT) for name in "abcd"]
    report = explain(WEB, nodes, stuck(3, requests={"cpu": 2}))
    assert remedy(report, "remove-taint").commands == ["kubectl taint node a b team=ml:NoSchedule-"]


def test_a_request_is_lowered_until_every_replica_fits():
    report = explain(WEB, node("a"), stuck(4, requests={"cpu": 5}))
    assert "--requests=cpu=1 " in remedy(report, "set-resources").commands[0]


def test_an_injected_sidecar_stays_in_the_simulation():
    web = stuck(requests={"cpu": 4})
    sidecar = {"name": "proxy", "resources": {"requests": {"cpu": 1}}}
    web[-1]["spec"]["containers"].append(sidecar)
    report = explain(WEB, node("a"), web)
    assert "proxy (injected at admission)" in report.summary
    assert "--requests=cpu=3 " in remedy(report, "set-resources").commands[0]


def test_a_request_that_admission_rewrites_cannot_be_proved():
    web = stuck(requests={"cpu": 5})
    web[-1]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = 6
    report = explain(WEB, node("a"), web)
    assert verified(report) == []
    assert "rewrites the cpu request" in remedy(report, "set-resources").unproved


def test_a_waiting_pod_may_take_the_room_first():
    cluster = [node("a", taints=TAINT), stuck(requests={"cpu": 3})]
    assert ["remove-taint"] in verified(explain(WEB, *cluster))
    assert ["remove-taint"] not in verified(
        explain(WEB, *cluster, pending("r", requests={"cpu": 3}))
    )
    small = explain(WEB, *cluster, pending("rival", requests={"cpu": 1}))
    assert "The waiting pod rival may go there too" in remedy(small, "remove-taint").risk


def test_an_untainted_node_gets_its_daemons_first():
    agent = workload("DaemonSet", name="agent", namespace="system", requests={"cpu": 2})
    report = explain(WEB, node("a", taints=TAINT), stuck(requests={"cpu": 3}), agent)
    assert ["remove-taint"] not in verified(report)


def test_a_cure_that_depends_on_the_schedulers_choice_is_not_verified():
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOST}
    web = stuck(2, requests={"cpu": 2}, spec={"affinity": {"podAffinity": {REQUIRED: [term]}}})
    assert ["add-toleration"] in verified(explain(WEB, node("a", taints=TAINT), web))
    small = node("b", cpu=2, taints=TAINT)
    assert ["add-toleration"] not in verified(explain(WEB, node("a", taints=TAINT), small, web))


def test_old_pods_still_repel_during_the_rollout():
    rule = {"spec": anti_affinity("web")}
    web = deployment({"on": ["a", "b"], **rule}, {"image": "app:2", "on": [None], **rule})
    report = explain(WEB, node("a"), node("b"), web)
    assert verified(report)[0] == ["rollout-strategy"]
    assert ["edit-placement"] not in verified(report)
    assert "1 of 2 pods is down at a time" in report.remedies[0].risk


def test_a_quota_with_no_room_for_the_surge():
    quota = resource(
        "v1", "ResourceQuota", "q", "default",
        spec={"hard": {"pods": 2}}, status={"used": {"pods": 2}},
    )  # fmt: skip
    web = deployment({"on": ["a", "a"]}, {"image": "app:2", "on": []})
    web[-1]["spec"]["replicas"] = 1
    web[0]["status"] = {"conditions": [{"type": "ReplicaFailure", "status": "True"}]}
    report = explain(WEB, node("a"), quota, web)
    assert (report.stage, report.causes[0].code) == ("not-created", "quota")
    assert verified(report)[:2] == [["raise-quota"], ["rollout-strategy"]]


def test_a_stateful_set_edit_needs_its_stuck_pod_deleted():
    report = explain(
        "StatefulSet/db", node("a"), stateful_set({"requests": {"cpu": 5}, "on": [None]})
    )
    cut = remedy(report, "set-resources")
    assert cut.kinds == ["set-resources", "delete-pod"]
    assert cut.commands[1] == "kubectl delete pod db-0 --ignore-not-found --wait=false -n default"


def test_a_bare_pod_is_offered_only_what_the_api_accepts():
    report = explain("Pod/p", node("a"), pending("p", requests={"cpu": 5}))
    assert verified(report) == []
    assert remedy(report, "set-resources").commands == []


@pytest.mark.parametrize(
    "cluster",
    [
        [node("a", taints=["node.kubernetes.io/memory-pressure:NoSchedule"])],
        [node("a", taints=["ToBeDeletedByClusterAutoscaler=1:NoSchedule"])],
        [
            node("cp", taints=["node-role.kubernetes.io/control-plane:NoSchedule"]),
            node("w", pods=0),
        ],
    ],
)
def test_taints_that_are_not_ours_are_left_alone(cluster):
    kinds = {kind for each in explain(WEB, cluster, stuck()).remedies for kind in each.kinds}
    assert kinds - {"add-capacity"} == {"inspect"}


def test_a_lone_control_plane_is_tolerated_and_never_untainted():
    only = node("cp", taints=["node-role.kubernetes.io/control-plane:NoSchedule"])
    assert verified(explain(WEB, only, stuck())) == [["add-toleration"]]


@pytest.mark.parametrize("key", [ZONE, "kubernetes.io/arch", "karpenter.sh/capacity-type"])
def test_a_label_that_states_a_fact_is_never_set(key):
    assert (
        verified(explain("Pod/p", node("a"), pending("p", spec={"nodeSelector": {key: "x"}}))) == []
    )


def test_a_managed_pool_is_named():
    pooled = node("a", taints=TAINT, labels={"eks.amazonaws.com/nodegroup": "ml-pool"})
    assert "pool ml-pool" in remedy(explain(WEB, pooled, stuck()), "remove-taint").risk


def test_more_nodes_are_counted_beside_their_daemons():
    agent = workload("DaemonSet", name="agent")
    cluster = [
        node("a", zone="z1", labels={"pool": "x"}),
        owned(running("agent-a", "a", requests={"cpu": 1}), agent),
        running("hog", "a", requests={"cpu": 3}),
    ]
    web = stuck(3, requests={"cpu": 2}, spec={"nodeSelector": {"pool": "x"}})
    assert remedy(explain(WEB, cluster, web), "add-capacity").title == (
        "Add 3 nodes of 4 cpu and 16Gi memory to pool x, in zone z1"
    )


def test_more_nodes_are_not_offered_to_a_pod_larger_than_any():
    report = explain(WEB, node("a"), stuck(requests={"cpu": 5}))
    assert all("add-capacity" not in each.kinds for each in report.remedies)
    assert report.notes == [
        "More nodes like these cannot help: the pod needs a node with at least 5 cpu free."
    ]


def test_argo_cd_is_named_with_its_repository_and_path():
    web = stuck()
    tracking = "shop:apps/Deployment:default/web"
    web[0]["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": tracking}
    source = {"repoURL": "https://bot:hunter2@git.example/shop.git", "path": "prod"}
    app = resource("argoproj.io/v1alpha1", "Application", "shop", "argocd", spec={"source": source})
    report = explain(WEB, node("a", taints=TAINT), web, app)
    first = report.remedies[0]
    assert first.title.startswith("In Git, ") and (first.commands, first.verified) == ([], False)
    assert "Argo CD app shop deploys it from prod, in https://git.example/shop.git" in first.advice
    assert remedy(report, "remove-taint").verified


@pytest.mark.parametrize(
    ("floor", "bounds"), [(1, {"maxReplicas": 1}), (2, {"minReplicas": 1, "maxReplicas": 1})]
)
def test_an_autoscaler_owns_the_replicas(floor, bounds):
    target = {"kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": floor, "maxReplicas": 6}
    autoscaler = resource("autoscaling/v2", "HorizontalPodAutoscaler", "web", "default", spec=spec)
    web = deployment({"requests": {"cpu": 3}, "on": ["a", None]})
    scale = remedy(explain(WEB, node("a"), web, autoscaler), "scale")
    words = shlex.split(scale.commands[0])
    assert scale.verified and words[:3] == ["kubectl", "patch", "hpa/web"]
    assert json.loads(words[words.index("-p") + 1]) == {"spec": bounds}
    assert "maxReplicas of 6" in scale.risk


def test_a_search_that_runs_out_of_work_says_so(monkeypatch):
    monkeypatch.setattr(advice, "WORK", 100)
    monkeypatch.setattr(advice, "WORK_PER_POD", 0)
    report = explain(WEB, node("a", taints=TAINT), stuck(5))
    assert verified(report) == []
    assert "stopped early" in report.notes[-1]


@pytest.mark.parametrize("odd", ["a b", "$(touch x)", "`id`;id", "it's", 'a"\\b', "a\nid\x1b"])
def test_names_and_values_stay_single_words_in_bash(odd, tmp_path):
    web = deployment({"on": [None]}, name=odd)
    options = Options(context=odd)
    report = explain(
        f"Deployment/{odd}", node(odd, taints=[f"k={odd}:NoSchedule"]), web, options=options
    )
    seen = []
    for command in (line for each in report.remedies for line in each.commands):
        assert "\n" not in command
        script = f"kubectl() {{ printf '%s\\0' \"$@\"; }}; {command}"
        done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, cwd=tmp_path)
        seen.append(done.stdout.split("\0")[:-1])
    patch, untaint, describe = seen
    assert patch[1] == f"deployment/{odd}"
    assert json.loads(patch[4])[0]["value"][0]["value"] == odd
    assert untaint == ["taint", "node", odd, f"k={odd}:NoSchedule-", "--context", odd]
    assert describe == ["describe", "node", odd, "--context", odd]


def test_a_job_keeps_its_only_verified_cure():
    job = workload("Job", name="j", spec={"nodeSelector": {"pool": "x"}})
    stuck_pod = owned(
        pending("j-1", labels={"app": "j"}, spec={"nodeSelector": {"pool": "x"}}), job
    )
    report = explain("Job/j", node("a", taints=TAINT), job, stuck_pod)
    assert verified(report) == [["remove-taint", "label-node"]]


def test_its_own_node_is_uncordoned_before_other_pools_are_invaded():
    pools = [node(name, taints=[f"pool={name}:NoSchedule"]) for name in "bcd"]
    assert verified(explain(WEB, node("a", cordoned=True), pools, stuck()))[0] == ["uncordon"]


def test_a_pod_level_request_is_lowered():
    report = explain(WEB, node("a"), stuck(spec={"resources": {"requests": {"cpu": 8}}}))
    assert verified(report) == [["set-resources"]]
    assert (
        '"/spec/template/spec/resources/requests/cpu","value":"4"'
        in remedy(report, "set-resources").commands[0]
    )


def test_waiting_comes_first_while_a_node_is_on_its_way():
    coming = event("web-h1-0", "TriggeredScaleUp", "pod triggered scale-up")
    report = explain(WEB, node("a"), stuck(requests={"cpu": 5}), coming)
    assert report.remedies[0].commands == ["kubectl get pod web-h1-0 --watch -n default"]


def test_too_many_pods_to_count_the_nodes_still_gets_the_advice(monkeypatch):
    monkeypatch.setattr(advice, "WORK", 2_000)
    monkeypatch.setattr(advice, "WORK_PER_POD", 0)
    web = deployment({"on": ["a"] + [None] * 300}, requests={"cpu": 3})
    added = remedy(explain("Deployment/web", node("a"), web), "add-capacity")
    assert added.title.startswith("Add nodes of 4 cpu") and "too many pods" in added.risk


def test_a_taint_is_lifted_from_no_more_nodes_than_the_waiting_pods_need():
    nodes = [node(f"n{n:02}", cpu=3, taints=["maintenance=true:NoSchedule"]) for n in range(20)]
    one_core = {"requests": {"cpu": 1}}
    others = [pending(f"task-{number}", **one_core) for number in range(38)]
    report = explain("Deployment/web", nodes, others, deployment({"on": [None] * 2, **one_core}))
    assert len(remedy(report, "remove-taint").edits[0].nodes) == 14
