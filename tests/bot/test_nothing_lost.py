"""Two replicas, while Slack, its socket and the records misbehave."""

import json
import subprocess

import pytest

from tests.bot.process import PROGRAM, alert
from tests.bot.staging import head_saying, reply_saying, thread_in, too_big
from tests.lab import node, resource, wait_for

WEB = alert(namespace="shop", deployment="web")


@pytest.fixture(scope="module")
def replicas(new_bot):
    with new_bot() as first, new_bot(true_start=True) as second:
        yield first, second


def record(name, kind, text):
    labels = {"labels": {"whypending/record": kind}}
    return resource(
        "v1", "ConfigMap", name, "whypending", metadata=labels, data={"record.json": text}
    )


def test_posts_that_slack_takes_and_answers_with_500_do_not_pile_up(
    cluster, slack, replicas, channel, monkeypatch
):
    too_big(cluster)
    slack.fail("chat.postMessage", status=500, taken=True)
    for bot in replicas:
        bot.webhook(WEB, channel=channel)
    wait_for("two tries", lambda: len(slack.heads(channel)) == 2)
    slack.recover()

    head = thread_in(slack, channel)
    assert slack.heads(channel)[2:] == [head]

    monkeypatch.setattr(slack, "scopes", {*slack.scopes, "channels:history"})
    slack.fail("chat.postMessage", status=500, taken=True, times=1)
    replicas[1].webhook(WEB, channel=f"{channel}B")
    assert [thread_in(slack, f"{channel}B")] == slack.heads(f"{channel}B")


def test_the_end_is_told_while_edits_are_throttled(cluster, slack, replicas, channel):
    too_big(cluster)
    channels = [f"{channel}X{number}" for number in range(8)]
    for each in channels:
        slack.command("web", channel=each)
    heads = [thread_in(slack, each) for each in channels]
    slack.fail("chat.update", status=429)

    cluster.create(node("huge", cpu=64))

    for head in heads:
        reply_saying(slack, head, "recovered")
    assert not any(head.edits for head in heads)
    slack.recover()
    for head in heads:
        head_saying(head, "recovered")


@pytest.mark.parametrize("then", ["alert", "command", "end"])
def test_a_deleted_thread_is_posted_again(cluster, slack, replicas, channel, then):
    too_big(cluster)
    replicas[1].webhook(WEB, channel=channel)
    slack.delete(thread_in(slack, channel))

    if then == "alert":
        replicas[1].webhook(WEB, channel=channel)
    elif then == "command":
        slack.command("web", channel=channel)
    else:
        cluster.create(node("huge", cpu=64))

    head = thread_in(slack, channel)
    assert "shop/web" in head.text and ("recovered" in head.text) == (then == "end")


def test_an_unreadable_queue_loses_no_alert_and_is_reported(cluster, slack, replicas, channel):
    other = replicas[1]
    too_big(cluster)
    damaged = record("whypending-alerts", "alerts", "{")
    cluster.delete(damaged)
    cluster.create(damaged)

    assert other.webhook(WEB, channel=channel).is_success

    thread_in(slack, channel)
    assert any(bot.metric("unreadable_records", kind="alerts") == 1 for bot in replicas)
    doctor = subprocess.run([PROGRAM, "doctor"], env=other.env, capture_output=True, text=True)
    assert doctor.returncode and "delete configmap whypending-alerts" in doctor.stdout
    assert cluster.get(damaged)["data"] == damaged["data"]
    cluster.delete(damaged)


def test_past_500_records_no_open_incident_is_dropped(cluster, slack, replicas, channel):
    too_big(cluster)
    slack.command("web", channel=channel)
    head = thread_in(slack, channel)
    wait_for(
        "the answer", lambda: any(b.logs(channel=channel, outcome="answered") for b in replicas)
    )
    (stored,) = (c for c in cluster.list("v1", "ConfigMap", "whypending") if channel in str(c))
    # Claimed, so that the bot has nothing to send for them.
    newer = json.loads(stored["data"]["record.json"]) | {"opened_at": "2100-01-01T00:00:00Z"}
    newer |= {"channel": "CNONE", "told": {"claimed_until": "2100-01-01T00:00:00Z"}}
    others = [cluster.create(record(f"n{n}", "incident", json.dumps(newer))) for n in range(500)]
    wait_for("all of them", lambda: any(bot.metric("open_incidents") > 500 for bot in replicas))

    cluster.create(node("huge", cpu=64))

    reply_saying(slack, head, "recovered")
    assert all(map(cluster.exists, others))
    for each in others:
        cluster.delete(each)


def test_a_refused_socket_address_is_not_tried_for_ever(slack, replicas):
    old = set(slack.sockets)
    slack.bad_tickets = len(old)
    slack.refresh_sockets()
    wait_for("new sockets", lambda: len(set(slack.sockets) - old) == len(old))
    asked = slack.command("help")
    assert "Pending" in wait_for("an answer", lambda: asked.text)


def test_a_replica_takes_no_command_before_it_has_read_the_cluster(cluster, slack, new_bot):
    before = set(slack.sockets)
    with (
        cluster.slow_api(delay=2) as proxy,
        new_bot(KUBECONFIG=proxy.kubeconfig, ready=False) as bot,
    ):
        wait_for("its socket", lambda: set(slack.sockets) - before)
        assert bot.status("/readyz") == 200
