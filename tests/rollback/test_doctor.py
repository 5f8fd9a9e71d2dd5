import copy

import pytest

from bot.state.store import LABEL
from tests.bot.process import Bot
from tests.deploy.chart import NAMESPACE, account
from tests.lab import free_port, resource, wait_for
from tests.rollback.doctor import run_doctor
from tests.rollback.stage import GROUP, ON_CALL, ROLLBACK
from tests.slack_standin import APP_TOKEN, BOT_TOKEN, Slack


@pytest.fixture(scope="module")
def chart(session_lab):
    with account(session_lab, rollback=ROLLBACK) as settings:
        yield settings


@pytest.fixture
def slack():
    with Slack() as running:
        running.groups[GROUP] = ["U2", "U3"]
        yield running


@pytest.fixture
def env(chart, slack):
    tokens = {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}
    return chart | tokens | {"SLACK_API_URL": slack.api_url}


def test_the_chart_passes_and_nothing_is_posted(env, slack):
    status, said = run_doctor(env)

    assert status == 0, said
    assert all(line.startswith("ok ") for line in said.splitlines())
    assert "It may roll back in shop." in said
    assert "has 2 members" in said
    assert "Slack accepts the blocks of all" in said
    assert not slack.messages
    assert not slack.sockets


def test_each_button_of_a_sample_thread_is_answered_and_changes_nothing(env, slack, session_lab):
    status, said = run_doctor(env, "--post-sample", "C7")
    assert status == 0 and "A sample thread is at https://lab.slack.example/archives/C7/" in said
    shown = copy.deepcopy(slack.messages)
    buttons = [(message, each["action_id"]) for message in shown for each in message.buttons]
    assert len(buttons) == 4

    with Bot(slack, env["KUBECONFIG"], **env):
        for message, action_id in buttons:
            click = slack.click(message, action_id, user=ON_CALL)
            (answer,) = wait_for("an answer", lambda click=click: click.responses)
            assert "This is a sample, so nothing has changed" in answer.text
            assert answer.ephemeral and answer.thread_ts == message.thread_ts

    assert slack.messages == shown
    assert not session_lab.list("v1", "ConfigMap", NAMESPACE, labelSelector=LABEL)
    assert not session_lab.list("v1", "Event", fieldSelector="source=whypending")


def test_missing_rights_are_named(env, session_lab):
    session_lab.create(resource("v1", "ServiceAccount", "nobody", "shop"))
    nobody = {"KUBECONFIG": str(session_lab.account_kubeconfig("nobody", "shop"))}

    status, said = run_doctor(env | nobody)
    assert status == 3
    assert "may not get/list/watch nodes" in said
    assert "create/update/delete configmaps" in said

    status, said = run_doctor(env | {"WHYPENDING_ROLLBACK_NAMESPACES": "shop,default"})
    assert status == 3
    assert "create events in default." in said


def test_too_many_rights_and_a_missing_namespace_are_named(env, session_lab):
    admin = {"KUBECONFIG": str(session_lab.kubeconfig), "WHYPENDING_STATE_NAMESPACE": "nowhere"}

    status, said = run_doctor(env | admin)

    assert status == 2
    assert "can read every Secret" in said
    assert "nowhere, where incidents are kept, does not exist" in said


def test_each_slack_problem_comes_with_its_fix(env, slack):
    slack.scopes.remove("usergroups:read")

    status, said = run_doctor(env | {"SLACK_APP_TOKEN": "xapp-old"})

    assert status == 1
    assert "is missing the scope usergroups:read" in said
    assert "SLACK_APP_TOKEN was refused: invalid_auth" in said
    assert said.count("FAIL") == said.count("Fix:") == 3
    assert "xapp-old" not in said


def test_everything_down_is_reported_at_once(env, session_lab):
    closed = free_port()
    down = {
        "KUBECONFIG": str(session_lab.kubeconfig_for("token", port=closed)),
        "SLACK_API_URL": f"http://127.0.0.1:{closed}",
        "WHYPENDING_ARGOCD_URL": f"http://127.0.0.1:{closed}",
        "WHYPENDING_ARGOCD_TOKEN": "token",
    }

    status, said = run_doctor(env | down)

    assert status == 3
    assert all(f"FAIL  {area}:" in said for area in ("Cluster", "Slack", "Argo CD"))


def test_the_cluster_is_checked_even_without_settings(chart):
    status, said = run_doctor(chart)

    assert status == 2
    assert "SLACK_BOT_TOKEN is not set" in said
    assert "It may read everything" in said


def test_an_app_without_the_scope_for_mentions_passes_and_is_told_what_to_add(env, slack):
    slack.scopes.remove("app_mentions:read")

    status, said = run_doctor(env)

    assert status == 0 and "app_mentions:read" in said and "bot event app_mention" in said
