"""Which workloads hold the room on some nodes, and which of them lately arrived or grew."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from heapq import nsmallest
from typing import Literal, NamedTuple

from diagnosis.causes.cause import MOST_DESCRIBED
from diagnosis.causes.situation import Situation
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import spell_roughly
from diagnosis.model.requests import occupied_by
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.filters.run import nominated_ahead_of
from diagnosis.wording import count
from diagnosis.workloads.floods import in_floods
from diagnosis.workloads.growth import TICK, Growth, growth_of, scaled_up
from diagnosis.workloads.managers import autoscaler_of
from diagnosis.workloads.owners import holder_of, pods_of

# A neighbour that came this long before the pod was created had become normal.
LATELY = timedelta(hours=3)
# After this, undoing what a neighbour did is no longer safe advice, however long the pod waited.
_LONGEST_AGO = timedelta(hours=24)
# While a cluster is being set up, everything in it is new.
_SETTING_UP = timedelta(minutes=15)
# One digit too many.
_SURGE, _SMALLEST_SURGE = 10, 20
# Each costs a few more requests to the API server.
_MOST_NAMESPACES = 20
# How many answers of one kind a snapshot keeps.
_MOST_KEPT = 256


class Held(NamedTuple):
    workload: Ref
    pods: list[Pod]
    amount: int


class Holder(NamedTuple):
    name: str
    amount: int
    pods: int
    state: Literal["", "nominated", "terminating"]
    growth: Growth | None
    since: str

    def text(self, resource: str) -> str:
        amount = spell_roughly(resource, self.amount)
        facts = [
            f"{amount} {resource}",
            count(self.pods, "pod") if self.pods > 1 else "",
            self.state,
        ]
        if self.growth:
            new = self.growth.how in ("arrived", "started")
            facts.append(f"{'new since' if new else 'grew at'} {self.since}")
        return f"{self.name} ({', '.join(filter(None, facts))})"


def by_workload(snapshot: Snapshot, pods: Iterable[Pod]) -> dict[Ref, list[Pod]]:
    grouped, known = defaultdict(list), dict[object, Ref]()
    for pod in pods:
        owner = pod.controller
        if owner is None:
            grouped[pod.ref].append(pod)
            continue
        key = (pod.namespace, owner.kind, owner.name) if owner.kind != "Node" else pod.ref
        if key not in known:
            known[key] = holder_of(snapshot, pod)
        grouped[known[key]].append(pod)
    return grouped


def _with_floods_as_one(snapshot: Snapshot, held: dict[Ref, list[Pod]]) -> dict[Ref, list[Pod]]:
    """Like bare pods go under the name of the first."""
    merged = dict(held)
    # A pod can own others, as a Spark driver does.
    holders = {held[ref][0].ref: ref for ref in sorted(held) if ref.kind == "Pod"}
    for flood in in_floods(snapshot, (held[ref][0] for ref in holders.values())):
        refs = [holders[each.ref] for each in flood]
        merged[refs[0]] = [pod for ref in refs for pod in merged.pop(ref)]
    return merged


def lately(situation: Situation, pod: Pod) -> datetime:
    """Return the time after which a change may be why this pod has no room."""
    created = pod.metadata.creation_timestamp or situation.now
    return max(created - LATELY, situation.now - _LONGEST_AGO)


def recent_growth(situation: Situation, pod: Pod, workload: Ref) -> Growth | None:
    snapshot = situation.snapshot
    newest = snapshot.remember(("newest pod", workload), lambda: _newest_pod(snapshot, workload))
    if (
        newest is None
        or newest <= (since := lately(situation, pod))
        or (subject := snapshot.lookup(workload)) is None
    ):
        return None
    first_node = snapshot.of_nodes(
        "first node", lambda: min((n.node.created for n in snapshot.nodes.values()), default=0)
    )
    established = datetime.fromtimestamp(first_node, UTC) + _SETTING_UP
    ours = (
        situation.top.metadata.creation_timestamp or situation.subject.metadata.creation_timestamp
    )
    arrived_since = max(since, min(established, ours + TICK) if ours else established)
    return snapshot.recall(
        "growth",
        (workload, since, arrived_since),
        lambda: growth_of(snapshot, subject, since, arrived_since),
        _MOST_KEPT,
    )


def _newest_pod(snapshot: Snapshot, workload: Ref) -> datetime | None:
    """Return when the last of its placed pods was created."""
    subject = snapshot.lookup(workload)
    placed = (pod for pod in pods_of(snapshot, subject) if pod.spec.node_name) if subject else ()
    return max(filter(None, (pod.metadata.creation_timestamp for pod in placed)), default=None)


def surge(situation: Situation) -> Growth | None:
    """Return a scale-up by hand that is so large that it may be a slip."""
    if situation.wanted < _SMALLEST_SURGE:
        return None
    grew = scaled_up(situation, situation.now - LATELY)
    if not grew or grew.guessed or not grew.earlier or situation.wanted < _SURGE * grew.earlier:
        return None
    by_hand = not (situation.owner or autoscaler_of(situation.snapshot, situation.subject))
    return grew if by_hand else None


def own_scale_up(situation: Situation, pod: Pod | None) -> Growth | None:
    """Return the scale-up that asked for this pod, where it is known for sure."""
    grew = surge(situation) or (pod and recent_growth(situation, pod, situation.ref))
    return grew if grew and grew.how == "scaled" and not grew.guessed else None


def holder(situation: Situation, pod: Pod, ref: Ref, pods: list[Pod], amount: int) -> Holder:
    growth = None if ref == situation.top.ref else recent_growth(situation, pod, ref)
    state: Literal["", "nominated", "terminating"] = ""
    if all(each.deleting for each in pods):
        state = "terminating"
    elif all(each.status.nominated_node_name and each.pending for each in pods):
        state = "nominated"
    since = situation.time(growth.at if growth else None)
    name = situation.name_of(ref)
    if ref.kind == "Pod" and len(pods) > 1 and situation.may_name(ref.namespace):
        name = f"{name} and others like it"
    return Holder(name, amount, len(pods), state, growth, since)


def most_held(pod: Pod, snapshot: Snapshot, nodes: list[str], resource: str) -> list[Held]:
    ahead = nominated_ahead_of(pod, snapshot)
    nominated = [other for name in nodes for other in ahead.get(name, ())]

    def largest() -> list[Held]:
        amounts = {id(each): occupied_by(each).get(resource, 0) for each in nominated}
        pods: list[Pod] = []
        for node in map(snapshot.nodes.__getitem__, nodes):
            amounts.update(zip(map(id, node.pods), node.held(resource), strict=True))
            pods += node.pods
        holders = _with_floods_as_one(snapshot, by_workload(snapshot, pods + nominated))
        held = (
            Held(ref, own, sum([amounts[id(each)] for each in own])) for ref, own in holders.items()
        )
        return nsmallest(MOST_DESCRIBED, held, key=lambda each: (-each.amount, each.workload))

    question = (resource, frozenset(nodes), tuple(each.ref for each in nominated))
    return [
        each for each in snapshot.recall("holders", question, largest, _MOST_KEPT) if each.amount
    ]


def neighbours_namespaces(snapshot: Snapshot, namespace: str, now: datetime) -> list[str]:
    """Name the other namespaces whose workloads a diagnosis in this one may need to read."""
    waiting = [pod.created for pod in snapshot.waiting if pod.namespace == namespace]
    if not waiting:
        return []
    since = max(min(waiting) - LATELY.total_seconds(), (now - _LONGEST_AGO).timestamp())
    new = Counter(
        pod.namespace
        for node in snapshot.nodes.values()
        for pod in node.pods
        if pod.created > since and pod.namespace != namespace
    )
    return [name for name, _ in new.most_common(_MOST_NAMESPACES)]
