"""One thread for each culprit, on two replicas, from alerts and from the bot's own watch."""

import re
import time

import pytest

from tests.bot.process import ALERT_CHANNEL, alert
from tests.bot.staging import head_saying, refused, reply_saying, set_cpu, thread_in, too_big
from tests.lab import namespace, node, resource, wait_for, workload
from tests.scheduler.staging import lose

SETTINGS = {
    "WHYPENDING_WATCH_AFTER": "4s",
    "WHYPENDING_ROUTE_CHANNELS": "CPAY,CDATA",
    "WHYPENDING_ROLLBACK_USERS": "U1",
    "WHYPENDING_ROLLBACK_NAMESPACES": "shop",
}


@pytest.fixture
def replicas(cluster, new_bot, channel):
    """Two replicas that watch, post to the test's channel, and have the right to roll back."""
    settings = SETTINGS | {"WHYPENDING_CHANNEL": channel, "KUBECONFIG": cluster.kubeconfig}
    with new_bot(**settings) as first, new_bot(**settings) as second:
        wait_for("the Lease", lambda: first.leads or second.leads)
        yield (first, second) if first.leads else (second, first)


def run(lab, name, namespace="shop", cpu=1, annotations=None, **options):
    built = workload(name=name, namespace=namespace, requests={"cpu": cpu}, **options)
    built["metadata"]["annotations"] = annotations or {}
    return lab.create(built)


def saying(slack, channel, words):
    heads = lambda: [head for head in slack.heads(channel) if words in head.text]  # noqa: E731
    return wait_for(f"a message that says {words!r}", heads)[0]


def test_a_lost_zone_is_one_thread_and_a_rollout_in_the_middle_of_it_is_another(
    cluster, slack, replicas, channel
):
    pool = {"spec": {"nodeSelector": {"tier": "apps"}}}
    cluster.create(node("c-1", zone="c"))
    run(cluster, "web", cpu="100m")
    cluster.settle()
    for number, apps in enumerate((["api"], ["cart", "search"]), start=1):
        cluster.create(node(f"a-{number}", cpu=len(apps), zone="a", labels={"tier": "apps"}))
        for name in apps:
            run(cluster, name, **pool)
        cluster.settle()

    lose(cluster, ["a-1"])
    zone = thread_in(slack, channel)
    assert "shop/api" in zone.text and "Node a-1" in zone.text
    lose(cluster, ["a-2"])
    head_saying(zone, "3 workloads serve nothing")
    assert "Zone a is down" in zone.text and "in zone c" in zone.text and len(zone.text) <= 500
    reply_saying(slack, zone, "shop/search")

    set_cpu(cluster, "50")
    assert replicas[1].webhook(alert(namespace="shop", deployment="web")).is_success
    rollout = saying(slack, channel, "shop/web")
    slack.click(reply_saying(slack, rollout, "Roll back"), "rollback")
    timeline = reply_saying(slack, rollout, "Timeline").text
    assert re.search(r"Start.*<@U1> rolled back revision 2.*End", timeline, re.DOTALL)

    slack.command("", channel=f"{channel}B")
    slack.click(saying(slack, f"{channel}B", "Zone a is down"), "details-0")
    assert "shop/search" in slack.thread_text(thread_in(slack, f"{channel}B"))

    cluster.create(node("c-2", zone="c", labels={"tier": "apps"}))
    assert "Zone a" in reply_saying(slack, zone, "All 3 workloads").text
    assert slack.heads(channel) == [zone, rollout]


def test_a_workload_that_leaves_a_shared_thread_gets_its_own_for_a_new_culprit(
    cluster, slack, replicas, channel
):
    cluster.shell("kubectl cordon general-1")
    run(cluster, "straggler")
    run(cluster, "web")
    shared = saying(slack, channel, "2 workloads")

    set_cpu(cluster, "50")
    cluster.shell("kubectl -n shop scale deployment/web --replicas=0")
    wait_for("its old pod's end", lambda: not refused(cluster))
    cluster.shell("kubectl -n shop scale deployment/web --replicas=1")

    own = saying(slack, channel, "50 cpu")
    head_saying(shared, "1 more is no longer affected")
    assert slack.heads(channel) == [shared, own]


def test_the_watch_and_an_alert_share_a_thread_and_what_waits_by_design_gets_none(
    cluster, slack, replicas, channel
):
    low = resource("scheduling.k8s.io/v1", "PriorityClass", "placeholder", value=-1)
    cluster.create(low)
    run(cluster, "spare", cpu=50, spec={"priorityClassName": "placeholder"})
    run(cluster, "queued", spec={"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]})
    run(cluster, "known", cpu=50, annotations={"whypending/ignore": "true"})
    wait_for("refusals", lambda: refused(cluster, "spare") and refused(cluster, "known"))
    too_big(cluster)

    head = thread_in(slack, channel)
    assert replicas[1].webhook(alert(namespace="shop", deployment="web")).is_success
    wait_for("the alert", lambda: replicas[0].logs(outcome="repeat"))
    cluster.shell("kubectl -n shop delete deployment web")

    assert "The watch opened" in reply_saying(slack, head, "Timeline").text
    assert slack.heads(channel) == [head] and "shop/web" in head.text


def test_a_cron_job_that_fails_again_and_again_is_one_quiet_thread(
    cluster, slack, replicas, channel
):
    job = workload("Job", name="export", requests={"cpu": 50})["spec"]
    spec = {"schedule": "0 3 1 1 *", "jobTemplate": {"spec": job | {"activeDeadlineSeconds": 600}}}
    cluster.create(resource("batch/v1", "CronJob", "export", "shop", spec=spec))

    for number in range(3):
        cluster.shell(f"kubectl -n shop create job export-{number} --from=cronjob/export")
        replicas[number % 2].webhook(alert(namespace="shop", job_name=f"export-{number}"))
        head = thread_in(slack, channel)
        wait_for("the alert", lambda n=number: len(replicas[0].logs(outcome="repeat")) >= n)
        run = resource("batch/v1", "Job", f"export-{number}", "shop")
        cluster.patch(run, {"spec": {"activeDeadlineSeconds": 1}})
        cluster.shell(
            f"kubectl -n shop wait job/export-{number} --for=condition=Failed --timeout=2m"
        )
    cluster.shell("""kubectl -n shop patch cronjob export -p '{"spec":{"suspend":true}}'""")

    last = reply_saying(slack, head, "Timeline")
    assert slack.heads(channel) == [head] and slack.replies(head)[2:] == [last]


def test_each_team_is_told_of_a_shared_culprit_in_its_own_channel(
    cluster, slack, replicas, channel
):
    cluster.shell("kubectl cordon general-1")
    runbook = "https://wiki.example.com/pay?a=1&b=2"
    pay = {"whypending/channel": "CPAY", "whypending/owner": "SPAY", "whypending/runbook": runbook}
    forged = {
        "whypending/channel": "CBOARD",
        "whypending/owner": "U1> <!channel",
        "whypending/runbook": "https://x.example/|a> <!here>",
    }
    for name, annotations in {"pay": pay, "data": {"whypending/channel": "CDATA"}}.items():
        cluster.create(resource("v1", "Namespace", name, metadata={"annotations": annotations}))
    cluster.create(namespace("guest"))
    run(cluster, "ledger", "pay")
    run(cluster, "billing", "pay")
    run(cluster, "kafka", "data")
    run(cluster, "toy", "guest", annotations=forged)

    payments = saying(slack, "CPAY", "2 workloads")
    reply_saying(slack, payments, "Runbook")
    heads = [payments, thread_in(slack, "CDATA"), thread_in(slack, channel)]
    head_saying(heads[-1], "data (<#CDATA>), guest and pay (<#CPAY>)")
    cluster.shell("kubectl uncordon general-1")
    for head in heads:
        reply_saying(slack, head, "Timeline")

    names = [set(re.findall("ledger|billing|kafka|toy", slack.thread_text(h))) for h in heads]
    assert names[:2] == [{"ledger", "billing"}, {"kafka"}]
    assert [live for head in heads for each in slack.replies(head) for live in each.live] == [
        "<!subteam^SPAY>",
        f"<{runbook.replace('&', '&amp;')}|wiki.example.com>",
    ]
    assert [len(slack.heads(each)) for each in ("CPAY", "CDATA", "CBOARD")] == [1, 1, 0]


def test_a_backlog_is_one_summary_and_what_comes_later_gets_a_thread(cluster, slack, new_bot):
    for name in ("old-1", "old-2", "old-3"):
        too_big(cluster, name)
    time.sleep(1)  # For all three to be due at the bot's first look.
    with new_bot(WHYPENDING_WATCH_AFTER="1s"):
        summary = saying(slack, ALERT_CHANNEL, "3 workloads are stuck")
        too_big(cluster)
        later = saying(slack, ALERT_CHANNEL, "shop/web")
        assert slack.heads(ALERT_CHANNEL) == [summary, later]
