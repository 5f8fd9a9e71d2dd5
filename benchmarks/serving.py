"""The bot as a real process, between the lab and the Slack stand-in."""

import contextlib
import io
import statistics
import time

import psutil

from benchmarks import cluster
from benchmarks.baselines import scheduler_memory
from tests.bot.process import Bot
from tests.lab import wait_for
from tests.slack_standin import Slack

COMMANDS = 40
TARGETS = cluster.STUCK_POD, cluster.STUCK_ROLLOUT
REPLACED_PER_SECOND = 20
SECONDS_BETWEEN_COMMANDS = 10


def command_seconds(bot, target, channel):
    """Ask in a new channel, so that neither a rate limit nor an earlier thread plays a part."""
    slack = bot.slack
    answered = bot.metric("commands_total", outcome="answered")
    asked = slack.command(f"{target} -n default", channel=channel)
    wait_for("the thread", lambda: any(map(slack.replies, slack.heads(channel))))
    wait_for("its end", lambda: bot.metric("commands_total", outcome="answered") > answered)
    posts = (
        when
        for when, method, arguments in slack.calls
        if method == "chat.postMessage" and arguments["channel"] == channel
    )
    return max(posts) - asked.started


def _ask_again(bot, number):
    """Ask where a thread is open already, so that the number of incidents stays the same."""
    asked = bot.slack.command(f"{TARGETS[number % 2]} -n default", channel=f"C{number}")
    wait_for("the answer", lambda: asked.responses)


def memory(bot):
    return psutil.Process(bot.process.pid).memory_info().rss


def _churn(lab, bot, nodes, seconds):
    """Replace pods at a steady rate while people keep asking. Return the bot's memory over time."""
    start, samples = time.monotonic(), []
    for turn in range(seconds * REPLACED_PER_SECOND):
        time.sleep(max(0, start + turn / REPLACED_PER_SECOND - time.monotonic()))
        generation, number = divmod(turn, nodes * cluster.PODS_PER_NODE)
        lab.delete(cluster.occupant(number, nodes, generation))
        lab.create(cluster.occupant(number, nodes, generation + 1))
        if turn % REPLACED_PER_SECOND == 0:
            samples.append(memory(bot))
        if turn % (REPLACED_PER_SECOND * SECONDS_BETWEEN_COMMANDS) == 0:
            _ask_again(bot, turn // (REPLACED_PER_SECOND * SECONDS_BETWEEN_COMMANDS) % COMMANDS)
    return samples


def measure(lab, nodes, churn_seconds):
    # `Bot` prints the process's log when it ends.
    with (
        contextlib.redirect_stdout(io.StringIO()),
        Slack() as slack,
        Bot(slack, lab.kubeconfig) as bot,
    ):
        times = [command_seconds(bot, TARGETS[n % 2], f"C{n}") for n in range(COMMANDS + 2)][2:]
        figures = {
            "command": statistics.quantiles(times, n=20, method="inclusive")[-1],
            "serve memory": memory(bot),
            "scheduler memory": scheduler_memory(lab),
        }
        if samples := _churn(lab, bot, nodes, churn_seconds):
            tenth = max(1, len(samples) // 10)
            figures["memory early"] = statistics.median(samples[:tenth])
            figures["memory late"] = statistics.median(samples[-tenth:])
    return figures
