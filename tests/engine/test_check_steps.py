"""Hooks, sync waves and pruning come in turn, and each finds what those before it have left."""

import pytest

from diagnosis import Options
from diagnosis.model.pod import PREFERRED
from tests.engine.forecasts import forecast, only, verdicts
from tests.engine.scenes import deployment, running
from tests.lab.builders import namespace, node, resource, workload

NODES = [node(name, cpu=4, labels={"pool": "general"}) for name in "ab"]
NO_REMEDIES = Options(remedies=False)
MISTYPED = {"nodeSelector": {"pool": "genral"}}
ON_DEMAND = {"nodeSelector": {"capacity": "on-demand"}}
NOTES = {
    "helm": "helm.sh/hook",
    "weight": "helm.sh/hook-weight",
    "argo": "argocd.argoproj.io/hook",
    "wave": "argocd.argoproj.io/sync-wave",
    "sync": "argocd.argoproj.io/sync-options",
}


def noted(manifest, **notes):
    annotations = {NOTES[key]: str(value) for key, value in notes.items()}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def app(cpu, name="web", **options):
    return workload(name=name, requests={"cpu": cpu}, **options)


def live(cpu, *on, name="web"):
    return deployment({"on": [*on]}, name=name, requests={"cpu": cpu})


def job(cpu, spec=None, **notes):
    return noted(workload("Job", name="migrate", requests={"cpu": cpu}, spec=spec or {}), **notes)


def local(kind, name, api="v1", **fields):
    return resource(api, kind, name, "default", **fields)


def quota(pods, used=0):
    return local(
        "ResourceQuota", "q", spec={"hard": {"pods": pods}}, status={"used": {"pods": used}}
    )


def named(found, name):
    return next(each for each in found.workloads if each.subject.name == name)


@pytest.mark.parametrize("place", [0, 5, 20])
def test_a_later_hook_may_lose_its_only_node_to_the_rollout(place):
    nodes = [node(f"n{number:02}", cpu=16 if number == place else 8) for number in range(24)]
    found = forecast(nodes, app(5, replicas=2), job(12, helm="post-upgrade"), options=NO_REMEDIES)
    assert verdicts(found) == {"migrate": "may-stick", "web": "fits"}


def test_so_it_may_where_another_wave_comes_between_them():
    nodes = [node("small", cpu=8), node("smaller", cpu=7), node("large", cpu=16)]
    between = noted(app("100m", "api"), wave=1)
    found = forecast(nodes, app(5), between, job(12, argo="PostSync"), options=NO_REMEDIES)
    assert verdicts(found) == {"migrate": "may-stick", "web": "fits", "api": "fits"}


@pytest.mark.parametrize(
    "notes", [{"helm": "pre-upgrade,post-upgrade"}, {"argo": "PreSync,PostSync"}]
)
def test_a_hook_of_two_phases_must_fit_in_both(notes):
    found = forecast([*NODES, live(3, "a")], app(3, replicas=2), job(2, **notes))
    assert verdicts(found) == {"migrate": "stuck", "web": "fits"}
    assert "its second run" in named(found, "migrate").summary


def test_its_fix_must_hold_in_both():
    hook = job(2, MISTYPED, helm="pre-upgrade,post-upgrade")
    found = forecast([*NODES, live(3, "a")], app(3, replicas=2), hook)
    fix = named(found, "migrate").fixes[0].remedy
    assert "pool=general" in fix.title and not fix.verified


def test_a_hook_of_two_phases_counts_once_against_a_quota_of_objects():
    one_job = local("ResourceQuota", "q", spec={"hard": {"count/jobs.batch": 1}})
    assert forecast([*NODES, one_job], job(1, argo="PreSync,PostSync")).verdict == "fits"


@pytest.mark.parametrize(("weight", "verdict"), [(5, "stuck"), (-5, "fits")])
def test_a_hook_that_keeps_running_takes_room_from_the_later_ones(weight, verdict):
    lasting = noted(app(3, replicas=2), helm="post-upgrade")
    found = forecast(NODES, lasting, job(2, helm="post-upgrade", weight=weight))
    assert verdicts(found) == {"migrate": verdict, "web": "fits"}


@pytest.mark.parametrize("notes", [{"argo": "Sync"}, {}])
def test_a_job_of_an_earlier_wave_has_finished(notes):
    assert forecast(NODES[:1], job(2, wave=-1, **notes), app(3)).verdict == "fits"


SHARED = [*NODES, live(3, "a"), live(3, "b", name="old")]
NEW_IMAGE = app(3, image="registry.example/app:2")


@pytest.mark.parametrize(("wave", "verdict"), [(1, "stuck"), (0, "fits"), (-1, "fits")])
def test_room_that_a_later_wave_frees_comes_too_late(wave, verdict):
    found = named(forecast(SHARED, NEW_IMAGE, noted(app(3, "old", replicas=0), wave=wave)), "web")
    assert found.verdict == verdict
    assert ("later sync waves" in found.summary) == (verdict == "stuck")


@pytest.mark.parametrize(
    ("notes", "other_wave", "verdict"),
    [
        ({}, 0, "fits"),
        ({"sync": "PruneLast=true"}, 0, "stuck"),
        ({"wave": 1}, 1, "stuck"),
        # The highest wave goes first.
        ({"wave": 1}, 0, "fits"),
    ],
)
def test_so_does_room_from_late_pruning(notes, other_wave, verdict):
    other = noted(local("ConfigMap", "old"), wave=other_wave)
    base = [app(3), noted(app(3, "old"), **notes), other]
    assert only(forecast(SHARED, NEW_IMAGE, base=base)).verdict == verdict


def test_an_account_that_is_pruned_last_is_still_missed_by_the_next_pod():
    account, uses = local("ServiceAccount", "robot"), {"spec": {"serviceAccountName": "robot"}}
    cluster = [*NODES, account, deployment({"on": ["a"]}, **uses)]
    base = [noted(account, sync="PruneLast=true"), workload(name="web", **uses)]
    assert only(forecast(cluster, app(1, **uses), base=base)).verdict == "may-stick"


@pytest.mark.parametrize(("wave", "verdict"), [(1, "stuck"), (-1, "fits")])
def test_a_quota_is_raised_in_its_own_wave(wave, verdict):
    found = forecast([*NODES, quota(1)], app(1, replicas=2), noted(quota(5), wave=wave))
    assert only(found).verdict == verdict


def test_an_autoscaler_of_a_later_wave_still_counts():
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3}
    hpa = local("HorizontalPodAutoscaler", "web", "autoscaling/v2", spec=spec | {"maxReplicas": 3})
    assert only(forecast(NODES, app(3), noted(hpa, wave=2))).verdict == "stuck"


def test_a_namespace_of_a_later_wave_is_not_called_missing():
    found = forecast(NODES, app(1, namespace="shop"), noted(namespace("shop"), wave=1))
    assert found.warnings == []


@pytest.mark.parametrize(("replicas", "counts"), [(2, True), (1, False)])
def test_an_unchanged_hook_counts_whenever_the_release_changes(replicas, counts):
    hook = job(9, helm="pre-upgrade")
    found = forecast([*NODES, live(1, "a")], app(1, replicas=replicas), hook, base=[app(1), hook])
    assert named(found, "migrate").preexisting != counts
    assert found.verdict == ("stuck" if counts else "fits")


@pytest.mark.parametrize(
    ("notes", "verdict"),
    [
        ({"helm": "pre-delete"}, "stuck"),
        ({"argo": "PreDelete"}, "stuck"),
        ({"helm": "post-delete"}, "fits"),
    ],
)
def test_removing_an_app_runs_its_delete_hooks(notes, verdict):
    cluster, base = [*NODES, live(3, "a", "b")], [app(3, replicas=2), job(2, **notes)]
    assert verdicts(forecast(cluster, base=base)) == {"migrate": verdict}
    assert verdicts(forecast(cluster, *base, base=base)) == {"web": "fits"}


@pytest.mark.parametrize(("phase", "verdict"), [("pre-delete", "fits"), ("post-delete", "stuck")])
def test_a_delete_hook_finds_the_apps_secret_only_before_the_removal(phase, verdict):
    secret, mounts = local("Secret", "db"), [{"name": "v", "secret": {"secretName": "db"}}]
    hook = job(1, {"volumes": mounts}, helm=phase)
    container = hook["spec"]["template"]["spec"]["containers"][0]
    container["volumeMounts"] = [{"name": "v", "mountPath": "/v"}]
    found = forecast([*NODES, secret, live(1, "a")], base=[app(1), secret, hook])
    assert only(found).verdict == verdict


def test_removing_an_app_that_is_not_there_gets_a_hint():
    (warning,) = forecast(NODES, base=[app(1)]).warnings
    assert "Is the namespace right?" in warning


def prefers(field, **term):
    return {"affinity": {field: {PREFERRED: [{"weight": 100, **term}]}}}


def beside(name):
    term = {"topologyKey": "capacity", "labelSelector": {"matchLabels": {"app": name}}}
    return {"podAffinityTerm": term}


IS_ON_DEMAND = {"key": "capacity", "operator": "In", "values": ["on-demand"]}


@pytest.mark.parametrize(
    ("spec", "taints", "verdict"),
    [
        ({}, [], "fits"),
        (prefers("nodeAffinity", preference={"matchExpressions": [IS_ON_DEMAND]}), [], "may-stick"),
        (prefers("podAffinity", **beside("redis")), [], "may-stick"),
        (prefers("podAntiAffinity", **beside("batch")), [], "may-stick"),
        (prefers("podAntiAffinity", **beside("web")), [], "fits"),
        ({}, ["spot:PreferNoSchedule"], "may-stick"),
    ],
)
def test_a_rollout_may_fill_the_nodes_that_it_only_prefers(spec, taints, verdict):
    spot = [node(f"s{n:02}", cpu=4, labels={"capacity": "spot"}, taints=taints) for n in range(40)]
    dear = [node(name, cpu=4, labels={"capacity": "on-demand"}) for name in ("s09b", "s29b")]
    peers = [running(n, on, labels={"app": n}) for n, on in (("redis", "s09b"), ("batch", "s00"))]
    nodes = sorted([*spot, *dear], key=lambda each: each["metadata"]["name"])
    hook = job(2, ON_DEMAND, helm="post-install")
    found = forecast(
        [*nodes, *peers], app("1500m", replicas=4, spec=spec), hook, options=NO_REMEDIES
    )
    assert verdicts(found) == {"migrate": verdict, "web": "fits"}


def test_a_snapshot_without_its_preferences_starts_no_rollout():
    spec = prefers("nodeAffinity", preference={"matchExpressions": [IS_ON_DEMAND]})
    older = deployment(
        {"on": ["a", "b"]}, requests={"cpu": 3}, spec={"affinity": {"nodeAffinity": {}}}
    )
    same = app(3, replicas=2, spec=spec)
    assert only(forecast([*NODES, older], same, base=[same], whole=False)).verdict == "fits"


URGENT = resource("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=9)
TWO_MISTYPED = app(3, replicas=2, spec=MISTYPED)


@pytest.mark.parametrize(
    ("cluster", "manifests", "drain", "harmed"),
    [
        ([], [TWO_MISTYPED, job(1, helm="post-upgrade")], [], ""),
        ([], [TWO_MISTYPED, job(3, helm="post-upgrade")], [], "Job migrate"),
        ([], [TWO_MISTYPED, job(3, argo="PreSync,PostSync")], [], "Job migrate"),
        ([], [TWO_MISTYPED, noted(app(3, "api"), wave=1)], [], "Deployment api"),
        ([], [TWO_MISTYPED], ["a"], "Deployment web"),
        ([], [app(3, spec=MISTYPED)], ["a"], ""),
        (
            [URGENT, live(3, "a", name="ledger")],
            [app(3, spec=MISTYPED | {"priorityClassName": "urgent"}),
             job(3, {"priorityClassName": "urgent"}, helm="post-upgrade")],
            [],
            "Deployment ledger",
        ),
    ],
)  # fmt: skip
def test_a_fix_is_proved_through_all_that_follows_it(cluster, manifests, drain, harmed):
    fix = named(forecast([*NODES, *cluster], *manifests, drain=drain), "web").fixes[0].remedy
    assert "pool=general" in fix.title and fix.verified == (not harmed)
    assert harmed in fix.unproved


def test_a_fix_is_not_proved_against_an_earlier_rollout_that_is_still_stuck():
    hook = named(forecast(NODES, TWO_MISTYPED, job(3, MISTYPED, helm="post-upgrade")), "migrate")
    fix = hook.fixes[0].remedy
    assert "pool=general" in fix.title and not fix.verified and "Deployment web" in fix.unproved


def test_nor_are_nodes_counted_for_what_follows_it():
    found = forecast(NODES, app(3, replicas=3), job(3, helm="post-upgrade"))
    counts = [[fix.remedy.new_nodes for fix in named(found, n).fixes] for n in ("web", "migrate")]
    assert [any(each) for each in counts] == [True, False]
    assert "Check it again after you correct" in named(found, "migrate").summary
