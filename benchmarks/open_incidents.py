"""100 open threads in 100 channels: what they cost while idle, and how soon all hear of their end.

`make bench` includes it. To run it alone: `python -m benchmarks.open_incidents`.
"""

import contextlib
import io
import time

import psutil

from benchmarks import tables
from tests.bot.process import Bot, alert
from tests.lab import DEFAULT_VERSION, Lab, node, scheduling_message, wait_for, workload
from tests.slack_standin import Slack

INCIDENTS = 100
# Longer than the longest pause between two diagnoses of one workload.
IDLE_SECONDS = 150
# A new incident is diagnosed more often.
SETTLE_SECONDS = 30


def _open(lab, slack, bot):
    lab.create(node("general"))
    for number in range(INCIDENTS):
        lab.create(workload(name=f"app-{number}", spec={"nodeSelector": {"disk": "fast"}}))

    def all_refused():
        time.sleep(1)
        return sum(bool(scheduling_message(pod)) for pod in lab.pods()) == INCIDENTS

    wait_for("the scheduler's refusals", all_refused, 300)
    for number in range(INCIDENTS):
        firing = alert(namespace="default", deployment=f"app-{number}")
        bot.webhook(firing, channel=f"C{number}").raise_for_status()
    wait_for(
        "the threads", lambda: sum(map(bool, map(slack.replies, slack.heads()))) == INCIDENTS, 300
    )


def _idle(slack, bot):
    time.sleep(SETTLE_SECONDS)
    calls = len(slack.calls)
    share = psutil.Process(bot.process.pid).cpu_percent(interval=IDLE_SECONDS) / 100
    return share, len(slack.calls) - calls


def _end(lab, slack):
    """Time it from the moment that the node is created, so the pods' start counts too."""
    began = time.monotonic()
    lab.create(node("fast", labels={"disk": "fast"}))

    def all_told():
        told = [m.at for m in slack.messages if m.thread_ts and "recovered" in m.body["text"]]
        return len(told) == INCIDENTS and max(told)

    return wait_for("the last replies", all_told, 300) - began


def measure(version=DEFAULT_VERSION):
    # `Bot` prints the process's log when it ends.
    with (
        contextlib.redirect_stdout(io.StringIO()),
        Lab(version) as lab,
        Slack() as slack,
        Bot(slack, lab.kubeconfig, WHYPENDING_WATCH_AFTER="24h") as bot,
    ):
        _open(lab, slack, bot)
        share, calls = _idle(slack, bot)
        return {"idle share": share, "idle calls": calls, "all told": _end(lab, slack)}


if __name__ == "__main__":
    print(tables.open_incidents(INCIDENTS, measure()))
