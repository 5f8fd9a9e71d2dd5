"""The bot as a real process, between the lab and the Slack stand-in."""

import contextlib
import io
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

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
# Between timed commands, so that under churn each finds a cluster that has changed.
PAUSE = 0.3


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


@contextlib.contextmanager
def _churning(lab, nodes):
    """Replace pods at a steady rate meanwhile."""
    start, stop = time.monotonic(), threading.Event()

    def replace_pods():
        turn = 0
        while not stop.wait(max(0, start + turn / REPLACED_PER_SECOND - time.monotonic())):
            generation, number = divmod(turn, nodes * cluster.PODS_PER_NODE)
            lab.delete(cluster.occupant(number, nodes, generation))
            cluster.start(lab, cluster.occupant(number, nodes, generation + 1))
            turn += 1
        return turn

    with ThreadPoolExecutor(1) as pool:
        replaced = pool.submit(replace_pods)
        try:
            yield
        finally:
            stop.set()
    rate = replaced.result() / (time.monotonic() - start)
    assert rate > 0.9 * REPLACED_PER_SECOND, f"only {rate:.0f} pods a second were replaced"


def _command_p95(bot, prefix):
    times = []
    for number in range(COMMANDS + 2):
        times.append(command_seconds(bot, TARGETS[number % 2], f"{prefix}{number}"))
        time.sleep(PAUSE)
    return statistics.quantiles(times[2:], n=20, method="inclusive")[-1]


def _memory_over(bot, seconds):
    """Sample it each second, while people keep asking."""
    samples = []
    for second in range(seconds):
        time.sleep(1)
        samples.append(memory(bot))
        if second % SECONDS_BETWEEN_COMMANDS == 0:
            _ask_again(bot, second // SECONDS_BETWEEN_COMMANDS % COMMANDS)
    return samples


def measure(lab, nodes, churn_seconds):
    # `Bot` prints the process's log when it ends.
    with (
        contextlib.redirect_stdout(io.StringIO()),
        Slack() as slack,
        Bot(slack, lab.kubeconfig) as bot,
    ):
        figures = {
            "command": _command_p95(bot, "C"),
            "serve memory": memory(bot),
            "scheduler memory": scheduler_memory(lab),
        }
        with _churning(lab, nodes):
            figures["command in churn"] = _command_p95(bot, "CCHURN")
            samples = _memory_over(bot, churn_seconds)
        if samples:
            tenth = max(1, len(samples) // 10)
            figures["memory early"] = statistics.median(samples[:tenth])
            figures["memory late"] = statistics.median(samples[-tenth:])
    return figures
