"""Random troubles and faults. Every incident is told, none too often, and each is ended."""

import random
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import pytest

from bot.kube.errors import ClusterError
from tests.timelines.scenes import app, fill_the_pool, mended, too_big
from tests.timelines.world import WATCH_AFTER, metric

NAMES = [f"service-{number:02}" for number in range(24)]
# A trouble is told within this time, while Slack and the API server work.
TOLD_WITHIN = WATCH_AFTER + 25
# From bot/incidents/. No node is lost here, and one of the threads is a summary.
KEPT_FOR, MOST_THREADS, THREAD_WINDOW = 3600, 9 + 3 + 1, 5 * 60


@dataclass
class Trouble:
    name: str
    kind: str
    began: float
    ended: float = float("inf")


class Churn:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.troubles, self.open = [], {}
        self.outages = []
        fill_the_pool(world, "ci-build-first")
        for name in NAMES:
            mended(world, name)

    def step(self):
        moves = {
            self.break_one: 5,
            self.mend_one: 4,
            self.swap_neighbour: 4,
            self.alert: 3,
            self.ask: 1,
            self.fault: 2,
        }
        self.random.choices([*moves], [*moves.values()])[0]()
        self.world.wait(self.random.choice([0.3, 3, 12, 40]))

    def break_one(self):
        for _ in range(self.random.choice([1, 1, 1, 1, 1, 20])):
            if well := [name for name in NAMES if name not in self.open]:
                name, kind = (
                    self.random.choice(well),
                    self.random.choice(["too big", "too big", "no room"]),
                )
                if kind == "too big":
                    too_big(self.world, name)
                else:
                    app(self.world, name, "1", [None])
                self.open[name] = Trouble(name, kind, self.world.second)
                self.troubles.append(self.open[name])

    def mend_one(self):
        for _ in range(self.random.choice([1, 1, 5])):
            if self.open:
                self.mend(self.random.choice(sorted(self.open)))

    def mend(self, name):
        self.open.pop(name).ended = self.world.second
        mended(self.world, name)

    def swap_neighbour(self):
        fill_the_pool(self.world, f"ci-build-{self.world.second:.0f}")

    def alert(self):
        with suppress(ClusterError):  # Its sender gets a 503.
            self.world.alert(self.random.choice(sorted(self.open) or NAMES))

    def ask(self):
        if self.open and not self.world.api.down:
            self.world.ask(self.random.choice(sorted(self.open)))

    def fault(self):
        world, kind = self.world, self.random.choice(["slack", "api", "quota", "restart"])
        if kind == "quota":
            world.api.quota = None if world.api.quota is not None else len(world.api.config_maps)
        elif kind == "restart":
            # The docs allow a duplicate for a record that is only in memory.
            if not (world.api.down or metric("unstored_records")):
                self.outages.append((world.second, world.second + 25))
                world.restart()
        elif not (service := getattr(world, kind)).down:
            seconds = self.random.choice([2, 15, 70])
            self.outages.append((world.second, world.second + seconds))
            service.down = True
            world.loop.call_later(seconds, setattr, service, "down", False)

    def deadline(self, trouble):
        """When it has been stuck for long enough, with no outage."""
        since = trouble.began
        for start, end in sorted(self.outages):
            if start < since + TOLD_WITHIN:
                since = max(since, end)
        return since + TOLD_WITHIN


def names_in(arguments):
    return set(re.findall(r"service-\d\d", str(arguments["blocks"])))


def history(world):
    """Return each thread's calls, by the timestamp of its first message."""
    threads, heads = defaultdict(list), iter(world.slack.heads())
    for call in world.slack.calls:
        if call.method == "chat.postMessage":
            threads[call.arguments.get("thread_ts") or next(heads).ts].append(call)
        elif call.method == "chat.update":
            threads[call.arguments["ts"]].append(call)
    return threads


def is_end(call):
    return call.arguments["text"].startswith(("✅", "⚪"))


def shows_as_stuck(calls, name, second):
    """Whether a thread has named it, and has not said since that it is over."""
    so_far = [call for call in calls if call.second <= second]
    return any(name in names_in(call.arguments) for call in so_far) and not is_end(so_far[-1])


@pytest.mark.parametrize("seed", range(6))
def test_every_incident_is_told_once_and_ended(world, seed):
    churn = Churn(world, seed)
    for _ in range(60):
        churn.step()
    world.wait(70 + TOLD_WITHIN)
    for name in [*churn.open]:
        churn.mend(name)
    world.wait(150)
    threads = history(world)

    due = [each for each in churn.troubles if churn.deadline(each) < each.ended]
    assert due
    for each in due:
        at = churn.deadline(each)
        assert any(shows_as_stuck(c, each.name, at) for c in threads.values()), (each, world.said())

    for each in churn.troubles:
        # A person who asks about a line of a summary gets a thread for it.
        new = [
            calls[0]
            for calls in threads.values()
            if each.began <= calls[0].second <= each.ended
            and not is_end(calls[0])
            and re.match(rf"\S+ default/{each.name}:", calls[0].arguments["text"])
        ]
        assert len(new) <= 1, (each, world.said())
    # An outage may bunch the posts, so this counts from when each was decided.
    opened = [
        float(head.body["metadata"]["event_payload"]["id"].partition("@")[2])
        for head in world.slack.heads()
        if "asked about it" not in world.slack.thread_text(head)
    ]
    for start in opened:
        assert sum(start <= each < start + THREAD_WINDOW for each in opened) <= MOST_THREADS
    for calls in threads.values():
        posts = [call.arguments for call in calls if call.method == "chat.postMessage"]
        assert all(a != b for a, b in pairwise(posts)), world.said()

    for head in world.slack.heads():
        assert head.text.startswith(("✅", "⚪")), world.said()
        assert "Timeline" in world.slack.replies(head)[-1].text, world.said()
    said = len(world.slack.calls)
    world.wait(100 if seed else KEPT_FOR)
    assert len(world.slack.calls) == said
    assert seed or all("incident" not in each["metadata"]["name"] for each in world.api.config_maps)
