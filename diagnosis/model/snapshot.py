"""An immutable, indexed picture of a cluster."""

from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar, cast

from msgspec.structs import replace

from diagnosis.model import kueue
from diagnosis.model.doubts import Doubt, Unknowable
from diagnosis.model.event import Event
from diagnosis.model.index import Index, Row, Value
from diagnosis.model.kinds import group_kind_of, outer_owner
from diagnosis.model.meta import Meta, Object, Ref
from diagnosis.model.node import Node, NodeState
from diagnosis.model.pod import DEFAULT_SCHEDULER, Pod, PodSpec
from diagnosis.model.selectors import LabelSelector
from diagnosis.model.storage import PersistentVolume
from diagnosis.model.tally import Tally, TallyRule
from diagnosis.model.volcano import PodGroup
from diagnosis.model.workload import CustomOwner, Job, Workload, WorkloadSpec

T = TypeVar("T", bound=Object)
Version = tuple[int, int, int]
Changes = dict[Ref, Object | None]
# A pod, and whether it came or went.
Move = tuple[Pod, bool]

# Assumed where neither the server nor a kubelet tells its version.
BASELINE: Version = (1, 34, 0)
_RESIZES_COUNT_SINCE: Version = (1, 33, 0)
# Why a kind is unread where nothing failed. Of an add-on's kind, it is no sign that any exist.
NOT_IN_FILES = "not in the files"
# GKE gives it to every pod under Autopilot. That profile only scores nodes differently.
_KNOWN_SCHEDULER_NAMES = frozenset({"gke.io/optimize-utilization-scheduler"})
_ANY_NAMESPACE = "*"
_OWNED = (Pod, Workload)
_NO_INDEX: Index[Any, Any, Any] = Index()
_UNKNOWN = object()
# A tally can be as large as a workload.
_MOST_TALLIES = 64


class Skipped(NamedTuple):
    """An object that exists and could not be decoded."""

    ref: Ref
    reason: str


class KindUnread(Doubt, frozen=True):
    kind: str
    reason: str

    @property
    def message(self) -> str:
        return f"{self.kind} objects were not read ({self.reason})"


class NotDecoded(Doubt, frozen=True):
    kind: str
    reason: str

    @property
    def message(self) -> str:
        return f"a {self.kind} could not be decoded ({self.reason})"


class Snapshot:
    """Build one with `of`, and the next with `updated`, which shares all that is unchanged."""

    def __init__(self) -> None:
        # The API server's, as it spells it: "v1.34.3-eks-1". Empty when unknown.
        self.server_version = ""
        # Kind to the reason that it was not read: "not in the files", "forbidden by RBAC".
        # Some objects of such a kind may be present; an absent one proves nothing.
        self.unread: Mapping[str, str] = {}
        self.skipped: tuple[Skipped, ...] = ()
        # The namespaces of a dump's pods, unless it shows that it has those of every namespace.
        self.pods_only_of: tuple[str, ...] = ()
        # Other names under which kube-scheduler may run, with its default filters.
        self.scheduler_names = _KNOWN_SCHEDULER_NAMES
        self.nodes: dict[str, NodeState] = {}
        # Answers that depend on the Node objects alone, and so last until one of them changes.
        self._of_nodes: dict[Hashable, Any] = {}
        self._objects: dict[str, Index[str, str, Object]] = {}
        # Unfinished pods by node name; those without a node are under "".
        self._by_node: Index[str, Ref, Pod] = Index()
        self._by_label: dict[str, Index[tuple[str, str], str, Pod]] = {}
        # Pods with required anti-affinity, by the namespace and one label that a term needs.
        self._repellers: Index[tuple[str, tuple[str, str] | None], Ref, Pod] = Index()
        # The keys of all the labels, of pods and of nodes, that such a term has ever looked at.
        self.repelled_keys: frozenset[str] = frozenset()
        self.repelling_topologies: frozenset[str] = frozenset()
        # The waiting pods that preemption has promised a node, by that node.
        self._nominated: Index[str, Ref, Pod] = Index()
        self._by_claim: Index[tuple[str, str], Ref, Pod] = Index()
        self._volumes: Index[Hashable, str, PersistentVolume] = Index()
        # The pods and workloads of each CronJob and each operator's object.
        self._by_owner: Index[Ref, Ref, Object] = Index()
        self._remembered: dict[Hashable, Any] = {}
        self._of_kind: dict[str, dict[Hashable, Any]] = {}
        # What it shares with no other snapshot, and so may write to.
        self._own: set[Hashable] = set()

    @classmethod
    def of(
        cls,
        objects: Iterable[Object],
        *,
        server_version: str = "",
        unread: Mapping[str, str] | None = None,
        skipped: Iterable[Skipped] = (),
        pods_only_of: Iterable[str] = (),
    ) -> "Snapshot":
        empty = cls()
        empty.pods_only_of = tuple(sorted(pods_only_of))
        return empty.updated(objects, server_version=server_version, unread=unread, skipped=skipped)

    def updated(
        self,
        put: Iterable[Object] = (),
        delete: Iterable[Ref] = (),
        *,
        server_version: str | None = None,
        unread: Mapping[str, str] | None = None,
        skipped: Iterable[Skipped] | None = None,
    ) -> "Snapshot":
        """Return a snapshot with `delete` removed and then `put` stored. None keeps a setting."""
        new = self._copy()
        new.server_version = self.server_version if server_version is None else server_version
        new.unread = self.unread if unread is None else dict(unread)
        new.skipped = self.skipped if skipped is None else tuple(sorted(skipped))
        changes: Changes = {}
        if new.server_version != self.server_version:
            # What a node has free depends on the version, so its sums are made again.
            changes.update((state.node.ref, state.node) for state in self.nodes.values())
        changes.update(dict.fromkeys(delete))
        changes.update((obj.ref, obj) for obj in put)
        if changes:
            new._apply(changes)
        return new

    def with_scheduler_names(self, names: frozenset[str]) -> "Snapshot":
        def copy() -> Snapshot:
            new = self._copy()
            new.scheduler_names = self.scheduler_names | names - {DEFAULT_SCHEDULER}
            return new

        return self if names <= self.scheduler_names else self.remember(("names", names), copy)

    def has_other_scheduler(self, pod: Pod) -> bool:
        return not self.is_kube_scheduler(pod.spec.scheduler_name)

    def is_kube_scheduler(self, name: str) -> bool:
        """Another name counts once it has placed or refused a pod: manifests get copied."""

        def has_acted() -> bool:
            placed = (pod for node in self.nodes.values() for pod in node.pods)
            tried = chain((pod for pod in self.waiting if pod.refusal), placed)
            return any(pod.spec.scheduler_name == name for pod in tried)

        if name not in self.scheduler_names:
            return name == DEFAULT_SCHEDULER
        return self.remember(("has acted", name), has_acted)

    def _copy(self) -> Self:
        new = object.__new__(type(self))
        vars(new).update(vars(self), _remembered={}, _own=set())
        return new

    def _first_write(self, *part: str) -> bool:
        first = part not in self._own
        self._own.add(part)
        return first

    def _fork_for(self, changes: Changes) -> None:
        """Copy the indexes that these changes write to, unless that has been done."""
        kinds = {ref.kind for ref in changes}
        self._of_kind = {k: known for k, known in self._of_kind.copy().items() if k not in kinds}
        if new := {kind for kind in kinds if self._first_write("kind", kind)}:
            self._objects = _forked(self._objects, new)
        namespaces = {ref.namespace for ref in changes if ref.kind == "Pod"}
        if new := {name for name in namespaces if self._first_write("labels", name)}:
            self._by_label = _forked(self._by_label, new)
        if (namespaces or "Node" in kinds) and self._first_write("nodes"):
            self.nodes, self._by_node = self.nodes.copy(), self._by_node.fork()
            self._repellers, self._nominated = self._repellers.fork(), self._nominated.fork()
        if "PersistentVolume" in kinds and self._first_write("volumes"):
            self._volumes = self._volumes.fork()
        if "Node" in kinds:
            self._of_nodes = {}

    def _apply(self, changes: Changes) -> dict[str, list[Move]]:
        """Return the nodes that were touched, each with the pods that came or went."""
        self._fork_for(changes)
        touched: dict[str, list[Move]] = {}
        for ref, obj in changes.items():
            table = self._objects[ref.kind]
            if ref.kind == "Node":
                touched.setdefault(ref.name, [])
            for each, present in ((table[ref.namespace].get(ref.name), False), (obj, True)):
                if each is None:
                    continue
                if isinstance(each, Pod) and not each.finished:
                    self._index(ref, each, each if present else None)
                    touched.setdefault(each.spec.node_name, []).append((each, present))
                elif isinstance(each, PersistentVolume):
                    for shelf in each.shelves():
                        self._volumes.set(shelf, ref.name, each if present else None)
                if isinstance(each, _OWNED) and (owner := outer_owner(each)):
                    if self._first_write("owners"):
                        self._by_owner = self._by_owner.fork()
                    self._by_owner.set(owner, ref, each if present else None)
            table.set(ref.namespace, ref.name, obj)
        self._renew_nodes(touched)
        return touched

    def _renew_nodes(self, touched: dict[str, list[Move]]) -> None:
        nodes, grown = self.nodes, False
        resizes = not self.server_version or self.version >= _RESIZES_COUNT_SINCE
        for name, moves in touched.items():
            if node := self.get(Node, "", name):
                earlier = nodes.get(name)
                self._by_node.seal(name)
                nodes[name] = NodeState(node, self._by_node[name], resizes=resizes)
                if earlier:
                    nodes[name].carry_over(earlier, moves)
                grown |= earlier is None
            else:
                nodes.pop(name, None)
        if grown:
            # Sorted, so that a report does not depend on the order in which objects arrived.
            self.nodes = dict(sorted(nodes.items()))

    def _index(self, ref: Ref, pod: Pod, value: Pod | None) -> None:
        node = pod.spec.node_name
        self._by_node.set(node, ref, value)
        for term in pod.spec.affinity.pod_anti_affinity.required:
            selector = term.label_selector or LabelSelector()
            if not self.repelled_keys.issuperset(selector.keys):
                self.repelled_keys = self.repelled_keys.union(selector.keys)
            if term.topology_key not in self.repelling_topologies:
                self.repelling_topologies |= {term.topology_key}
            if node:
                needed = _needed_labels(selector)
                scope = ref.namespace if term.is_local else _ANY_NAMESPACE
                self._repellers.set((scope, needed[0] if needed else None), ref, value)
        if node:
            by_label = self._by_label[ref.namespace]
            for pair in pod.metadata.labels.items():
                by_label.set(pair, ref.name, value)
            for volume in pod.spec.volumes:
                if source := volume.persistent_volume_claim:
                    if self._first_write("claims"):
                        self._by_claim = self._by_claim.fork()
                    self._by_claim.set((ref.namespace, source.claim_name), ref, value)
        elif pod.status.nominated_node_name:
            self._nominated.set(pod.status.nominated_node_name, ref, value)

    @property
    def version(self) -> Version:
        """The server's version, else a kubelet's, else the baseline."""
        if self.server_version or not self.nodes:
            return _parsed(self.server_version)
        return _parsed(next(iter(self.nodes.values())).node.status.node_info.kubelet_version)

    def lookup(self, ref: Ref) -> Object | None:
        table = self._objects.get(ref.kind)
        return (table and table[ref.namespace].get(ref.name)) or self._custom_owner(ref)

    def _custom_owner(self, ref: Ref) -> CustomOwner | None:
        if not (members := self.members(ref)):
            return None
        named = members[-1].controller
        assert named
        metadata = Meta(ref.name, ref.namespace, named.uid)
        return CustomOwner(metadata, ref.kind, group_kind_of(named).group)

    @property
    def owners(self) -> Iterable[Ref]:
        """The CronJobs and the operators' objects that own a pod or a workload, or wait to."""
        return self._by_owner.rows.keys() | self.queued.keys()

    @property
    def queued(self) -> Mapping[Ref, Job]:
        """The operators' jobs that a queue has not admitted, each as one suspended Job."""
        by_kueue = self.digest(kueue.Workload, _as_suspended_jobs)
        return ChainMap(by_kueue, self.digest(PodGroup, _as_suspended_jobs))

    def members(self, owner: Ref) -> list[Object]:
        """List what one of `owners` owns, oldest first."""
        found = sorted(self._by_owner[owner].values(), key=lambda each: (each.created, each.name))
        return found or ([self.queued[owner]] if owner in self.queued else [])

    def remember(self, question: Hashable, answer: Callable[[], Value]) -> Value:
        """Work something out once for all the diagnoses of this snapshot."""
        if question not in self._remembered:
            self._remembered[question] = answer()
        return cast("Value", self._remembered[question])

    def recall(
        self, topic: str, question: Hashable, answer: Callable[[], Value], most: int
    ) -> Value:
        """Like `remember`, where questions have no end: it keeps `most` answers on each topic."""
        known = self._remembered.setdefault(("recalled", topic), {})
        if (found := known.get(question, _UNKNOWN)) is not _UNKNOWN:
            return cast("Value", found)
        found = answer()
        # The newest makes way. A list that goes round more questions than fit still finds some.
        with suppress(KeyError):
            while len(known) >= most:
                known.popitem()
        known[question] = found
        return found

    def of_nodes(self, question: Hashable, answer: Callable[[], Value]) -> Value:
        """Work something out from the Node objects alone, once until one of them changes."""
        if question not in self._of_nodes:
            self._of_nodes[question] = answer()
        return cast("Value", self._of_nodes[question])

    def per_node(
        self, question: Hashable, value: Callable[[NodeState], Value | None]
    ) -> dict[str, Value]:
        """Map the nodes, in order, to what depends on a Node object alone, where not None."""
        return self.of_nodes(("per node", question), lambda: self._per_node(question, value))

    def _per_node(
        self, question: Hashable, value: Callable[[NodeState], Value | None]
    ) -> dict[str, Value]:
        return {
            name: found for name, node in self.nodes.items() if (found := value(node)) is not None
        }

    def tally(self, rule: TallyRule) -> Tally:
        """Do not change the answer."""
        return self.recall("tallies", rule.question, lambda: rule.taken(self), _MOST_TALLIES)

    def digest(self, kind: type[T], make: Callable[[list[T]], Value]) -> Value:
        """Work something out from all the objects of a kind, once until one of them changes."""
        known = self._of_kind.setdefault(kind.__name__, {})
        if make not in known:
            known[make] = make(self.all(kind))
        return cast("Value", known[make])

    def is_cut_off(self, pod: Pod) -> bool:
        """Whether its node is unreachable. Its status is then out of date, and it cannot stop."""
        node = self.nodes.get(pod.spec.node_name)
        return node is not None and node.unreachable

    def is_stranded(self, pod: Pod) -> bool:
        """Whether it is Terminating on a node that is too broken to stop it."""
        node = self.nodes.get(pod.spec.node_name)
        return pod.deleting and node is not None and (node.unreachable or node.not_ready)

    def get(self, kind: type[T], namespace: str, name: str) -> T | None:
        table = self._objects.get(kind.__name__)
        return cast("T | None", table[namespace].get(name)) if table else None

    def find(self, kind: type[T], namespace: str, name: str) -> T | None:
        """Like `get`, but None is proof that there is no such object."""
        found = self.get(kind, namespace, name)
        if found is None:
            self.require(kind)
            for ref, reason in self.skipped:
                if ref == (kind.__name__, namespace, name):
                    raise Unknowable(NotDecoded(ref.kind, reason))
        return found

    def lacks(self, ref: Ref) -> bool:
        """Whether it is proved that there is no such object."""
        unknown = ref.kind in self.unread or any(each.ref == ref for each in self.skipped)
        return not unknown and self.lookup(ref) is None

    def has_pods_of(self, namespace: str) -> bool:
        """Whether a pod of this namespace that is absent does not exist."""
        return "Pod" not in self.unread and namespace in (self.pods_only_of or (namespace,))

    def require(self, kind: type[Object]) -> None:
        """Raise Unknowable unless every object of this kind was read."""
        if reason := self.unread.get(kind.__name__):
            raise Unknowable(KindUnread(kind.__name__, reason))

    def all(self, kind: type[T], namespace: str | None = None) -> list[T]:
        """List a kind, in one namespace or in all, in no particular order."""
        if (table := self._objects.get(kind.__name__)) is None:
            return []
        rows = table.rows.values() if namespace is None else [table[namespace]]
        return cast("list[T]", [obj for row in rows for obj in row.values()])

    def objects(self) -> Iterator[Object]:
        for table in self._objects.values():
            for row in table.rows.values():
                yield from row.values()

    @property
    def namespaces(self) -> Iterable[str]:
        """The namespaces that hold pods."""
        return self._objects.get("Pod", _NO_INDEX).rows.keys()

    @property
    def waiting(self) -> Collection[Pod]:
        """The unfinished pods that have no node."""
        return self._by_node[""].values()

    @property
    def nominated(self) -> Iterator[Pod]:
        """The waiting pods that preemption has promised a node."""
        return (pod for row in self._nominated.rows.values() for pod in row.values())

    def mounting(self, namespace: str, claim: str) -> Collection[Pod]:
        """Return the unfinished pods that name a node and this claim."""
        return self._by_claim[namespace, claim].values()

    def volumes_on(self, shelf: Hashable) -> Collection[PersistentVolume]:
        """Return those that have this among their `shelves`."""
        return self._volumes[shelf].values()

    def open_to(self, spec: PodSpec) -> list[str]:
        """Name the nodes that a pod selects and tolerates. Do not change the list."""
        required = spec.affinity.node_affinity.required
        question = ("open to", *spec.node_selector.items(), required, spec.tolerations)
        if pin := spec.pinned_to:
            return [pin] if pin in self.nodes and self.nodes[pin].is_open_to(spec) else []
        return self.of_nodes(
            question,
            lambda: list(self.per_node(question, lambda node: node.is_open_to(spec) or None)),
        )

    def sum_free_room(self) -> None:
        """Do now what the first diagnosis would. Later snapshots carry the sums over."""
        for node in self.nodes.values():
            _ = node.free

    def advertises(self, resource: str) -> bool:
        has_it = (node.allocatable.get(resource) for node in self.nodes.values())
        return self.of_nodes(("advertises", resource), lambda: any(has_it))

    def largest(self, resource: str) -> int:
        """Return the most that any node has of a resource, however full it is."""

        def find() -> int:
            sizes = self.per_node(("size", resource), lambda node: node.allocatable.get(resource))
            return max(sizes.values(), default=0)

        return self.of_nodes(("largest", resource), find)

    def events_about(self, namespace: str, name: str) -> Sequence[Event]:
        """List the events about objects of this name, of any kind."""
        return self.digest(Event, _by_subject).get((namespace, name), ())

    def controlled_by(self, kind: type[T], owner: Object) -> list[T]:
        named = self.digest(kind, _by_controller).get(owner.ref, ())
        return [each for each in named if each.is_controlled_by(owner)]

    def repellers(self, pod: Pod) -> Iterator[Pod]:
        """Yield the placed pods whose required anti-affinity may match this one, some twice."""
        for scope in (pod.namespace, _ANY_NAMESPACE) if self._repellers.rows else ():
            for pair in (None, *pod.labels.items()):
                yield from self._repellers[scope, pair].values()

    def occupants(self, namespace: str, selector: LabelSelector) -> list[Pod]:
        """List the matching pods that occupy a node of this snapshot, terminating ones too."""
        return [pod for pod in self.bound(namespace, selector) if pod.spec.node_name in self.nodes]

    def candidates(self, namespace: str, selector: LabelSelector) -> Collection[Pod]:
        """Return quickly some pods, among which are all the placed ones that match."""
        index = self._by_label.get(namespace, _NO_INDEX)
        rows = [index[pair] for pair in _needed_labels(selector)]
        return min(rows, key=len).values() if rows else self.all(Pod, namespace)

    def bound(self, namespace: str, selector: LabelSelector) -> list[Pod]:
        """List the matching unfinished pods that name a node, whether or not it still exists."""
        return [
            pod
            for pod in self.candidates(namespace, selector)
            if pod.spec.node_name and selector.matches(pod.metadata.labels) and not pod.finished
        ]


@lru_cache(maxsize=64)
def _parsed(version: str) -> Version:
    parts = version.lstrip("v").replace("+", "-").partition("-")[0].split(".")
    if len(parts) != 3 or not all(part.isdecimal() for part in parts):
        return BASELINE
    return int(parts[0]), int(parts[1]), int(parts[2])


def _by_subject(events: list[Event]) -> dict[tuple[str, str], list[Event]]:
    found: dict[tuple[str, str], list[Event]] = {}
    for event in events:
        if about := event.involved_object or event.regarding:
            found.setdefault((event.namespace, about.name), []).append(event)
    return found


def _by_controller(objects: list[T]) -> dict[Ref, list[T]]:
    found: dict[Ref, list[T]] = {}
    for each in objects:
        if owner := each.controller:
            found.setdefault(Ref(owner.kind, each.namespace, owner.name), []).append(each)
    return found


def _as_suspended_jobs(places: Iterable[kueue.Workload | PodGroup]) -> dict[Ref, Job]:
    """Such a job has made nothing yet, so only its place in a queue shows that it exists."""
    return {
        owner: Job(
            replace(place.metadata, name=owner.name),
            WorkloadSpec(parallelism=max(place.size, 1), suspend=True),
        )
        for place in places
        if place.waits and (owner := outer_owner(place))
    }


def _needed_labels(selector: LabelSelector) -> list[tuple[str, str]]:
    return [*selector.match_labels.items()] + [
        (each.key, each.values[0])
        for each in selector.match_expressions
        if each.operator == "In" and len(each.values) == 1
    ]


def _forked(
    indexes: dict[str, Index[Row, str, Value]], names: set[str]
) -> dict[str, Index[Row, str, Value]]:
    return indexes | {name: indexes.get(name, Index()).fork() for name in names}
