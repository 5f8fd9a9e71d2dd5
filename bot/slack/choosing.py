"""Which cluster a command is about. Where that is not clear, the person chooses."""

import asyncio
from collections.abc import Sequence

from bot.cluster.cluster import Cluster
from bot.cluster.lookup import Match, look_up, trouble_of
from bot.slack import private_messages
from bot.slack.blocks import Message
from bot.slack.private_messages import WHICH, Choice
from diagnosis import SUGGESTIONS, Change, Target, TargetError, nodes_meant, spelled
from diagnosis.wording import agree, count, joined, listing

_MOST_NAMED = 5


class Undecided(Exception):
    """The message is for the person who asked."""

    def __init__(self, message: Message) -> None:
        super().__init__(message.text)
        self.message = message


def unreachable(clusters: Sequence[Cluster]) -> str:
    """Say where a search may have missed something."""
    names = [str(each.id.name) for each in clusters if trouble_of(each)]
    which = f"{agree(len(names), 'cluster', 'clusters')} {listing(names, _MOST_NAMED)}"
    return f"I cannot read {which} now, so I may have missed something there." if names else ""


async def find_target(clusters: Sequence[Cluster], target: Target, command: str) -> Match:
    if len(clusters) == 1:
        return Match(clusters[0], await clusters[0].cache.find(target, clusters[0].visible))
    found = await look_up(clusters, target)
    if len(found.matches) == 1:
        return found.matches[0]
    warning = unreachable(clusters)
    if not found.matches:
        nearest = [Choice(spelled(ref), each.id.tag) for each, ref in found.nearest[:SUGGESTIONS]]
        raise Undecided(private_messages.not_found(found.problem, command, nearest, warning))
    where = [*dict.fromkeys(each.cluster for each in found.matches)]
    stuck = await asyncio.gather(
        *(each.stuck_among([m.ref for m in found.matches if m.cluster is each]) for each in where)
    )
    offered = [
        Choice(spelled(ref), each.id.tag, ref in stuck[where.index(each)])
        for each, ref in found.matches
    ]
    what = f"{target.name} matches {len(offered)} objects, in {count(len(where), 'cluster')}."
    offered.sort(key=lambda each: not each.is_stuck)
    raise Undecided(private_messages.choices(what, WHICH, offered, warning))


def find_nodes(clusters: Sequence[Cluster], change: Change) -> Cluster:
    """Return the one cluster that has these nodes."""
    if len(clusters) == 1:
        return clusters[0]
    having, problems = [], []
    for cluster in (each for each in clusters if each.cache.ready):
        try:
            for text in (*change.drain, *change.lose):
                nodes_meant(text, cluster.cache.snapshot)
            having.append(cluster)
        except TargetError as error:
            problems.append(error.problem)
    if len(having) == 1:
        return having[0]
    if not having:
        # The longest has a hint.
        problem = joined(max(problems, key=len, default=""), unreachable(clusters))
        raise Undecided(private_messages.problem(problem))
    flags = [f"--drain {each}" for each in change.drain] + [f"--lose {e}" for e in change.lose]
    offered = [Choice(" ".join(flags), each.id.tag) for each in having]
    what = f"{len(having)} clusters have such nodes."
    raise Undecided(private_messages.choices(what, WHICH, offered, unreachable(clusters)))
