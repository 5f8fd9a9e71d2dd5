"""The slash command, against the real scheduler."""

import re
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import pytest

from tests.bot.staging import head_saying, refused, reply_saying, set_cpu, thread_in, too_big
from tests.lab import namespace, node, pod, wait_for, workload


@pytest.fixture(scope="module")
def bot(new_bot):
    scope = {"WHYPENDING_NAMESPACES": "shop,team-*", "WHYPENDING_CLUSTER": "prod"}
    with new_bot(
        **scope, WHYPENDING_ROLLBACK_USERS="U1", WHYPENDING_ROLLBACK_NAMESPACES="shop"
    ) as running:
        yield running


def private_reply(slack, text, channel):
    asked = slack.command(text, channel=channel)
    (response,) = wait_for("an answer", lambda: asked.responses)
    assert response.ephemeral
    return response


@pytest.mark.parametrize("transport", ["socket", "http"])
def test_a_refused_pod_gets_a_thread_whose_command_fixes_it(
    cluster, slack, bot, channel, transport
):
    cluster.create(node("gpu-1", taints=["dedicated=ml:NoSchedule"], labels={"pool": "gpu"}))
    secrets = {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["--password=hunter2"]}
    selector = {"nodeSelector": {"pool": "gpu"}}
    cluster.create(workload(name="web", namespace="shop", container=secrets, spec=selector))
    (name,) = wait_for("a refusal", lambda: refused(cluster))

    slack.command(f"`{name[:-3]}`", channel=channel, via=bot.url if transport == "http" else None)

    head = thread_in(slack, channel)
    assert "shop/web" in head.text and "prod" in head.text and "dedicated" in head.text
    details = slack.replies(head)[0]
    assert "gpu-1" in details.text and "0/2 nodes" in reply_saying(slack, head, "*Evidence*").text
    cluster.shell(next(block for block in details.code_blocks if block.startswith("kubectl")))
    assert re.search(r"recovered after \d+ s", reply_saying(slack, head, "recovered").text)
    head_saying(head, "recovered")
    assert slack.heads(channel) == [head]
    assert "hunter2" not in str(slack.calls) + bot.output


def test_asking_again_points_to_the_thread_and_elsewhere_answers_in_full(
    cluster, slack, bot, channel
):
    too_big(cluster)
    slack.command("web", channel=channel)
    head = thread_in(slack, channel)

    brief = private_reply(slack, "deploy/web —namespace shop", channel)
    assert "cpu" in brief.text
    assert f"/archives/{channel}/p{head.ts.replace('.', '')}" in brief.live[0]

    slack.command("web", channel=f"{channel}B")
    thread_in(slack, f"{channel}B")
    assert slack.heads(channel) == [head]


def test_several_matches_are_a_choice_and_none_suggests_the_nearest(cluster, slack, bot, channel):
    cluster.create(namespace("team-a"))
    too_big(cluster, "checkout")
    too_big(cluster, "checkout", "team-a")

    assert "shop/deployment/checkout" in private_reply(slack, "chekcout", channel).text
    choice = private_reply(slack, "checkout", channel)
    assert [b["value"] for b in choice.buttons] == [
        "shop/deployment/checkout",
        "team-a/deployment/checkout",
    ]
    assert not slack.heads(channel)
    slack.click(choice, "choose-1")
    assert "team-a/checkout" in thread_in(slack, channel).text


def test_hidden_namespaces_are_counted_and_never_named(cluster, slack, bot, channel):
    cluster.create(namespace("payroll"))
    too_big(cluster)
    too_big(cluster, "salaries", "payroll")

    assert "salaries" not in private_reply(slack, "salarie-x", channel).text
    assert (
        "You cannot ask about namespace payroll"
        in private_reply(slack, "payroll/salaries", channel).text
    )
    slack.command("", channel=channel)
    (listed,) = wait_for("the list", lambda: slack.heads(channel))
    assert "shop/web" in listed.text and "1 workload is stuck in namespaces hidden" in listed.text
    assert not re.search("payroll|salaries", listed.text)


def test_help_and_errors_go_to_the_asker_alone_and_cannot_ping(cluster, slack, bot, channel):
    assert "/whypending shop/web" in private_reply(slack, "help", channel).text
    assert private_reply(slack, "<!channel>", channel).live == []
    assert not slack.heads(channel)


def test_a_running_pod_gets_one_message_and_no_incident(cluster, slack, bot, channel):
    created = cluster.create(pod("fine", "shop"))
    wait_for("a start", lambda: cluster.get(created)["status"]["phase"] == "Running")
    answered = bot.metric("commands_total", outcome="answered")
    slack.command("fine", channel=channel)
    wait_for("the answer", lambda: bot.metric("commands_total", outcome="answered") > answered)
    (head,) = slack.heads(channel)
    assert head.text.startswith("🟢") and not slack.replies(head)


def test_a_bad_rollout_is_found_from_an_old_pod_and_loses_its_button_on_recovery(
    cluster, slack, bot, channel
):
    web = cluster.create(workload(name="web", namespace="shop", requests={"cpu": "1"}))
    wait_for("a start", lambda: cluster.get(web)["status"].get("readyReplicas"))
    old = cluster.pods("shop")[0]["metadata"]["name"]
    set_cpu(cluster, "50")
    wait_for("a refusal", lambda: refused(cluster))

    slack.command(old, channel=f"{channel}B")
    (about_old,) = wait_for("an answer", lambda: slack.heads(f"{channel}B"))
    assert about_old.text.startswith(f"🟢 *shop/{old}*")
    slack.command(about_old.text.partition("Ask: /whypending ")[2].split()[0], channel=channel)
    head = thread_in(slack, channel)
    assert "1 of 1 old" in head.text
    assert slack.with_button("rollback") == slack.replies(head)[:1]

    set_cpu(cluster, "2")
    reply_saying(slack, head, "recovered")
    wait_for("the button's removal", lambda: not slack.with_button("rollback"))
    assert "kubectl rollout undo" in slack.replies(head)[0].text


def test_in_a_dm_the_whole_answer_goes_through_response_url(cluster, slack, bot):
    too_big(cluster)
    asked = slack.command("web", channel="D1")
    wait_for("the answer", lambda: "kubectl" in asked.text)
    assert "shop/web" in asked.text and "general-1" in asked.text
    records = cluster.list("v1", "ConfigMap", "whypending")
    assert not [record for record in records if '"D1"' in str(record)]


@pytest.mark.parametrize("signing", [{"secret": "wrong"}, {"age": 400}])
def test_a_bad_signature_gets_401(slack, bot, signing):
    assert slack.command("help", via=bot.url, **signing).status == 401


def test_unsigned_requests_get_401(bot):
    for headers in ({}, {"X-Slack-Request-Timestamp": "soon", "X-Slack-Signature": "v0=0"}):
        assert bot.http.post("/slack/events", content=b"\xff", headers=headers).status_code == 401


def test_commands_go_on_after_slack_refreshes_the_socket(slack, bot, channel):
    (old,) = slack.sockets
    slack.refresh_sockets()
    wait_for("a new socket", lambda: slack.sockets and old not in slack.sockets)
    assert "Pending" in private_reply(slack, "help", channel).text


def test_twenty_commands_at_once_are_acked_and_answered_while_the_api_is_slow(
    cluster, slack, bot, new_bot, channel
):
    too_big(cluster)
    channels = [f"{channel}X{n}" for n in range(15)] + [channel] * 5
    with (
        cluster.slow_api() as proxy,
        new_bot(KUBECONFIG=proxy.kubeconfig, SLACK_APP_TOKEN=None) as slow,
        ThreadPoolExecutor(20) as pool,
    ):
        proxy.delay = 4  # longer than Slack waits for an ack
        asked = list(pool.map(lambda c: slack.command("web", channel=c, via=slow.url), channels))
        assert median(each.ack_seconds for each in asked) < proxy.delay
        for each in set(channels):
            head = thread_in(slack, each)
            assert "cpu" in head.text
        assert "API server is slow" in str(
            [a for *_, a in slack.calls if a.get("channel") == channel]
        )
        wait_for("brief answers", lambda: sum("its thread" in each.text for each in asked) == 4)
        assert len(slack.heads(channel)) == 1


def test_a_forbidden_read_is_reported_as_that(cluster, slack, new_bot, channel):
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}})
    powerless = {"KUBECONFIG": cluster.account_kubeconfig("nobody"), "SLACK_APP_TOKEN": None}
    with new_bot(**powerless, WHYPENDING_CHANNELS=channel) as blind:
        for text in ("shop/web", ""):
            asked = slack.command(text, channel=channel, via=blind.url)
            assert "forbid" in wait_for("an answer", lambda a=asked: a.text).lower()
        asked = slack.command("help", channel="COTHER", via=blind.url)
        assert "its ID: COTHER" in wait_for("a refusal", lambda: asked.text)


def test_a_drain_is_forecast_without_naming_what_is_hidden(cluster, slack, bot, channel):
    cluster.create(namespace("secret"))
    for name, home in (("web", "shop"), ("plans", "secret")):
        cluster.create(workload(name=name, namespace=home, requests={"cpu": 1}))
    cluster.settle()

    slack.command("—drain `general-1`", channel=channel)

    head = thread_in(slack, channel)
    assert "2 workloads would be stuck" in head.text
    assert "shop/web" in slack.replies(head)[0].text
    assert "plans" not in str(slack.heads(channel) + slack.replies(head))
    assert not cluster.get(node("general-1"))["spec"].get("unschedulable")
    slack.command("--replace general-1", channel=f"{channel}B")
    assert "is replaced" in wait_for("a forecast", lambda: slack.heads(f"{channel}B"))[0].text
    assert "general-1?" in private_reply(slack, "--lose general-2", channel).text


def test_a_mention_is_answered_once_and_never_a_bots(slack, bot, channel):
    chat = slack.say("Hello", channel)
    slack.mention("help", chat, bot_id="B2")
    for _ in range(2):
        slack.mention("help", chat, event_id="Ev1")
    slack.mention("--history no-such", chat)

    last = reply_saying(slack, chat, "the last 7 days")
    assert [each is last or "I say why" in each.text for each in slack.replies(chat)] == [True] * 2
