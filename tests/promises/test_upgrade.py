"""Today's bot carries on from the ConfigMaps and the Slack threads that the release left."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.bot.process import alert
from tests.lab import wait_for
from tests.promises import scenes, surface
from tests.promises.released import KEY, PAUSE, load, lost
from tests.slack_standin.messages import Sent

RECORDS, PAUSES = load("records"), load("pause-annotations")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


@pytest.fixture(scope="module")
def stage(session_lab):
    with scenes.running_bot(session_lab) as running:
        running.slack.messages += [old_message(**each) for each in load("slack")]
        yield running


def old_message(buttons, **place):
    elements = [{"type": "button", "action_id": k, "value": v} for k, v in buttons.items()]
    return Sent({"text": "old", "blocks": [{"type": "actions", "elements": elements}]}, **place)


def store(lab, name, edit=lambda text: text):
    """Store a released ConfigMap. Its times move to a minute ago, so that the date is no matter."""
    text = RECORDS[name]["data"][KEY]
    latest = max(map(datetime.fromisoformat, TIME.findall(text)))
    shift = datetime.now(UTC) - timedelta(minutes=1) - latest
    text = TIME.sub(lambda found: (datetime.fromisoformat(found[0]) + shift).isoformat(), text)
    # The queue of alerts has one name, which the bot may have used by now.
    lab.delete(RECORDS[name])
    return lab.create(RECORDS[name] | {"data": {KEY: edit(text)}})


class OldThread:
    def __init__(self, slack, channel):
        self._slack, self._channel = slack, channel
        (self.head,) = slack.heads(channel)
        self.old_replies = slack.replies(self.head)

    @property
    def new_replies(self):
        return self._slack.replies(self.head)[len(self.old_replies) :]

    def assert_is_the_only_one(self):
        assert self._slack.heads(self._channel) == [self.head]

    def resume(self):
        (message,) = (each for each in self.old_replies if each.button("resume"))
        return self._slack.click(message, "resume")


def test_an_incident_goes_on_in_its_thread(stage):
    lab, slack, thread = stage.lab, stage.slack, OldThread(stage.slack, "CINCIDENT")
    web = scenes.broken(lab, "web")
    store(lab, "incident")

    # A command finds the record by its name alone.
    asked = slack.command("shop/deployment/web", channel="CINCIDENT")
    wait_for("a link to the thread", lambda: thread.head.ts.replace(".", "") in asked.text)
    lab.patch(web, {"spec": {"replicas": 5}})
    wait_for("a refresh", lambda: thread.head.edits)

    lab.delete(web)
    wait_for("the last reply", lambda: thread.new_replies)
    wait_for("no button", lambda: not any(message.buttons for message in thread.old_replies))
    # Any earlier reply would repeat a known cause.
    assert len(thread.new_replies) == 1
    thread.assert_is_the_only_one()


def test_an_end_that_was_not_yet_told_is_told(stage):
    thread = OldThread(stage.slack, "CENDED")
    stored = json.loads(store(stage.lab, "incident-ended")["data"][KEY])

    (reply,) = wait_for("the last reply", lambda: thread.new_replies)

    assert stored["end"]["remark"] in reply.text
    wait_for("the first message", lambda: stored["summary"] in thread.head.text)
    thread.assert_is_the_only_one()


def test_a_storm_goes_on_in_its_thread(stage):
    lab, bot, thread = stage.lab, stage.bot, OldThread(stage.slack, "CSTORM")
    workloads = scenes.stuck(lab, *scenes.STORM)
    store(lab, "storm")
    repeats = bot.metric("alerts_total", outcome="repeat")

    bot.webhook(alert(namespace="shop", deployment=scenes.STORM[-1]), channel="CSTORM")
    wait_for("a repeat", lambda: bot.metric("alerts_total", outcome="repeat") > repeats)
    assert not thread.new_replies

    for obj in workloads:
        lab.delete(obj)
    (reply,) = wait_for("the last reply", lambda: thread.new_replies)
    assert str(len(scenes.STORM)) in reply.text
    thread.assert_is_the_only_one()


def test_a_waiting_alert_gets_its_thread(stage):
    scenes.stuck(stage.lab, "queued")
    store(stage.lab, "alerts")

    (head,) = wait_for("a thread", lambda: stage.slack.heads("CQUEUED"))

    assert "shop/queued" in head.text


def test_a_rollback_is_followed_to_its_end(stage):
    lab, thread = stage.lab, OldThread(stage.slack, "CNATIVE")
    db = scenes.broken(lab, "db", "StatefulSet")
    (stuck,) = scenes.pods_of(lab, db)
    # The release had put the template back, and had yet to delete the stuck pod.
    scenes.set_cpu(lab, db, scenes.GOOD)
    # A revision's hash depends on the version of Kubernetes.
    revision = stuck["metadata"]["labels"]["controller-revision-hash"]
    stored = store(lab, "rollback-native", lambda text: re.sub(r"db-\w{6,}", revision, text))

    wait_for("the record's removal", lambda: not lab.exists(stored))

    assert scenes.is_running(lab, db)
    unsent, _outcome = thread.new_replies
    (notice,) = json.loads(stored["data"][KEY])["unsent"]
    assert all(part["text"] in unsent.text for part in notice["parts"])
    assert unsent.live == ["<@U1>"]


def is_marked(lab, obj):
    return PAUSE in lab.get(obj)["metadata"].get("annotations", {})


def assert_resumes_only_once_fixed(stage, record, channel, paused, fix):
    """Press the release's own Resume button, before and after `fix`."""
    lab, thread = stage.lab, OldThread(stage.slack, channel)
    stored = store(lab, record)

    early = thread.resume()
    wait_for("an answer", lambda: early.responses or not lab.exists(stored))
    assert is_marked(lab, paused)

    fix()
    thread.resume()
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


def test_argo_cd_is_resumed(stage):
    lab, argo = stage.lab, stage.argo
    api, app = scenes.argo_managed(lab, argo)
    paused = {"syncPolicy": {"automated": None}}
    lab.patch(app, {"metadata": {"annotations": PAUSES["argocd"]}, "spec": paused})
    scenes.set_cpu(lab, api, scenes.GOOD)
    reverted = scenes.manifest("api", scenes.GOOD)

    assert_resumes_only_once_fixed(
        stage, "rollback-argocd", "CARGO", app, lambda: argo.commit("api", reverted)
    )

    assert lab.get(app)["spec"]["syncPolicy"] == scenes.ARGO_POLICY


def test_the_routes_answer_as_they_did(stage):
    bot, slack = stage.bot, stage.slack
    assert [bot.status(path) for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert bot.webhook().status_code == 200
    assert bot.webhook(token="wrong").status_code == 401
    assert slack.command("help", via=bot.url).status == 200
    assert slack.command("help", via=bot.url, secret="wrong").status == 401


def test_the_metrics_keep_their_names_types_and_labels(stage):
    assert lost(load("metrics"), surface.metrics_of(stage)) == {}
