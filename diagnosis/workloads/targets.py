"""From the TARGET that someone typed to the one object that they meant."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from diagnosis.model.kinds import KINDS
from diagnosis.model.meta import Object, Ref
from diagnosis.model.node import Node
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import CustomOwner
from diagnosis.wording import host, listing
from diagnosis.workloads.adapters import WORKLOAD_KINDS, adapter_for
from diagnosis.workloads.owners import holder_of, lineage, subject_of

# A word for one of these is read as a kind, even where a namespace has that name.
TARGET_KINDS = ("Pod", *WORKLOAD_KINDS)
SUGGESTIONS = 5

# difflib's ratio, from 0 to 1, at which a name is worth suggesting.
_SIMILAR = 0.6
# The ratio given to a name that contains the typed one, or that the typed one starts with.
_CONTAINED = 0.8
# A full comparison with every pod of a large cluster would take seconds.
_MOST_COMPARED = 100
# How much of bad input an error repeats.
_LONGEST_ECHO = 80

_KIND_NAMES = {
    f"{word}{group}": kind.name
    for kind in map(KINDS.__getitem__, TARGET_KINDS)
    for word in filter(None, (kind.name.lower(), kind.plural, adapter_for(kind.name).short_name))
    for group in ("", *((f".{kind.group}", f".v1.{kind.group}") if kind.group else ()))
}
# A namespace with one of these names, or with the name of an operator's kind, is tried first.
_OTHER_KIND_NAMES = {
    word: kind
    for kind, words in {
        "Node": "node nodes no",
        "CronJob": "cronjob cronjobs cj cronjob.batch cronjobs.batch",
        "Rollout": "rollout rollouts ro",
    }.items()
    for word in words.split()
}
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_FORMS = (
    "Use NAME, NAMESPACE/NAME or KIND/NAME, "
    "for a pod, a workload, anything else that owns pods, or a node."
)

Visible = Callable[[str], bool]


class Target(NamedTuple):
    """An empty kind or namespace means any. The name may be a prefix."""

    kind: str
    namespace: str
    name: str
    # The other way to read it, if its namespace may be a kind: `cronjob/export`, `node/a`.
    otherwise: "Target | None" = None

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds to read from the API in order to find it."""
        if not self.kind:
            return (*TARGET_KINDS, "CronJob")
        return (self.kind,) if self.kind in KINDS else ()

    @property
    def is_node(self) -> bool:
        return self.kind == "Node"


class TargetError(Exception):
    """`problem` is one plain sentence, and `choices` are what the asker may have meant."""

    def __init__(self, problem: str, choices: Iterable[Ref] = ()) -> None:
        super().__init__(problem)
        self.problem = problem
        self.choices = list(choices)


class BadTarget(TargetError):
    """The text is not a TARGET."""


class UnknownTarget(TargetError):
    """Nothing matches. The choices are the nearest names, if any are near."""


class AmbiguousTarget(TargetError):
    """Several unrelated objects match. The choices are all of them, the stuck ones first."""


def kind_named(word: str) -> str | None:
    """Return the kind for any of kubectl's names for it: `deploy`, `Pods`, `job.batch`."""
    return _KIND_NAMES.get(word.lower()) or _OTHER_KIND_NAMES.get(word.lower())


def spelled(ref: Ref) -> str:
    """Write a TARGET that names exactly this object."""
    return f"{ref.namespace}/{ref}" if ref.namespace else str(ref)


def parse_namespace(text: str) -> str:
    namespace = text.strip().lower()
    if not _NAMESPACE.fullmatch(namespace):
        raise BadTarget(f"“{text[:_LONGEST_ECHO]}” is not a valid namespace name.")
    return namespace


def parse_target(text: str, namespace: str = "") -> Target:
    """Read NAME, NAMESPACE/NAME, KIND/NAME or NAMESPACE/KIND/NAME. `namespace` is the default."""
    *qualifiers, name = (part.strip() for part in text.lower().split("/"))
    *outer, last = qualifiers or [""]
    well_formed = len(outer) <= 1 and all(map(_NAMESPACE.fullmatch, outer))
    if not (well_formed and all(map(_NAME.fullmatch, (*qualifiers, name)))):
        raise BadTarget(f"“{text[:_LONGEST_ECHO]}” is not a target. {_FORMS}")
    kind, given = kind_named(last) or last, outer[0] if outer else namespace
    as_kind = Target(kind, "" if kind == "Node" else given and parse_namespace(given), name)
    if outer or last in _KIND_NAMES or not _NAMESPACE.fullmatch(last):
        return as_kind
    return Target("", last, name, as_kind)


def resolve(
    snapshot: Snapshot, target: Target, visible: Visible = lambda _: True, *, suggest: bool = True
) -> Ref:
    """Find the object with this name, else the one whose name starts with it.

    A prefix that matches several parts of one workload, such as a ReplicaSet and its pods,
    means the lowest owner that they share. To suggest the nearest names is most of a miss's cost.
    """
    try:
        return _resolve(snapshot, target, lambda each: not each or visible(each), suggest)
    except UnknownTarget:
        if not (target.otherwise and names_a_kind(snapshot, target.otherwise)):
            raise
    return resolve(snapshot, target.otherwise, visible, suggest=suggest)


def names_a_kind(snapshot: Snapshot, target: Target) -> bool:
    """Whether its kind is one of ours, or that of some owner in the cluster."""
    known = target.kind in _OTHER_KIND_NAMES.values()
    return known or any(_owners(snapshot, target.kind, ""))


def _resolve(snapshot: Snapshot, target: Target, visible: Visible, suggest: bool) -> Ref:
    if target.namespace and not visible(target.namespace):
        raise UnknownTarget(f"You cannot ask about namespace {target.namespace} here.")
    for ref, reason in snapshot.skipped:
        asked = ref.name == target.name and target.namespace in ("", ref.namespace)
        if asked and ref.kind in target.kinds and visible(ref.namespace):
            raise UnknownTarget(f"{spelled(ref)} exists but could not be decoded: {reason}.")
    matches = [
        obj
        for obj in _objects(snapshot, target.kind, target.namespace)
        if obj.metadata.name.startswith(target.name) and visible(obj.namespace)
    ]
    if (target.is_node or not (target.kind or matches)) and (
        nodes := nodes_called(snapshot, target.name)
    ):
        matches = [*nodes]
    exact = [obj for obj in matches if obj.name == target.name]
    # An owner often gives its name to a workload, which is then what people mean.
    exact = [obj for obj in exact if obj.kind in TARGET_KINDS] or exact
    # The same holds for a prefix, so an operator's object does not make one ambiguous.
    near = [obj for obj in matches if obj.kind in TARGET_KINDS] or matches
    choices = _shared_owners(snapshot, exact or near)
    if len(choices) == 1:
        return choices[0]
    if not choices:
        nearest = _nearest(snapshot, target, visible) if suggest else []
        raise UnknownTarget(_absence(snapshot, target), nearest)
    stuck = {ref for pod in snapshot.all(Pod) if pod.pending for ref in _chain(snapshot, pod)}
    choices.sort(key=lambda ref: (ref not in stuck, ref.namespace, ref.name, ref.kind))
    raise AmbiguousTarget(f"{target.name} matches {len(choices)} objects.", choices)


def nodes_called(snapshot: Snapshot, name: str) -> list[Node]:
    """Find nodes by the whole name, or by the short one that messages print."""
    return [each for each in snapshot.all(Node) if name in (each.name, host(each.name))]


def _objects(snapshot: Snapshot, kind: str = "", namespace: str = "") -> Iterator[Object]:
    for each in Target(kind, namespace, "").kinds:
        yield from snapshot.all(KINDS[each].type, namespace or None)
    yield from _owners(snapshot, kind, namespace)


def _owners(snapshot: Snapshot, word: str, namespace: str) -> Iterator[Object]:
    """Yield the owners that are not read, of the kind that a word names. "" names every kind."""
    word = word.lower()
    for ref in snapshot.owners:
        owner = snapshot.lookup(ref) if namespace in ("", ref.namespace) else None
        if isinstance(owner, CustomOwner):
            kind = owner.kind.partition(".")[0].lower()
            names = (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies")
            typed, _, group = word.partition(".")
            if not word or (typed in names and group in ("", owner.group)):
                yield owner


def _chain(snapshot: Snapshot, obj: Object) -> list[Ref]:
    """List an object's owners from its subject down, and then itself."""
    refs = [each.ref for each in lineage(snapshot, obj)]
    return list(dict.fromkeys([subject_of(snapshot, obj.ref), *refs]))


def _shared_owners(snapshot: Snapshot, objects: list[Object]) -> list[Ref]:
    families = defaultdict(list)
    for obj in objects:
        chain = _chain(snapshot, obj)
        families[chain[0]].append(chain)
    return [
        [level[0] for level in zip(*chains, strict=False) if len(set(level)) == 1][-1]
        for chains in families.values()
    ]


def _absence(snapshot: Snapshot, target: Target) -> str:
    place = f" in namespace {target.namespace}" if target.namespace else ""
    problem = f"Found no {target.kind or 'pod or workload'} named {target.name}{place}."
    if unread := [
        kind
        for kind in target.kinds
        if kind in snapshot.unread and (kind in TARGET_KINDS or target.kind)
    ]:
        reason = snapshot.unread[unread[0]]
        problem += f" {listing(unread, len(unread))} objects were not read ({reason})."
    return problem


def _nearest(snapshot: Snapshot, target: Target, visible: Visible) -> list[Ref]:
    """Suggest from every namespace and kind, since either may be what is wrong."""
    name = target.name
    pairs = {name[at : at + 2] for at in range(len(name) - 1)}

    def overlap(obj: Object) -> float:
        other = obj.metadata.name
        return sum(map(other.__contains__, pairs)) / (len(name) + len(other))

    def similarity(ref: Ref) -> float:
        ratio = SequenceMatcher(None, name, ref.name).ratio()
        # A pod that has been replaced still starts with its workload's name.
        contained = name in ref.name or name.startswith(f"{ref.name}-")
        return max(ratio, _CONTAINED) if contained else ratio

    among = _objects(snapshot, "Node" if target.is_node else "")
    seen = (obj for obj in among if visible(obj.namespace))
    scores: dict[Ref, float] = {}
    for obj in heapq.nlargest(_MOST_COMPARED, seen, key=overlap):
        chain = _chain(snapshot, obj)
        if isinstance(obj, Pod) and target.namespace not in ("", obj.namespace):
            # The command line reads the workloads of one namespace, and the pods of all.
            holder = holder_of(snapshot, obj)
            chain = chain if holder.kind in snapshot.unread else [holder, *chain]
        # One suggestion for a workload is enough: itself, unless a part has exactly that name.
        choice = obj.ref if obj.name == name else chain[0]
        scores[choice] = max(scores.get(choice, 0), *map(similarity, chain))
    near = [ref for ref, score in scores.items() if score >= _SIMILAR]
    near.sort(key=lambda ref: (-scores[ref], ref.namespace != target.namespace, ref))
    return near[:SUGGESTIONS]
