"""Today's bot carries on from the ConfigMaps and the Slack threads that the releases left.

Servers are slow, so where the releases' records can be side by side, one scene serves them all.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import yaml

from tests.bot.process import alert
from tests.lab import wait_for
from tests.lab.gitea import OWNER
from tests.promises import scenes, surface
from tests.promises.released import FIRST, KEY, PAUSE, RELEASES, SECOND, lost
from tests.slack_standin.messages import Sent

PAUSES, BRANCHES = FIRST.load("pause-annotations"), SECOND.load("branches")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
LOOPBACK = re.compile(r"http://127\.0\.0\.1:\d+")


@pytest.fixture(scope="module")
def stage(session_lab):
    with scenes.running_bot(session_lab) as running:
        running.slack.messages += old_messages()
        yield running


def old_messages():
    return [old_message(**each) for release in RELEASES for each in release.load("slack")]


def old_message(buttons, **place):
    elements = [{"type": "button", "action_id": k, "value": v} for k, v in buttons.items()]
    return Sent({"text": "old", "blocks": [{"type": "actions", "elements": elements}]}, **place)


def store(lab, release, name, edit=lambda text: text):
    """Store a released ConfigMap. Its times move to a minute ago, so that the date is no matter."""
    released = release.load("records")[name]
    text = released["data"][KEY]
    latest = max(map(datetime.fromisoformat, TIME.findall(text)))
    shift = datetime.now(UTC) - timedelta(minutes=1) - latest
    text = TIME.sub(lambda found: (datetime.fromisoformat(found[0]) + shift).isoformat(), text)
    # The queue of alerts has one name, which the bot may have used by now.
    lab.delete(released)
    return lab.create(released | {"data": {KEY: edit(text)}})


def with_revision_of(pod, text):
    """A revision's hash depends on the version of Kubernetes."""
    labels = pod["metadata"]["labels"]
    return re.sub(rf'"{labels["app"]}-\w{{6,}}"', f'"{labels["controller-revision-hash"]}"', text)


class OldThread:
    def __init__(self, slack, channel):
        self._slack, self.channel = slack, channel
        (self.head,) = slack.heads(channel)
        self.old_replies = slack.replies(self.head)

    @property
    def new_replies(self):
        return self._slack.replies(self.head)[len(self.old_replies) :]

    def assert_is_the_only_one(self):
        assert self._slack.heads(self.channel) == [self.head]

    def wait_for(self, what, condition):
        return wait_for(f"{what} in {self.channel}", lambda: condition(self))

    def wait_for_replies(self):
        return self.wait_for("a reply", lambda thread: thread.new_replies)

    def assert_is_found_by(self, command):
        """The answer is a link to the thread."""
        asked = self._slack.command(command, channel=self.channel)
        self.wait_for("a link", lambda thread: thread.head.ts.replace(".", "") in asked.text)

    def resume(self):
        (message,) = (each for each in self.old_replies if each.button("resume"))
        return self._slack.click(message, "resume")


def old_threads(stage, channel):
    return [OldThread(stage.slack, release.channel(channel)) for release in RELEASES]


def test_an_incident_goes_on_in_its_thread(stage):
    lab, threads = stage.lab, old_threads(stage, "CINCIDENT")
    web = scenes.broken(lab, "web")
    for release, thread in zip(RELEASES, threads, strict=True):
        store(lab, release, "incident")
        # A command finds the record by its name alone.
        thread.assert_is_found_by("shop/deployment/web")

    lab.patch(web, {"spec": {"replicas": 5}})
    for thread in threads:
        thread.wait_for("a refresh", lambda it: it.head.edits)
        stage.slack.click(thread.head, "acknowledge", user="UADA")
        thread.wait_for("its taker", lambda it: "<@UADA> is on it" in it.head.text)

    lab.delete(web)
    for thread in threads:
        thread.wait_for_replies()
        thread.wait_for("no button", lambda it: not any(each.buttons for each in it.old_replies))
        # Any earlier reply would repeat a known cause.
        assert len(thread.new_replies) == 1
        thread.assert_is_the_only_one()
    stage.slack.command("--history web", channel="CREVIEW")
    (review,) = wait_for("the history", lambda: stage.slack.heads("CREVIEW"))
    assert "1 incident of web" in review.text


def test_an_end_that_was_not_yet_told_is_told(stage):
    threads = old_threads(stage, "CENDED")
    records = [json.loads(store(stage.lab, r, "incident-ended")["data"][KEY]) for r in RELEASES]

    for thread, stored in zip(threads, records, strict=True):
        (reply,) = thread.wait_for_replies()
        assert stored["end"]["remark"] in reply.text
        thread.wait_for("the first message", lambda it, s=stored: s["summary"] in it.head.text)
        thread.assert_is_the_only_one()


def test_a_storm_goes_on_in_its_thread(stage):
    lab, bot, threads = stage.lab, stage.bot, old_threads(stage, "CSTORM")
    workloads = scenes.stuck(lab, *scenes.STORM)
    for release in RELEASES:
        store(lab, release, "storm")
    repeats = bot.metric("alerts_total", outcome="repeat") + len(threads)

    for thread in threads:
        bot.webhook(alert(namespace="shop", deployment=scenes.STORM[-1]), channel=thread.channel)
    wait_for("the repeats", lambda: bot.metric("alerts_total", outcome="repeat") >= repeats)
    assert not any(thread.new_replies for thread in threads)

    for obj in workloads:
        lab.delete(obj)
    for thread in threads:
        (reply,) = thread.wait_for_replies()
        assert str(len(scenes.STORM)) in reply.text
        thread.assert_is_the_only_one()


def test_a_waiting_alert_gets_its_thread(stage):
    """Once is enough: both releases' queues have the same name and the same fields."""
    scenes.stuck(stage.lab, "queued")
    store(stage.lab, FIRST, "alerts")

    (head,) = wait_for("a thread", lambda: stage.slack.heads("CQUEUED"))

    assert "shop/queued" in head.text


@pytest.fixture(scope="module")
def db(stage):
    return scenes.broken(stage.lab, "db", "StatefulSet")


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_a_rollback_is_followed_to_its_end(stage, db, release):
    lab, thread = stage.lab, OldThread(stage.slack, release.channel("CNATIVE"))
    scenes.set_cpu(lab, db, scenes.BAD)  # Another release's turn may have mended it.
    scenes.wait_until_stuck(lab, db)
    (stuck,) = scenes.pods_of(lab, db)
    # The release had put the template back, and had yet to delete the stuck pod.
    scenes.set_cpu(lab, db, scenes.GOOD)
    stored = store(lab, release, "rollback-native", partial(with_revision_of, stuck))

    wait_for("the record's removal", lambda: not lab.exists(stored))

    assert scenes.is_running(lab, db)
    unsent, _outcome = thread.new_replies
    (notice,) = json.loads(stored["data"][KEY])["unsent"]
    assert all(part["text"] in unsent.text for part in notice["parts"])
    assert unsent.live == ["<@U1>"]


def is_marked(lab, obj):
    return PAUSE in lab.get(obj)["metadata"].get("annotations", {})


def assert_resumes_only_once_fixed(stage, record, channel, paused, fix, release=FIRST):
    """Press the release's own Resume button, before and after `fix`."""
    lab, thread = stage.lab, OldThread(stage.slack, release.channel(channel))
    stored = store(lab, release, record)

    early = thread.resume()
    wait_for("an answer", lambda: early.responses or not lab.exists(stored))
    assert is_marked(lab, paused)

    fix()
    click = thread.resume()
    # A release stored too little to prove that Flux's source is fixed.
    if record == "rollback-flux":
        (refusal,) = wait_for("a refusal", lambda: click.responses)
        stage.slack.click(refusal, "unproved_resume")
    wait_for("the record's removal", lambda: not lab.exists(stored))
    assert not is_marked(lab, paused)
    assert [reply.live for reply in thread.new_replies] == [["<@U1>"]]


def test_flux_is_resumed(stage):
    lab = stage.lab
    cart, owner, source = scenes.flux_managed(lab)
    lab.patch(owner, {"metadata": {"annotations": PAUSES["flux"]}, "spec": {"suspend": True}})
    scenes.set_cpu(lab, cart, scenes.GOOD)
    moved = {"status": {"artifact": {"revision": f"main@sha1:{'b' * 40}"}}}

    assert_resumes_only_once_fixed(
        stage, "rollback-flux", "CFLUX", owner, lambda: lab.patch(source, moved)
    )

    assert lab.get(owner)["spec"] == owner["spec"]


@pytest.fixture(scope="module")
def argo_app(stage):
    return scenes.argo_managed(stage, "api")


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_argo_cd_is_resumed(stage, argo_app, release):
    lab, (api, app) = stage.lab, argo_app
    marked = {"annotations": release.load("pause-annotations")["argocd"]}
    stage.argo.stop_syncing(app)
    lab.patch(app, {"metadata": marked})
    scenes.set_cpu(lab, api, scenes.GOOD)

    def commit(cpu):
        stage.forge.commit("api", scenes.app_files("api", cpu))

    commit(scenes.BAD)  # Another release's turn may have mended it.
    assert_resumes_only_once_fixed(
        stage, "rollback-argocd", "CARGO", app, lambda: commit(scenes.GOOD), release
    )

    assert lab.get(app)["spec"]["syncPolicy"] == scenes.ARGO_POLICY


def store_pull(stage, name, edit=lambda text: text):
    """The forge has another port each time."""
    return store(stage.lab, SECOND, name, lambda text: LOOPBACK.sub(stage.forge.url, edit(text)))


@pytest.mark.parametrize("name", ["edit", "undo"])
def test_a_pull_request_that_was_asked_for_is_opened(stage, name):
    forge, thread = stage.forge, OldThread(stage.slack, SECOND.channel(f"C{name.upper()}"))
    scenes.argo_managed(stage, name, ran_before=name == "undo")
    store_pull(stage, f"pull-{name}-asked")

    thread.wait_for("the outcome", lambda it: len(it.new_replies) > 1)

    asked, opened = thread.new_replies
    assert asked.live == ["<@U1>"]
    assert f"{forge.url}/{OWNER}/{name}/pulls/1|" in "".join(opened.live), opened.text
    (pull,) = forge.pulls(name)
    # By this name it would find one that the release had opened, and not yet stored.
    assert pull["head"]["ref"] == BRANCHES[name]["branch"]
    for path, text in BRANCHES[name]["files"].items():
        assert yaml.safe_load(forge.read(name, path, pull["head"]["ref"])) == yaml.safe_load(text)


def test_an_open_pull_request_is_followed_to_its_merge(stage):
    lab, forge, thread = stage.lab, stage.forge, OldThread(stage.slack, SECOND.channel("CLEDGER"))
    ledger, app = scenes.argo_managed(stage, "ledger", "StatefulSet", ran_before=False)
    (stuck,) = scenes.pods_of(lab, ledger)
    pushed = BRANCHES["ledger"]
    commit = forge.commit("ledger", pushed["files"], pushed["message"], new_branch=pushed["branch"])
    pull = {"base": "main", "head": pushed["branch"], "title": "Old"}
    forge.api.post(f"/repos/{OWNER}/ledger/pulls", json=pull).raise_for_status()

    def of_this_scene(text):
        """A commit's hash depends on its time."""
        return with_revision_of(stuck, text).replace(json.loads(text)["commit"], commit)

    stored = store_pull(stage, "pull-ledger-open", of_this_scene)
    forge.merge("ledger", 1)

    wait_for("the record's removal", lambda: not lab.exists(stored))
    # Only the bot deletes the stuck pod, and the branch.
    assert scenes.is_running(lab, ledger)
    assert forge.branches("ledger") == ["main"]
    merged, _outcome = thread.new_replies
    assert f"{forge.url}/{OWNER}/ledger/pulls/1|" in "".join(merged.live)
    # It takes nearly all of the node.
    lab.delete(app)
    lab.delete(ledger)


def test_the_routes_answer_as_they_did(stage):
    bot, slack = stage.bot, stage.slack
    assert [bot.status(path) for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert bot.webhook().status_code == 200
    assert bot.webhook(token="wrong").status_code == 401
    assert slack.command("help", via=bot.url).status == 200
    assert slack.command("help", via=bot.url, secret="wrong").status == 401


def test_the_metrics_keep_their_names_types_and_labels(stage):
    today = surface.metrics_of(stage)
    for release in RELEASES:
        assert lost(release.load("metrics"), today) == {}, release


def test_a_fleet_keeps_its_threads_and_its_metrics(stage):
    scenes.stuck(stage.lab, "abroad")
    with scenes.running_fleet(stage.lab) as fleet:
        fleet.slack.messages += old_messages()
        thread = OldThread(fleet.slack, SECOND.channel("CFLEET"))
        store(stage.lab, SECOND, "fleet-incident")

        thread.assert_is_found_by("shop/abroad --cluster eu")

        thread.assert_is_the_only_one()
        today = surface.metrics_of(fleet, "measured-abroad")
        assert lost(SECOND.load("fleet-metrics"), today) == {}
