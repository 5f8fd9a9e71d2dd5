import re
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from bot.cluster.context import ReportContext
from bot.slack import answer, blocks, overview
from diagnosis import Health, NodeGroup, Quote, Remedy, ReportedCause, Room
from tests.bot.staging import NOON, report
from tests.slack_standin import Sent
from tests.slack_standin.messages import validate

LATER = ReportContext(NOON + timedelta(minutes=12), "prod")
HOSTILE = "<!channel> <@U1> <http://evil.example|x> @here ``` *loud* _a_ ~b~ &lt; \n> \u202e"


def shown(*messages):
    """Return messages as Slack would show them, having checked that it would take them."""
    bodies = [{"text": message.text, "blocks": list(message.blocks)} for message in messages]
    for body in bodies:
        validate(body, text_limit=4000)
    return [Sent(body) for body in bodies]


def thread(of):
    return shown(answer.thread_head(of, LATER), *answer.details(of, LATER.now))


def saying(text):
    return report(
        summary=text,
        causes=[ReportedCause("taint", text)],
        health=Health(1, 1, 0, text, text),
        remedies=[Remedy(text, ["scale"], ["kubectl scale"], False, text, text)],
        groups=[NodeGroup([text], [text], room=Room(text, text, text, 0.5))],
        events=[Quote(text, text, text)],
        scheduler_message=text,
        unchecked=[text],
        changes=[text],
        notes=[text],
    )


def test_the_channel_gets_what_why_and_the_best_fix():
    fix = Remedy("Roll back to revision 6", ["rollback"], ["kubectl rollout undo"], True, "Small.")
    head, details = thread(report(remedies=[fix]))
    assert head.text.splitlines()[:3] == [
        "🔴 *shop/web* in prod: 1 pod Pending for 12 min. No pod is serving.",
        "It asks for 50 cpu; the largest node has 4.",
        "*Best fix:* Roll back to revision 6 ✔ fits in simulation",
    ]
    assert details.text.index("Risk: Small.") < details.text.index("kubectl rollout undo")


def test_an_unproved_fix_is_never_called_best():
    head, details = thread(report(remedies=[Remedy("Add a node", ["add-capacity"], [], False, "")]))
    assert "*Next step:* Add a node (not verified)" in head.text
    assert "✔" not in head.text + details.text


def test_the_clusters_text_cannot_ping_link_format_or_leave_a_code_block():
    messages = thread(saying(HOSTILE)) + shown(overview.head([saying(HOSTILE)], LATER, "/w"))
    for message in messages:
        assert message.live == []
        outside = re.sub(r"```.*?```", "", message.text, flags=re.DOTALL) + message.body["text"]
        assert not re.search(r"```|\*loud\*|(?<!\w)_a_|~b~|\u202e", outside)
    assert "<!channel>" in messages[0].text
    assert len(messages[1].code_blocks) == 3


def test_names_with_underscores_are_left_alone():
    assert blocks.escape("DB_PASSWORD_FILE") == "DB_PASSWORD_FILE"


@given(st.text("<>&`*_~@ \nab!#|", max_size=40), st.integers(1, 400))
def test_any_text_makes_valid_and_harmless_messages(text, times):
    assert all(message.live == [] for message in thread(saying(text * times)))


@given(st.text("<>&`*_~'\"{}$ ;amplt", min_size=1, max_size=30), st.integers(1, 100))
def test_a_command_can_be_copied_exactly(text, times):
    line = f"kubectl patch {text * times}."
    (message,) = shown(blocks.message("command", blocks.command(line)))
    assert message.code_blocks == [line]


def test_thousands_of_unlike_nodes_are_counted_and_the_remedies_still_shown():
    groups = [NodeGroup([f"node-{n}", f"twin-{n}"], [f"taint team={n}"]) for n in range(2500)]
    fixes = [
        Remedy(f"Fix {n}", ["scale"], [f"kubectl {n} {'x' * 2500}"], True, "") for n in range(5)
    ]
    messages = thread(report(groups=groups, remedies=fixes))
    text = "\n".join(message.text for message in messages)
    assert "5000 nodes" in text and "node-0, twin-0" in text and "4984 other nodes" in text
    copied = [block for message in messages for block in message.code_blocks]
    assert copied[1:] == [fix.commands[0] for fix in fixes]


def test_an_overview_groups_by_cause_and_names_everyone():
    lost = [report(f"app-{n}", code="node-not-ready", topic="") for n in range(200)]
    reports = [report("odd"), *lost]
    head, *replies = shown(overview.head(reports, LATER, "/w"), *overview.details(reports, LATER))
    assert "201 workloads are stuck in prod" in head.text
    assert head.text.index("200 workloads") < head.text.index("shop/odd")
    assert len(set(re.findall(r"shop/[\w-]+", "".join(r.text for r in replies)))) == 201


def test_an_overview_of_any_size_is_a_few_messages_that_count_everyone():
    reports = [report(f"{'long' * 50}-{n}", f"team-{n % 10}", topic=str(n)) for n in range(5000)]
    messages = shown(overview.head(reports, LATER, "/w"), *overview.details(reports, LATER))
    assert len(messages) == 2
    assert messages[1].text.count("500 in team-") == 10
