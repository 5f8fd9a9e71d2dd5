"""From the TARGET that someone typed to the one object that they meant."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from diagnosis.model.kinds import KINDS
from diagnosis.model.meta import Object, Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.wording import listing
from diagnosis.workloads.adapters import WORKLOAD_KINDS, adapter_for
from diagnosis.workloads.owners import lineage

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
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_FORMS = (
    "Use NAME, NAMESPACE/NAME or KIND/NAME, "
    "for a pod, Deployment, ReplicaSet, StatefulSet, DaemonSet or Job."
)

Visible = Callable[[str], bool]


class Target(NamedTuple):
    """An empty kind or namespace means any. The name may be a prefix."""

    kind: str
    namespace: str
    name: str

    @property
    def kinds(self) -> tuple[str, ...]:
        return (self.kind,) if self.kind else TARGET_KINDS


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
    return _KIND_NAMES.get(word.lower())


def spelled(ref: Ref) -> str:
    """Write a TARGET that names exactly this object."""
    return f"{ref.namespace}/{ref}"


def parse_namespace(text: str) -> str:
    namespace = text.strip().lower()
    if not _NAMESPACE.fullmatch(namespace):
        raise BadTarget(f"“{text[:_LONGEST_ECHO]}” is not a valid namespace name.")
    return namespace


def parse_target(text: str, namespace: str = "") -> Target:
    """Read NAME, NAMESPACE/NAME, KIND/NAME or NAMESPACE/KIND/NAME. `namespace` is the default."""
    *qualifiers, name = (part.strip() for part in text.lower().split("/"))
    kind = kind_named(qualifiers[-1]) if qualifiers else None
    if kind:
        qualifiers.pop()
    well_formed = len(qualifiers) <= 1 and all(map(_NAMESPACE.fullmatch, qualifiers))
    if not (well_formed and _NAME.fullmatch(name)):
        raise BadTarget(f"“{text[:_LONGEST_ECHO]}” is not a target. {_FORMS}")
    namespace = qualifiers[0] if qualifiers else namespace
    return Target(kind or "", namespace and parse_namespace(namespace), name)


def resolve(snapshot: Snapshot, target: Target, visible: Visible = lambda _: True) -> Ref:
    """Find the object with this name, else the one whose name starts with it.

    A prefix that matches several parts of one workload, such as a ReplicaSet and its pods,
    means the lowest owner that they share.
    """
    if target.namespace and not visible(target.namespace):
        raise UnknownTarget(f"You cannot ask about namespace {target.namespace} here.")
    for ref, reason in snapshot.skipped:
        asked = ref.name == target.name and target.namespace in ("", ref.namespace)
        if asked and ref.kind in target.kinds and visible(ref.namespace):
            raise UnknownTarget(f"{spelled(ref)} exists but could not be decoded: {reason}.")
    matches = [
        obj
        for obj in _objects(snapshot, target.kinds, target.namespace)
        if obj.metadata.name.startswith(target.name) and visible(obj.namespace)
    ]
    exact = [obj for obj in matches if obj.name == target.name]
    choices = _shared_owners(snapshot, exact or matches)
    if len(choices) == 1:
        return choices[0]
    if not choices:
        raise UnknownTarget(_absence(snapshot, target), _nearest(snapshot, target, visible))
    stuck = {obj.ref for pod in snapshot.all(Pod) if pod.pending for obj in lineage(snapshot, pod)}
    choices.sort(key=lambda ref: (ref not in stuck, ref.namespace, ref.name, ref.kind))
    raise AmbiguousTarget(f"{target.name} matches {len(choices)} objects.", choices)


def _objects(snapshot: Snapshot, kinds: Iterable[str], namespace: str = "") -> Iterator[Object]:
    for kind in kinds:
        yield from snapshot.all(KINDS[kind].type, namespace or None)


def _shared_owners(snapshot: Snapshot, objects: list[Object]) -> list[Ref]:
    families = defaultdict(list)
    for obj in objects:
        chain = [each.ref for each in lineage(snapshot, obj)]
        families[chain[0]].append(chain)
    return [
        [level[0] for level in zip(*chains, strict=False) if len(set(level)) == 1][-1]
        for chains in families.values()
    ]


def _absence(snapshot: Snapshot, target: Target) -> str:
    place = f" in namespace {target.namespace}" if target.namespace else ""
    problem = f"Found no {target.kind or 'pod or workload'} named {target.name}{place}."
    if unread := [kind for kind in target.kinds if kind in snapshot.unread]:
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

    seen = (obj for obj in _objects(snapshot, TARGET_KINDS) if visible(obj.namespace))
    scores: dict[Ref, float] = {}
    for obj in heapq.nlargest(_MOST_COMPARED, seen, key=overlap):
        chain = [each.ref for each in lineage(snapshot, obj)]
        # One suggestion for a workload is enough: itself, unless a part has exactly that name.
        choice = obj.ref if obj.name == name else chain[0]
        scores[choice] = max(scores.get(choice, 0), *map(similarity, chain))
    near = [ref for ref, score in scores.items() if score >= _SIMILAR]
    near.sort(key=lambda ref: (-scores[ref], ref.namespace != target.namespace, ref))
    return near[:SUGGESTIONS]
