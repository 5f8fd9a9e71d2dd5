"""The history in Slack: the answer to `--history`, and a line about one workload's past."""

import asyncio
import heapq
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from bot.incidents.review import Culprit, Review, chosen, review_of
from bot.incidents.spells import Occasion, Past
from bot.slack import blocks, parsing
from bot.slack.answer import in_cluster, label, named
from bot.slack.blocks import Block, Message, bold, escape
from bot.slack.delivery import Delivery
from bot.slack.member import Member
from diagnosis import UnknownTarget, Visible
from diagnosis.wording import count, duration, joined, listing

_MOST_BARS, _MOST_REPEATS, _MOST_INCIDENTS = 6, 5, 15
_ORDINALS = {2: "second", 3: "third", 4: "fourth", 5: "fifth", 6: "sixth", 7: "seventh"}


def last_stuck(past: Past, channel: str, delivery: Delivery) -> str:
    """Return mrkdwn for a workload that is well now."""
    last, week = past.last, past.times_this_week
    what = f"It was last stuck {_when(last)}, for {_length(last)}: {escape(last.spells[0].cause)}."
    times = f"That makes {week} times this week." if week > 1 else ""
    return joined(what, times, _link(last, channel, delivery, "See its thread"))


def repeat(past: Past, channel: str, delivery: Delivery) -> str:
    """Return mrkdwn for what is stuck now. It is empty for the first time in a week."""
    if not past.times_this_week:
        return ""
    times = past.times_this_week + 1
    which = f"the {_ORDINALS[times]} time" if times in _ORDINALS else f"time number {times}"
    link = _link(past.last, channel, delivery, "See the last one")
    return joined(f"🔁 This is {which} this week.", link)


async def answer(
    members: Sequence[Member], asked: parsing.ShowHistory, channel: str
) -> tuple[Message, list[Message]]:
    """Return the channel's message, and its replies."""
    first, target = members[0], asked.target
    visible = first.cluster.visible
    for namespace in (asked.namespace, target.namespace if target and not target.otherwise else ""):
        if namespace and not visible(namespace):
            raise UnknownTarget(f"You cannot ask about namespace {namespace} here.")
    since = int((first.cluster.clock.now() - asked.period).timestamp())
    read = await asyncio.gather(*(each.history.read() for each in members))
    tags = [each.cluster.id.tag if len(members) > 1 else "" for each in members]
    spells = [chosen(each, since, asked.namespace, target, visible) for each in read]
    review = review_of(dict(zip(tags, spells, strict=True)), since)
    place = first.cluster.id.name if len(members) == 1 else ""
    about = (f" of {target.name}" if target else "") + "".join(
        f" in {each}" for each in (asked.namespace, place) if each
    )
    return thread(review, asked, about, Reader(channel, visible, first.delivery))


def thread(
    review: Review, asked: parsing.ShowHistory, about: str, reader: "Reader"
) -> tuple[Message, list[Message]]:
    """`about` follows the word "incidents", as " in shop" does."""
    period, target = duration(asked.period), asked.target
    if not review.culprits:
        text = f"No incident{about} has ended in the last {period}."
        more = "What is stuck now is not counted."
        if target and (target.is_node or (target.otherwise and target.otherwise.is_node)):
            more += " A node that failed along with others is counted under their pool or zone."
        body = blocks.sections(escape(text)) + blocks.context(more)
        return blocks.message(text, body, names_cluster=True), []
    incidents = sum(len(each.incidents) for each in review.culprits)
    title = f"{count(incidents, 'incident')}{about} in the last {period}."
    total = (
        f"{count(review.workloads, 'workload')} stuck for {_time(review.by_cause.total())} in all."
    )
    body = [
        *blocks.sections(f"{bold(title)} {total}"),
        *_time_spent(review),
        *reader.repeats(review),
    ]
    head = blocks.message(f"{title} {total}", body, names_cluster=True)
    return head, blocks.paginate("The latest incidents", reader.latest(review, incidents))


def _time_spent(review: Review) -> list[Block]:
    namespaces = [
        (f"{name} in {cluster}" if cluster else name, seconds)
        for (cluster, name), seconds in review.by_namespace.most_common()
    ]
    return [*_bars("By namespace", namespaces), *_bars("By cause", review.by_cause.most_common())]


def _bars(title: str, rows: Sequence[tuple[str, int]]) -> list[Block]:
    shown, rest = [*rows[:_MOST_BARS]], rows[_MOST_BARS:]
    shown += [(count(len(rest), "other"), sum(seconds for _, seconds in rest))] if rest else []
    most, width = max(s for _, s in shown) or 1, max(len(_time(s)) for _, s in shown)
    lines = (
        f"{blocks.bar(max(round(blocks.BAR * seconds / most), 1))} {_time(seconds):>{width}} {name}"
        for name, seconds in shown
    )
    return [*blocks.sections(bold(title)), *blocks.preformatted(lines)]


class Reader:
    """Words the incidents for one channel, which may not see every namespace."""

    def __init__(self, channel: str, visible: Visible, delivery: Delivery) -> None:
        self._channel, self._visible, self._delivery = channel, visible, delivery

    def repeats(self, review: Review) -> list[Block]:
        again = [each for each in review.culprits if len(each.incidents) > 1]
        worst = heapq.nlargest(_MOST_REPEATS, again, key=lambda each: len(each.incidents))
        lines = [
            f"• {self._culprit(each)}: {len(each.incidents)} times,"
            f" {_time(sum(i.until - i.since for i in each.incidents))}"
            for each in worst
        ]
        return blocks.sections(
            "\n".join(["*Culprits that keep coming back*", *lines]) * bool(lines)
        )

    def latest(self, review: Review, incidents: int) -> list[Block]:
        # Only a culprit whose last incident is among the latest can have any that are.
        recent = heapq.nlargest(_MOST_INCIDENTS, review.culprits, lambda c: c.incidents[-1].until)
        pairs = ((each, c) for c in recent for each in c.incidents[-_MOST_INCIDENTS:])
        latest = heapq.nlargest(_MOST_INCIDENTS, pairs, key=lambda pair: pair[0].until)
        more = incidents - len(latest)
        hint = f"And {more} earlier. To see those, name a workload or a namespace." if more else ""
        lines = (self._incident(*each) for each in latest)
        return blocks.sections("\n".join(lines)) + blocks.context(hint)

    def _incident(self, incident: Occasion, culprit: Culprit) -> str:
        workloads = dict.fromkeys(each.workload for each in incident.spells)
        who = escape(listing(map(label, workloads), 2)) + in_cluster(culprit.cluster)
        is_own = [*workloads] == [culprit.ref]
        why = "" if is_own else f", because of {self._culprit(culprit._replace(cluster=''))}"
        what = (
            f"• {_when(incident)}, {_length(incident)}: {who}: {escape(incident.spells[0].cause)}"
        )
        return joined(f"{what}{why}.", _link(incident, self._channel, self._delivery, "Thread"))

    def _culprit(self, culprit: Culprit) -> str:
        ref = culprit.ref
        is_shown = not ref.namespace or self._visible(ref.namespace)
        name = named(ref) if is_shown else f"a {ref.kind} in a hidden namespace"
        return escape(name) + in_cluster(culprit.cluster)


def _link(occasion: Occasion, channel: str, delivery: Delivery, words: str) -> str:
    """The reader may not be able to open a thread in another channel."""
    threads = (thread for spell in occasion.spells for thread in spell.threads)
    nearest = min(threads, key=lambda each: each[0] != channel, default=None)
    return f"<{delivery.link(*nearest)}|{words}>" if nearest else ""


def _when(occasion: Occasion) -> str:
    return blocks.day_and_time(datetime.fromtimestamp(occasion.since, UTC))


def _length(occasion: Occasion) -> str:
    return _time(occasion.until - occasion.since)


def _time(seconds: int) -> str:
    return duration(timedelta(seconds=seconds))
