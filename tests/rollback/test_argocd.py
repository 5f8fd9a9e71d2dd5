"""The button against a real Argo CD, with a token that has only the shipped policy."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import pytest

from bot.gitops.pause import PAUSE_ANNOTATION
from tests.lab import resource, wait_for
from tests.lab.argocd import ArgoCD, argo_object
from tests.rollback.doctor import run_doctor
from tests.rollback.proxy import FaultyProxy
from tests.rollback.stage import (
    BAD,
    GOOD,
    MOST_OF_THE_NODE,
    ON_CALL,
    SECRET_SETTINGS,
    STRANGER,
    shop_workload,
    staged,
)

POLICY = {
    "automated": {"prune": True, "selfHeal": True},
    "syncOptions": ["Validate=true"],
    "retry": {"limit": 2},
}
# The API server respells this as 100m, and adds its defaults to the port and the probe.
GOOD_IN_GIT = "0.1"
DEFAULTED = {"ports": [{"containerPort": 80}], "readinessProbe": {"httpGet": {"port": 80}}}


@pytest.fixture(scope="module")
def argo(session_lab):
    with ArgoCD(session_lab) as running, FaultyProxy(running.url) as running.proxy:
        yield running


@pytest.fixture(scope="module")
def stage(session_lab, argo):
    settings = {"WHYPENDING_ARGOCD_URL": argo.proxy.url, "WHYPENDING_ARGOCD_TOKEN": argo.token}
    with staged(session_lab, **settings) as running:
        yield running


@dataclass
class Incident:
    lab: object
    app: dict
    workload: dict
    commit: str

    @property
    def policy(self):
        return self.lab.get(self.app)["spec"].get("syncPolicy")

    @property
    def note(self):
        text = self.lab.get(self.app)["metadata"].get("annotations", {}).get(PAUSE_ANNOTATION)
        return text and json.loads(text)

    @property
    def status(self):
        return self.lab.get(self.app)["status"]

    def assert_untouched(self, stage):
        assert (self.policy, self.note, stage.cpu(self.workload)) == (POLICY, None, BAD)


@pytest.fixture
def break_app(stage, argo):
    """Sync a good commit and then a bad one. The app is removed after the test."""
    apps = []

    def break_app(name, kind="Deployment", *, good=(), bad=(), app=None, waits=False, **spec):
        def commit(cpu, others, **fields):
            changed = shop_workload(name, cpu, kind, container=DEFAULTED | fields)
            return argo.commit(name, changed, *others)

        obj, first = shop_workload(name, GOOD, kind), commit(GOOD_IN_GIT, good)
        app = app or stage.lab.create(argo.application(name, "shop", syncPolicy=POLICY, **spec))
        apps.append(app)
        argo.wait_until_deployed(app, first)
        stage.wait_until_running(obj)
        second = commit(BAD, bad, **SECRET_SETTINGS)
        if waits:
            argo.refresh(app)
        else:
            argo.wait_until_deployed(app, second)
        stage.wait_until_stuck(obj)
        return Incident(stage.lab, app, obj, second)

    yield break_app
    for app in apps:
        stage.lab.delete(app)


def config(name, value="1", **annotations):
    metadata = {"annotations": {f"argocd.argoproj.io/{k}": v for k, v in annotations.items()}}
    return resource("v1", "ConfigMap", name, "shop", metadata=metadata, data={"value": value})


@contextmanager
def deny_window(argo, name):
    def set_windows(windows):
        argo.lab.patch(argo.project, {"spec": {"syncWindows": windows}})
        path = f"/applications/{name}/syncwindows"
        wait_for("the windows", lambda: argo.api.get(path).json()["canSync"] == (not windows))

    set_windows(
        [{"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": [name]}]
    )
    try:
        yield
    finally:
        set_windows(None)


def test_it_holds_against_self_heal_then_revert_then_resume(stage, argo, break_app):
    hook = config("hook", hook="PreSync")
    incident = break_app(
        "web",
        good=[config("flags"), config("same"), hook],
        bad=[config("flags", "2"), config("same"), config("added")],
    )
    thread = stage.ask(incident.workload)
    assert "• Deployment web changes\n• ConfigMap flags changes\n" in thread.text
    assert "hooks skipped. Nothing is pruned: 1 newer object" in thread.text
    assert "• env JAVA_OPTS: removed" in thread.offer.text
    assert thread.dialog == (
        "Roll shop/web back to revision 1? 3 changes to its pod template. "
        "1 other object of Argo CD app web will change."
    )
    stage.lab.delete(hook)

    with ThreadPoolExecutor(4) as pool:
        clicks = list(pool.map(lambda bot: thread.click(via=bot.url), stage.bots * 2))

    thread.wait_for("The rollback worked")
    wait_for("three refusals", lambda: sum(len(click.responses) for click in clicks) == 3)
    assert f"with commit {incident.commit[:7]} by lab, “Change web”" in thread.text
    assert "git revert" not in thread.text
    assert (incident.note["policy"], incident.note["user"]) == (POLICY, ON_CALL)
    assert "automated" not in incident.policy
    # Self-heal acts on seeing the app OutOfSync, which by now it has.
    wait_for("OutOfSync", lambda: incident.status["sync"]["status"] == "OutOfSync")
    argo.refresh(incident.app)
    assert "operation" not in stage.lab.get(incident.app)
    assert (stage.cpu(incident.workload), len(incident.status["history"])) == (GOOD, 3)
    assert stage.lab.get(config("flags"))["data"] == {"value": "1"}
    assert stage.lab.exists(config("added"))
    assert not stage.lab.exists(hook)

    stage.age(incident.workload, timedelta(hours=1))
    thread.wait_for("Reminder: Argo CD app web has been paused for 1 h")
    assert "still at the bad revision" in thread.refused("resume")
    argo.commit("unrelated", config("unrelated"))
    assert "still at the bad revision" in thread.refused("resume")
    argo.commit("web", shop_workload("web", BAD, image="registry.example/app:2"))
    assert "still has a setting that I suspect" in thread.refused("resume")
    argo.git("revert", "--no-edit", "HEAD", incident.commit)
    assert "not one of the users" in thread.refused("resume", user=STRANGER)
    thread.click("resume")

    thread.wait_for(f"<@{ON_CALL}> resumed Argo CD app web")
    assert (incident.policy, incident.note) == (POLICY, None)
    wait_for("Synced", lambda: incident.status["sync"]["status"] == "Synced")
    assert stage.cpu(incident.workload) == GOOD
    assert "already ended" in thread.refused("resume")
    assert "GitOpsResumed" in dict(stage.events(incident.workload))


def test_a_stuck_restart_gets_its_evidence_and_the_command_that_undoes_it(stage, argo):
    obj = shop_workload("restarted", MOST_OF_THE_NODE)
    first = argo.commit("restarted", obj)
    app = stage.lab.create(argo.application("restarted", "shop", syncPolicy=POLICY))
    argo.wait_until_deployed(app, first)
    argo.wait_until_deployed(app, argo.commit("restarted", obj, config("beside-it")))
    with stage.restarted(obj):
        thread = stage.ask(obj)
        assert "*Evidence*" in thread.text and "only by a restart" in thread.text
        assert not thread.offer

        stage.lab.shell(next(each for each in thread.commands if "rollout undo" in each))

        thread.wait_for("recovered")
        stage.lab.delete(app)


def test_a_restart_that_would_keep_the_rollback_stuck_gets_no_button(stage, argo):
    obj = shop_workload("both", MOST_OF_THE_NODE)
    first = argo.commit("both", obj)
    app = stage.lab.create(argo.application("both", "shop", syncPolicy=POLICY))
    argo.wait_until_deployed(app, first)
    stage.wait_until_running(obj)
    argo.wait_until_deployed(app, argo.commit("both", shop_workload("both", BAD)))
    stage.wait_until_stuck(obj)
    stage.lab.shell("kubectl -n shop rollout restart deployment/both")
    try:
        thread = stage.ask(obj)
        assert "keeps the restart" in thread.text
        assert not thread.offer
        command = next(each for each in thread.commands if "rollout undo" in each)

        argo.wait_until_deployed(app, argo.commit("both", obj))
        stage.lab.shell(command)

        thread.wait_for("recovered")
    finally:
        stage.lab.delete(app)
        stage.lab.delete(obj)


def test_an_answer_from_argo_cd_that_makes_no_sense_costs_only_the_button(stage, argo, break_app):
    incident = break_app("garbled")

    with argo.proxy.answering("/manifests", 200, {"manifests": ["[]"]}):
        thread = stage.ask(incident.workload)

    assert "*Evidence*" in thread.text and "The reason is in my log" in thread.text


def test_a_brief_404_does_not_end_the_pause(stage, argo, break_app):
    incident = break_app("hidden")
    thread = stage.ask(incident.workload)
    thread.click()
    thread.wait_for("The rollback worked")

    with argo.proxy.answering("/applications/hidden", 404, {"code": 5, "message": "not found"}):
        assert "HTTP 404" in thread.refused("resume")

    assert "still at the bad revision" in thread.refused("resume")
    stage.lab.delete(incident.app)
    thread.wait_for("no longer paused")


def test_a_deny_window_refuses_for_now(stage, argo, break_app):
    incident = break_app("windowed")
    thread = stage.ask(incident.workload)

    with deny_window(argo, "windowed"):
        assert "sync window" in thread.refused()
        later = stage.ask(incident.workload)
        assert not later.offer
        assert "sync window" in later.text
        incident.assert_untouched(stage)

    thread.click()
    thread.wait_for("The rollback worked")


def test_a_window_that_closes_midway_leaves_no_rollback_waiting(stage, argo, break_app):
    incident = break_app("caught")
    thread = stage.ask(incident.workload)

    with argo.proxy.delaying("/rollback") as release:
        thread.click()
        assert argo.proxy.reached.wait(60)
        with deny_window(argo, "caught"):
            release()
            thread.wait_for("A sync window closed before")

    argo.refresh(incident.app)
    wait_for("the operation's end", lambda: "operation" not in stage.lab.get(incident.app))
    incident.assert_untouched(stage)
    thread.click()
    thread.wait_for("The rollback worked")


def test_a_failure_midway_puts_the_policy_back(stage, argo, break_app):
    incident = break_app("failing")
    thread = stage.ask(incident.workload)

    with argo.proxy.failing("/rollback"):
        assert "staged failure" in thread.refused()
        thread.wait_for("and it failed")

    incident.assert_untouched(stage)
    assert "RollbackFailed" in dict(stage.events(incident.workload))
    with argo.proxy.failing("/applications"):
        assert "staged failure" in thread.refused()
    incident.assert_untouched(stage)
    thread.click()
    thread.wait_for("The rollback worked")


@pytest.mark.parametrize("delivered", [False, True], ids=["undone", "finished"])
def test_a_crash_midway_is_undone_or_finished(stage, argo, break_app, delivered):
    incident = break_app(f"crash-{int(delivered)}")
    thread = stage.ask(incident.workload)
    doomed = next(bot for bot in stage.bots if not bot.leads)

    with argo.proxy.failing("/rollback", delivered=delivered, hang=True):
        thread.click(via=doomed.url)
        assert argo.proxy.reached.wait(60)
        doomed.kill()
    assert incident.note
    stage.age(incident.workload, timedelta(seconds=31))
    doomed.start()

    if delivered:
        thread.wait_for("The rollback worked")
        assert thread.latest("resume")
    else:
        thread.wait_for("It was interrupted")
        incident.assert_untouched(stage)


def test_a_sync_that_waits_on_the_stuck_pod_is_stopped_first(stage, break_app):
    later = config("second-wave", **{"sync-wave": "1"})
    incident = break_app("waiting", "StatefulSet", bad=[later], waits=True)
    wait_for("a waiting sync", lambda: "waiting for healthy" in str(incident.status))
    assert len(incident.status["history"]) == 1
    thread = stage.ask(incident.workload)

    thread.click()

    thread.wait_for("The rollback worked")
    stage.wait_until_running(incident.workload)
    assert f"..{incident.commit[:12]} -- waiting" in thread.text


def test_a_multi_source_app_rolls_back_once_until_resumed_by_hand(stage, argo, break_app):
    argo.commit("extras", shop_workload("sibling", GOOD))
    incident = break_app("multi", sources=[argo.source("extras"), argo.source("multi")])
    thread = stage.ask(incident.workload)

    thread.click()
    thread.wait_for("The rollback worked")

    sibling = shop_workload("sibling", GOOD)
    stage.deploy(sibling, BAD)
    stage.wait_until_stuck(sibling)
    assert "still paused by an earlier rollback" in stage.ask(sibling).text
    stage.lab.patch(incident.app, {"spec": {"syncPolicy": {"automated": {}}}})
    thread.wait_for("no longer paused")
    assert incident.note is None
    assert incident.policy["automated"] == {}


def test_no_button_unless_history_has_the_simulated_template(stage, argo, break_app):
    incident = break_app("drifted")
    argo.stop_syncing(incident.app)
    # A revision that runs, and that Git never held.
    stage.deploy(stage.lab.get(incident.workload), "200m")
    stage.wait_until_running(incident.workload)
    stage.deploy(stage.lab.get(incident.workload), BAD)
    stage.wait_until_stuck(incident.workload)
    assert "No entry in the history" in stage.ask(incident.workload).text

    stage.deploy(stage.lab.get(incident.workload), "60")
    stage.wait_until_stuck(incident.workload, "60")
    assert "changed outside Git" in stage.ask(incident.workload).text


def test_an_application_set_must_leave_the_sync_policy_alone(stage, argo, break_app):
    spec = {"generators": [], "template": {"metadata": {}, "spec": {"project": "shop"}}}
    generator = stage.lab.create(argo_object("ApplicationSet", "fleet", spec=spec))
    owner = {key: generator[key] for key in ("apiVersion", "kind")}
    owner |= {"name": "fleet", "uid": generator["metadata"]["uid"]}
    incident = break_app("generated")
    stage.lab.patch(incident.app, {"metadata": {"ownerReferences": [owner]}})

    assert "ApplicationSet fleet would turn auto-sync" in stage.ask(incident.workload).text

    ignored = [{"jsonPointers": ["/spec/syncPolicy"]}]
    stage.lab.patch(generator, {"spec": {"ignoreApplicationDifferences": ignored}})
    assert stage.ask(incident.workload).offer


def test_a_parent_app_must_leave_the_sync_policy_alone(stage, argo, break_app):
    child = argo.application("child", "shop", syncPolicy=POLICY)
    argo.commit("child", config("placeholder"))
    commit = argo.commit("parent", child)
    parent = stage.lab.create(argo.application("parent", "argocd"))
    argo.wait_until_deployed(parent, commit)
    incident = break_app("child", app=child)

    assert "The parent app parent would turn auto-sync" in stage.ask(incident.workload).text

    rule = {"group": "argoproj.io", "kind": "Application", "jsonPointers": ["/spec/syncPolicy"]}
    respected = {"syncOptions": ["RespectIgnoreDifferences=true"]}
    stage.lab.patch(parent, {"spec": {"ignoreDifferences": [rule], "syncPolicy": respected}})
    thread = stage.ask(incident.workload)
    thread.click()
    thread.wait_for("The rollback worked")
    argo.refresh(parent)
    assert stage.lab.get(parent)["status"]["sync"]["status"] == "Synced"
    assert incident.note
    stage.lab.delete(parent)


def test_label_tracking_goes_through_argo_or_nowhere(stage, argo, break_app):
    settings = resource("v1", "ConfigMap", "argocd-cm", "argocd")
    stage.lab.patch(settings, {"data": {"application.resourceTrackingMethod": "label"}})
    try:
        owned, foreign = break_app("labelled"), break_app("foreign", project="default")
        metadata = stage.lab.get(owned.workload)["metadata"]
        assert metadata["labels"] == {"app.kubernetes.io/instance": "labelled"}
        assert "argocd.argoproj.io/tracking-id" not in metadata["annotations"]
        namesake = stage.broken(
            "namesake", metadata={"labels": {"app.kubernetes.io/instance": "x"}}
        )

        assert "no application that my token may read" in stage.ask(foreign.workload).text
        assert "Argo CD" not in stage.ask(namesake).offer.text
        thread = stage.ask(owned.workload)
        thread.click()
        thread.wait_for("The rollback worked")
        assert owned.note
    finally:
        stage.lab.patch(settings, {"data": {"application.resourceTrackingMethod": None}})


def test_doctor_checks_the_token(stage, argo, break_app):
    break_app("examined")
    env = stage.bots[0].env

    status, said = run_doctor(env)
    assert status == 0, said
    assert "Argo CD: whypending may roll back applications in shop." in said

    status, said = run_doctor(env | {"WHYPENDING_ARGOCD_TOKEN": "expired"})
    assert status == 1
    assert "generate-token" in said
