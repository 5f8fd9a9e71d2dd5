"""The button on workloads that nothing manages, and the checks that every click goes through."""

import hashlib
import hmac
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from bot.actions.rollback import native
from bot.actions.rollback.target import RollbackTarget
from bot.cluster.workloads import LiveWorkload
from bot.kube.client import ApiClient
from bot.kube.errors import Conflict
from diagnosis.model.meta import Ref
from tests.lab import namespace, resource, wait_for, workload
from tests.lab.oracle import GKE_SCHEDULER, SECOND_PROFILE
from tests.rollback.stage import (
    BAD,
    GOOD,
    GROUP,
    MOST_OF_THE_NODE,
    ON_CALL,
    SECRET_SETTINGS,
    STRANGER,
    WHYPENDING,
    shop_workload,
    staged,
)
from tests.slack_standin import BOT_TOKEN

REVISION = "deployment.kubernetes.io/revision"


@pytest.fixture(scope="module")
def stage(session_lab):
    with staged(session_lab) as running:
        yield running


@pytest.mark.parametrize(
    ("kind", "by_alert", "over_http"),
    [("Deployment", True, False), ("StatefulSet", False, True), ("DaemonSet", False, False)],
)
def test_a_click_brings_the_pods_back(stage, kind, by_alert, over_http):
    obj = stage.broken(kind.lower(), kind, replicas=2)
    thread = stage.ask(obj, by_alert=by_alert)
    assert f"Roll shop/{kind.lower()} back to revision 1? 1 change" in thread.dialog

    thread.click(via=stage.bots[1].url if over_http else None)

    thread.wait_for("The rollback worked")
    stage.wait_until_running(obj)
    assert stage.cpu(obj) == GOOD
    assert f"<@{ON_CALL}> is rolling back" in thread.text
    assert "If the manifest is in Git" in thread.text
    detail = f"Slack user {ON_CALL}: rolled back from revision 2 to 1"
    assert stage.events(obj) == [("RollbackStarted", detail)]
    wait_for("the lock's release", lambda: not stage.record(obj))


def test_a_password_in_an_image_is_never_shown_and_is_written_back_whole(stage):
    good, bad = (f"ci:hunter2@registry.example/app:{tag}" for tag in (1, 2))
    obj = stage.broken("login", image=good, also={"image": bad})
    thread = stage.ask(obj)
    assert "(withheld)@registry.example/app:1" in thread.text

    thread.click()

    thread.wait_for("The rollback worked")
    stage.wait_for_image(obj, good, 1)
    written = thread.text, thread.dialog, stage.events(obj), stage.lab.list("v1", "ConfigMap")
    assert "hunter2" not in str(written)


def test_it_leaves_what_kubectl_would_and_shows_no_secret(stage):
    def staged_copy(name):
        hidden = {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["--hunter2"]}
        cause = {"annotations": {"kubernetes.io/change-cause": "first"}}
        obj = stage.broken(name, metadata=cause, container=hidden, labels={"tier": "web"})
        stage.lab.patch(obj, {"metadata": {"annotations": {"kubernetes.io/change-cause": "bad"}}})
        return obj

    def outcome(obj):
        stage.wait_until_running(obj)
        current = stage.lab.get(obj)
        del current["spec"]["template"]["metadata"]["labels"]["app"]
        return current["metadata"]["annotations"], current["spec"]["template"]

    ours, theirs = staged_copy("ours"), staged_copy("theirs")
    stage.lab.shell("kubectl -n shop rollout undo deployment/theirs --to-revision=1")
    thread = stage.ask(ours)
    assert "annotation kubernetes.io/change-cause" in thread.offer.text
    thread.click()
    thread.wait_for("The rollback worked")

    assert outcome(ours) == outcome(theirs)
    assert "hunter2" not in thread.text + "".join(bot.output for bot in stage.bots)


def test_the_button_counts_every_change_and_shows_no_secret(stage):
    thread = stage.ask(stage.broken("jvm", also=SECRET_SETTINGS))

    assert "• cpu request: 50 → 100m" in thread.offer.text
    assert "• env JAVA_OPTS: removed" in thread.offer.text
    assert "• args: removed" in thread.offer.text
    assert "3 changes to its pod template" in thread.dialog
    assert "hunter2" not in str(stage.slack.calls)


def test_a_click_is_refused_when_more_would_change_than_was_listed(stage):
    obj = stage.broken("edited")
    thread = stage.ask(obj)
    replica_sets = stage.lab.list("apps/v1", "ReplicaSet", "shop", labelSelector="app=edited")
    (first,) = (each for each in replica_sets if each["metadata"]["annotations"][REVISION] == "1")
    stage.deploy(first, GOOD, **SECRET_SETTINGS)

    assert "other things than this message listed" in thread.refused()

    assert stage.cpu(obj) == BAD
    assert "• env JAVA_OPTS: added" in thread.latest("rollback").text


def test_a_button_of_an_earlier_release_is_replaced_by_one_that_works(stage):
    obj = stage.broken("upgraded")
    thread = stage.ask(obj)
    uid = stage.lab.get(obj)["metadata"]["uid"]
    listed = hashlib.sha256(f'[1,["workload","{uid}"],[]]'.encode()).hexdigest()[:32]
    text = f"Deployment/shop/upgraded/{uid}/2/{listed}"
    signature = hmac.new(BOT_TOKEN.encode(), text.encode(), "sha256").hexdigest()

    assert "than this message listed" in thread.refused(value=f"{text}/{signature}")
    stage.slack.click(thread.latest("rollback"), "rollback", user=ON_CALL)

    thread.wait_for("The rollback worked")


def test_under_gke_s_name_for_the_scheduler_it_is_verified_and_has_a_button(stage):
    thread = stage.ask(stage.broken("autopilot", spec={"schedulerName": GKE_SCHEDULER}))
    assert "Roll back to revision 1 ✔" in thread.head.text

    thread.click()

    thread.wait_for("The rollback worked")


def test_another_name_for_the_scheduler_needs_the_setting(stage):
    stage.broken("packed", spec={"schedulerName": SECOND_PROFILE})
    explain = f"{WHYPENDING} explain deploy/packed -n shop -o json"

    def best(prefix="", flags=""):
        return json.loads(stage.lab.shell(f"{prefix} {explain} {flags}"))["remedies"][0]

    assert not best()["verified"]
    assert best(flags=f"--scheduler-name {SECOND_PROFILE}")["verified"]
    remedy = best(f"WHYPENDING_SCHEDULER_NAMES='other, {SECOND_PROFILE}'")
    assert remedy["verified"]
    stage.lab.shell(remedy["commands"][0])
    stage.wait_until_running(shop_workload("packed", GOOD))


def test_a_stuck_restart_is_undone(stage):
    obj = stage.lab.create(shop_workload("restarted", MOST_OF_THE_NODE))
    with stage.restarted(obj):
        thread = stage.ask(obj)
        assert "• restart time: " in thread.offer.text

        thread.click()

        thread.wait_for("The rollback worked", "it failed")
        assert "The rollback worked" in thread.text
        assert "git revert" not in thread.text


def test_an_image_that_will_not_pull_is_rolled_back(stage):
    obj = stage.lab.create(shop_workload("typo", GOOD))
    stage.wait_until_running(obj)
    bad = shop_workload("typo", GOOD, image="registry.example/app:2x")["spec"]["template"]
    bad["metadata"]["annotations"] = {"lab/frozen": "true"}
    stage.lab.patch(obj, {"spec": {"template": bad}})

    def bound():
        placed = [pod for pod in stage.pods(obj) if "nodeName" in pod["spec"]]
        return [pod for pod in placed if pod["status"]["phase"] == "Pending"]

    (pod,) = wait_for("a bound pod", bound)
    waiting = {"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}
    status = {"name": "app", "image": "registry.example/app:2x", "state": waiting}
    stage.lab.patch(pod, {"status": {"containerStatuses": [status]}}, "/status")
    thread = stage.ask(obj)

    thread.click()

    thread.wait_for("The rollback worked")
    assert "app:2x" not in str(stage.lab.get(obj)["spec"])


def test_a_stranger_is_refused_until_they_join_the_group(stage):
    obj = stage.broken("guarded")
    thread = stage.ask(obj)

    assert "not one of the users" in thread.refused(user=STRANGER)
    stage.slack.groups[GROUP] = [STRANGER]
    stage.slack.fail("usergroups.users.list", "missing_scope", times=1)
    assert "could not check" in thread.refused(user=STRANGER)

    assert stage.cpu(obj) == BAD
    assert not stage.record(obj)
    assert [reason for reason, _ in stage.events(obj)] == ["RollbackRefused"] * 2
    assert all(STRANGER in message for _, message in stage.events(obj))
    assert sum(len(bot.logs(user=STRANGER, reason="RollbackRefused")) for bot in stage.bots) == 2

    thread.click(user=STRANGER)
    thread.wait_for("The rollback worked")
    stage.slack.groups[GROUP] = []


def test_an_altered_value_changes_nothing(stage):
    obj, other = stage.broken("first"), stage.broken("other")
    thread = stage.ask(obj)
    value = thread.offer.button("rollback")["value"]
    uid, other_uid = (stage.lab.get(each)["metadata"]["uid"] for each in (obj, other))
    redirected = value.replace("first", "other").replace(uid, other_uid)

    for altered in (redirected, value.replace("/2/", "/1/"), value[:-1], f"{value}é", "{}"):
        assert "not one that I made" in thread.refused(value=altered)

    assert stage.cpu(obj) == stage.cpu(other) == BAD
    assert [reason for reason, _ in stage.events(other)] == ["RollbackRefused"]


def test_a_late_click_is_refused(stage):
    obj = stage.broken("late")
    thread = stage.ask(obj)

    # To a replica with a short window, the same message is old.
    time.sleep(1)
    with stage.bot(WHYPENDING_ROLLBACK_WINDOW="1s", SLACK_APP_TOKEN=None) as strict:
        assert "window has closed" in thread.refused(via=strict.url)

    assert stage.cpu(obj) == BAD


def test_a_newer_deploy_outdates_the_button_and_a_new_one_works(stage):
    obj = stage.broken("newer")
    thread = stage.ask(obj)
    stage.deploy(obj, "60")
    stage.wait_until_stuck(obj, "60")

    assert "at revision 3, not 2" in thread.refused()
    assert stage.cpu(obj) == "60"

    thread.offer = wait_for("a new button", lambda: thread.latest("rollback"))
    thread.click()
    thread.wait_for("The rollback worked")
    assert stage.cpu(obj) == GOOD


async def test_the_write_itself_refuses_a_workload_that_changed_since_it_was_read(stage):
    obj = stage.broken("sniped")
    earlier = stage.lab.list("apps/v1", "ReplicaSet", "shop", labelSelector="app=sniped")[0]
    undo = RollbackTarget(
        LiveWorkload(Ref("Deployment", "shop", "sniped"), stage.lab.get(obj)), None, earlier
    )
    stage.deploy(obj, "60")

    with pytest.raises(Conflict, match="changed at the last moment"):
        await native.apply(ApiClient.connect(str(stage.lab.kubeconfig)), undo)

    assert stage.cpu(obj) == "60"


def test_a_namesake_is_not_the_same_workload(stage):
    obj = stage.broken("reborn")
    thread = stage.ask(obj)
    stage.lab.shell("kubectl -n shop delete deployment/reborn --cascade=foreground")
    stage.broken("reborn")

    assert "replaced by another" in thread.refused()
    assert stage.cpu(obj) == BAD


def test_simultaneous_clicks_on_two_replicas_make_one_rollback(stage):
    obj = stage.broken("raced")
    thread = stage.ask(obj)

    with ThreadPoolExecutor(8) as pool:
        clicks = list(pool.map(lambda bot: thread.click(via=bot.url), stage.bots * 4))

    thread.wait_for("The rollback worked")
    wait_for("seven refusals", lambda: sum(len(click.responses) for click in clicks) == 7)
    assert "refused" in thread.refused()
    assert stage.cpu(obj) == GOOD
    assert stage.lab.get(obj)["metadata"]["annotations"][REVISION] == "3"
    assert thread.text.count("is rolling back") == 1
    assert [reason for reason, _ in stage.events(obj)].count("RollbackStarted") == 1


def test_an_offer_that_met_a_brief_403_is_made_again(stage):
    obj = stage.broken("second-try")

    with stage.api.refusing(403, "/replicasets/second-try-"):
        thread = stage.ask(obj)

    assert "could not check" in thread.text
    wait_for("the button", lambda: thread.latest("rollback"))


def test_a_brief_403_loses_neither_the_audit_event_nor_the_pods_deletion(stage):
    obj = stage.broken("patient", "StatefulSet")
    thread = stage.ask(obj)

    with stage.api.refusing(403, "POST .*/events|DELETE .*/pods/", at_least=4):
        thread.click()

    thread.wait_for("The rollback worked")
    assert wait_for("the Event", lambda: stage.events(obj))[0][0] == "RollbackStarted"


def test_a_brief_404_is_not_a_deleted_workload(stage):
    obj = stage.broken("still-there", "StatefulSet")
    thread = stage.ask(obj)

    with stage.api.refusing(404, "GET .*/statefulsets/still-there"):
        assert "deleted" not in thread.refused()

    with stage.api.refusing(404, "DELETE .*/pods/"):
        thread.click()
    with stage.api.refusing(404, "GET .*/statefulsets/still-there"):
        pass

    thread.wait_for("The rollback worked", "was deleted")
    assert "was deleted" not in thread.text


def test_pods_that_never_start_are_reported_at_the_deadline(stage):
    obj = shop_workload("slow", GOOD, "StatefulSet")
    obj["spec"]["template"]["metadata"]["annotations"] = {"lab/frozen": "true"}
    stage.lab.create(obj)
    (first,) = wait_for("a pod", lambda: stage.pods(obj))
    stage.deploy(obj, BAD)
    wait_for("the change", lambda: stage.lab.get(obj)["status"].get("observedGeneration") == 2)
    stage.lab.delete(first)
    stage.wait_until_stuck(obj)
    thread = stage.ask(obj)

    thread.click()
    thread.wait_for("is rolling back")
    stage.age(obj, timedelta(minutes=6))

    thread.wait_for("not all running after 6 min")


def test_no_button_when_the_earlier_revision_would_not_fit_either(stage):
    thread = stage.ask(stage.broken("hopeless", first="40"))

    assert not thread.offer
    assert "No rollback button. Revision 1 would not fit either" in thread.text


def test_nothing_is_said_of_a_button_where_there_was_no_rollout(stage):
    new = stage.lab.create(shop_workload("new", BAD))
    stage.wait_until_stuck(new)

    thread = stage.ask(new)

    assert not thread.offer
    assert "rollback" not in thread.text.lower()


def test_no_button_outside_the_namespaces(stage):
    stage.lab.create(namespace("bank"))
    good, bad = (workload(name="vault", namespace="bank", requests={"cpu": n}) for n in ("1", BAD))
    vault = stage.lab.create(good)
    stage.wait_until_running(vault)
    stage.lab.patch(vault, {"spec": bad["spec"]})
    stage.wait_until_stuck(vault)

    thread = stage.ask(vault)

    assert not thread.offer
    assert "for the namespace bank" in thread.text


OWNER = {"apiVersion": "db.example/v1", "kind": "Database", "name": "orders", "uid": "1"}


def tracked_as(name):
    return {"annotations": {"argocd.argoproj.io/tracking-id": f"app:apps/Deployment:shop/{name}"}}


@pytest.mark.parametrize(
    ("name", "metadata", "said"),
    [
        (
            "operated",
            {"ownerReferences": [OWNER | {"controller": True}]},
            "kubectl edit database/orders -n shop",
        ),
        ("tracked", tracked_as("tracked"), "not connected to Argo CD"),
    ],
)
def test_another_tools_workload_gets_no_button(stage, name, metadata, said):
    thread = stage.ask(stage.broken(name, metadata=metadata))

    assert not thread.offer
    assert said in thread.text


def test_a_tracking_annotation_copied_from_elsewhere_means_nothing(stage):
    assert stage.ask(stage.broken("copy", metadata=tracked_as("original"))).offer


def test_a_rollout_gets_no_button(stage):
    rollout = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "canary"}
    owners = {"ownerReferences": [rollout | {"uid": "2", "controller": True}]}
    spec = shop_workload("canary", BAD)["spec"]
    obj = resource("apps/v1", "ReplicaSet", "canary", "shop", metadata=owners, spec=spec)
    stage.wait_until_stuck(stage.lab.create(obj))

    thread = stage.ask(obj)

    assert not thread.offer
