"""1,000 alerts for 200 workloads at once: is each accounted for, and are commands still acked?

Run it from the project's root: `python -m benchmarks.alert_burst`.
"""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.bot.process import ALERT_CHANNEL, Bot, alert
from tests.lab import Lab, namespace, node, scheduling_message, wait_for, workload
from tests.slack_standin import Slack

WORKLOADS, REPLICAS, NAMESPACES, SENDERS = 200, 5, 10, 20
OUTCOMES = ("opened", "storm", "repeat", "duplicate")
ACK_GOAL, THREAD_GOAL, MOST_MESSAGES = 3, 10, 10


def lose_a_pool(lab):
    """Return an alert for each pod of the workloads that wait for the pool."""
    lab.create(node("general"))
    for number in range(NAMESPACES):
        lab.create(namespace(f"team-{number}"))
    options = {"replicas": REPLICAS, "spec": {"nodeSelector": {"pool": "lost"}}}
    for number in range(WORKLOADS):
        lab.create(
            workload(name=f"app-{number}", namespace=f"team-{number % NAMESPACES}", **options)
        )

    def all_refused():
        time.sleep(1)  # Listing 1,000 pods any more often would slow the scheduler down.
        refused = [pod["metadata"] for pod in lab.list("v1", "Pod") if scheduling_message(pod)]
        return len(refused) == WORKLOADS * REPLICAS and refused

    pods = wait_for("the scheduler's refusals", all_refused, 600)
    return [alert(namespace=pod["namespace"], pod=pod["name"]) for pod in pods]


def burst(slack, bot, alerts):
    """Send each alert as a webhook of its own, and commands until all are accounted for."""
    started, commands = time.monotonic(), []
    with ThreadPoolExecutor(SENDERS) as pool:
        sent = [pool.submit(bot.webhook, each) for each in alerts]
        while bot.metric("alerts_total") < len(alerts) and time.monotonic() < started + 120:
            number, via = len(commands), bot.url if len(commands) % 2 else None
            commands.append(slack.command(f"app-{number}", channel=f"CASK{number}", via=via))
            time.sleep(0.25)
    accounted = time.monotonic() - started
    heads = wait_for("the summary", lambda: slack.heads(ALERT_CHANNEL))
    wait_for("the answers", lambda: all(slack.heads(each.channel) for each in commands))

    statuses = Counter(each.result().status_code for each in sent)
    outcomes = {name: int(bot.metric("alerts_total", outcome=name)) for name in OUTCOMES}
    first, ack = heads[0].at - started, max(each.ack_seconds for each in commands)
    threads = len(slack.heads(ALERT_CHANNEL))
    print(f"webhooks by status:   {dict(statuses)}")
    print(f"alerts by outcome:    {outcomes}, after {accounted:.1f} s")
    print(f"messages in channel:  {threads}, the first after {first:.1f} s")
    print(f"slowest command ack:  {ack:.2f} s, of {len(commands)}")
    complete = statuses[200] == sum(outcomes.values()) == len(alerts)
    return complete and threads <= MOST_MESSAGES and ack <= ACK_GOAL and first <= THREAD_GOAL


def main():
    with Lab() as lab, Slack() as slack:
        alerts = lose_a_pool(lab)
        with Bot(slack, lab.kubeconfig) as bot:
            return 0 if burst(slack, bot, alerts) else 1


if __name__ == "__main__":
    sys.exit(main())
