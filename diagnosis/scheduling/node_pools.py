"""Why a Karpenter NodePool makes no node for a pod.

The instance types are not in the API, so a pool without refusals may still launch nothing.
Nor are `minValues` and the room for DaemonSets checked. Karpenter's own refusal tells of those.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from msgspec import Struct

from diagnosis.model.karpenter import CAPACITY_TYPE, POOL_LABEL, NodeClaim, NodeClaimSpec, NodePool
from diagnosis.model.meta import Condition, unmet
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import Amounts
from diagnosis.model.requests import requests_of
from diagnosis.model.selectors import HOSTNAME, ZONE, Requirement, Taint, int64
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.volumes import volume_choices
from diagnosis.scheduling.blockers import Blocker, PeerMissing, RepelledBy, Repels, SpreadSkew
from diagnosis.scheduling.machines import ABOUT_INSTANCES, INSTANCE_TYPE, conflict
from diagnosis.scheduling.node_roles import devices_of
from diagnosis.scheduling.room import is_one_per_node

_OLD_SPELLINGS = {
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": ZONE,
}
_ZONE_OF_A_DRIVER = re.compile(r"topology\.[^/]+/zone")
_AZURE_DISK_ZONE = "topology.disk.csi.azure.com/zone"
# The instance type decides these, so a pool that does not mention one allows any value.
_WELL_KNOWN = re.compile(
    r"karpenter\.[^/]+/|topology\.k8s\.aws/|topology\.kubernetes\.io/|kubernetes\.io/(arch|os)$"
    r"|node\.kubernetes\.io/(instance-type|windows-build)$"
    r"|eks\.amazonaws\.com/(instance-|compute-type|capacity-reservation)"
    r"|kubernetes\.azure\.com/(mode|priority|scalesetpriority|os-sku|cluster|sku-|fips_enabled)"
)
ON_DEMAND = "on-demand"
_CAPACITY_TYPES = (ON_DEMAND, "spot", "reserved")
# A label that states a size, and its unit in thousandths.
_SIZE_LABELS = {"cpu": 1000, "memory": 2**20 * 1000}
# The most that the big clouds' machines have, apart from a few that are sold only on request.
_LARGEST = {"cpu": 448_000, "memory": 24 * 2**40 * 1000, "nvidia.com/gpu": 16_000}
# The kubelet's default, in thousandths.
MOST_PODS = 110_000
_ACCELERATORS = ("nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron")
# By the end of a key, the values that name only instances without an accelerator.
_PLAIN_INSTANCES = {
    "/instance-category": re.compile(r"[cmrtixz]$"),
    "/instance-family": re.compile(r"[cmrtixz]\d"),
    "/instance-type": re.compile(r"[cmrtixz]\d|Standard_[ABDEFLM]"),
    "/sku-family": re.compile(r"[ABDEFLM]$"),
}


class Refusal(Struct, frozen=True):
    # How strongly it says "this pool is for something else", on the scale that nodes have.
    DISTANCE: ClassVar[int] = 0


class NotReady(Refusal, frozen=True):
    # None for a pool that is being deleted.
    condition: Condition | None


class Static(Refusal, frozen=True):
    DISTANCE = 1
    replicas: int


class AtLimit(Refusal, frozen=True):
    resource: str
    limit: int
    used: int


class OnlySpot(Refusal, frozen=True):
    """It counts only while the cloud gives no spot machine."""

    offered: Requirement


class Tainted(Refusal, frozen=True):
    DISTANCE = 2
    taint: Taint


class LabelNotOffered(Refusal, frozen=True):
    DISTANCE = 4
    wanted: Requirement
    offered: tuple[Requirement, ...]
    for_volume: bool

    @property
    def can_be_offered(self) -> bool:
        """Whether allowing it leaves the pool the same kind of pool."""
        if [each.operator for each in (self.wanted, *self.offered)] != ["In", "In"]:
            return False
        key, value = self.wanted.key, next(iter(self.wanted.values), "")
        if key == ZONE:
            # The zones of one region differ in their last character.
            return self.for_volume or any(
                value[:-1] == each[:-1] for each in self.offered[0].values
            )
        return (
            value in _CAPACITY_TYPES if key == CAPACITY_TYPE else bool(ABOUT_INSTANCES.match(key))
        )


class LabelsConflict(Refusal, frozen=True):
    """Each label is allowed by itself, but no machine has them all."""

    DISTANCE = 4
    wanted: tuple[Requirement, ...]
    offered: tuple[Requirement, ...]


class ZonesClosed(Refusal, frozen=True):
    """The pod's rules about other pods keep it out of every zone that the pool has."""

    DISTANCE = 4
    offered: tuple[Requirement, ...]


class TooSmall(Refusal, frozen=True):
    DISTANCE = 3
    resource: str
    wanted: int
    offered: tuple[Requirement, ...]


class NoSuchMachine(Refusal, frozen=True):
    DISTANCE = 3
    resource: str
    wanted: int


class NoAccelerator(Refusal, frozen=True):
    DISTANCE = 8
    resource: str
    offered: Requirement


class NamesNodes(Refusal, frozen=True):
    """Karpenter ignores a pod that selects or avoids nodes by their names."""

    DISTANCE = 9


class PoolVerdict(NamedTuple):
    pool: NodePool
    refusals: list[Refusal]
    # A limit that leaves less than its next node is likely to be. A smaller one may still fit.
    near_limit: AtLimit | None
    # Whether the pod asks for this pool, by a label of the pool's or by a device.
    is_asked_for: bool
    # The zones in which a new node would be of no use to the pod.
    closed: tuple[str, ...]

    @property
    def distance(self) -> int:
        return sum(each.DISTANCE for each in self.refusals)


def closed_zones(
    pod: Pod, blockers: Mapping[str, Sequence[Blocker]], snapshot: Snapshot
) -> tuple[str, ...]:
    """`blockers` are by node. One that is about the node's zone holds for a new node too."""

    def key_of(blocker: Blocker) -> str:
        match blocker:
            case SpreadSkew(key=key):
                return key
            case PeerMissing(term, has_key=True):
                return pod.spec.affinity.pod_affinity.required[term].topology_key
            case Repels(term):
                return pod.spec.affinity.pod_anti_affinity.required[term].topology_key
            case RepelledBy(term, holder) if isinstance(other := snapshot.lookup(holder), Pod):
                return other.spec.affinity.pod_anti_affinity.required[term].topology_key
        return ""

    closed = (name for name, found in blockers.items() if ZONE in map(key_of, found))
    return tuple(sorted({snapshot.nodes[name].labels[ZONE] for name in closed}))


def pool_verdicts(pod: Pod, snapshot: Snapshot, closed: tuple[str, ...]) -> list[PoolVerdict]:
    """Judge every pool. The nearest comes first, and then the one that Karpenter tries first."""
    pools = sorted(snapshot.all(NodePool), key=lambda p: (p.spec.weight, p.name), reverse=True)
    verdicts = [_verdict(pool, pod, snapshot, closed) for pool in pools]
    return sorted(verdicts, key=lambda v: (v.distance, len(v.refusals), not v.is_asked_for))


def suits(claim: NodeClaim, pod: Pod, snapshot: Snapshot) -> bool:
    """Whether the node that it becomes could take the pod."""
    small = claim.status.allocatable and not room_in(claim, pod)
    offers = _offers(claim.spec, claim.labels)
    return not (small or any(_mismatches(claim.spec, offers, pod, snapshot)))


def mismatches(pool: NodePool, pod: Pod, snapshot: Snapshot) -> list[Refusal]:
    """List why its nodes would not suit the pod, whatever its state and its limits."""
    return [*_mismatches(pool.spec.template.spec, offers_of(pool), pod, snapshot)]


def only_spot(pool: NodePool, pod: Pod) -> OnlySpot | None:
    """Find the one rule that keeps it from making an on-demand node, if the pod would take one."""
    needs = (each for term in _terms(pod) for each in term if each.key == CAPACITY_TYPE)
    match offers_of(pool).get(CAPACITY_TYPE):
        case [Requirement(_, "In", ("spot",)) as rule] if all(n.accepts(ON_DEMAND) for n in needs):
            return OnlySpot(rule)
    return None


def room_in(claim: NodeClaim, pod: Pod) -> int:
    """Return the most copies of the pod that its node could hold, DaemonSets aside."""
    room = {name: each.milli for name, each in claim.status.allocatable.items()}
    fits = [room.get(name, 0) // n for name, n in requests_of(pod.spec).items() if n]
    return min([*fits, 1 if is_one_per_node(pod) else room.get("pods", MOST_PODS) // 1000])


def is_offered(wanted: Requirement, snapshot: Snapshot) -> bool:
    """Whether some pool lists this label, although no node may have it now."""
    return any(
        offered.operator == "In" and any(map(wanted.accepts, offered.values))
        for pool in snapshot.all(NodePool)
        for offered in offers_of(pool).get(_usual(wanted.key), ())
    )


def usage(pool: NodePool, snapshot: Snapshot) -> Amounts:
    """Return what counts against its limits."""
    used = {name: each.milli for name, each in pool.status.resources.items()}
    if "nodes" not in used:
        own = [n for n in snapshot.nodes.values() if n.labels.get(POOL_LABEL) == pool.name]
        used["nodes"] = len(own) * 1000
    return used


def _verdict(pool: NodePool, pod: Pod, snapshot: Snapshot, closed: tuple[str, ...]) -> PoolVerdict:
    offers, wanted = offers_of(pool), requests_of(pod.spec)
    refusals = mismatches(pool, pod, snapshot)
    zones = offers.get(ZONE, [])
    if closed and not _common_values([Requirement(ZONE, "NotIn", closed), *zones]):
        refusals.append(ZonesClosed(tuple(zones)))
    if pool.spec.replicas is not None:
        refusals.append(Static(pool.spec.replicas))
    conditions = pool.status.conditions
    if pool.deleting:
        refusals.append(NotReady(None))
    elif ready := unmet(conditions, "Ready"):
        parts = (unmet(conditions, each) for each in ("ValidationSucceeded", "NodeClassReady"))
        refusals.append(NotReady(next(filter(None, parts), ready)))
    used, near = usage(pool, snapshot), None
    for resource, stated in sorted(pool.spec.limits.items()):
        limit = AtLimit(resource, stated.milli, used.get(resource, 0))
        left = limit.limit - limit.used
        if left < _least_node(resource, wanted.get(resource, 0), offers):
            refusals.append(limit)
        # The next size of machine is twice as large.
        elif resource in _SIZE_LABELS and (
            left * used["nodes"] < limit.used * 1000 or left < 2 * wanted.get(resource, 0)
        ):
            near = near or limit
    needs = [each for term in _terms(pod) for each in term if each.operator in ("In", "Exists")]
    own_keys = {key for key in offers if key == POOL_LABEL or not _WELL_KNOWN.match(key)}
    asked = bool(devices_of(pod.spec)) or any(each.key in own_keys for each in needs)
    return PoolVerdict(pool, refusals, near, asked, closed)


def _least_node(resource: str, wanted: int, offers: dict[str, list[Requirement]]) -> int:
    """Return the least that a node for this pod adds. Limits count a node's whole capacity."""
    if resource not in _SIZE_LABELS:
        return 1000 if resource == "nodes" else wanted
    unit, least = _SIZE_LABELS[resource], wanted + 1
    for offered in _size_rules(resource, offers):
        enough = Requirement(offered[0].key, "Gt", (str(wanted // unit),))
        sizes = (int64(value or "") for value in _common_values([enough, *offered]))
        least = max(least, min(filter(None, sizes), default=0) * unit)
    return least


def _size_rules(resource: str, offers: dict[str, list[Requirement]]) -> list[list[Requirement]]:
    ends = (f"/instance-{resource}", f"/sku-{resource}")
    return [offered for key, offered in offers.items() if key.endswith(ends)]


def _mismatches(
    spec: NodeClaimSpec, offers: dict[str, list[Requirement]], pod: Pod, snapshot: Snapshot
) -> Iterator[Refusal]:
    yield from (Tainted(t) for t in spec.taints if t.blocks and not pod.spec.tolerates(t))
    required = pod.spec.affinity.node_affinity.required
    by_field = required and any(term.match_fields for term in required.node_selector_terms)
    if by_field or any(each.key == HOSTNAME for term in _terms(pod) for each in term):
        yield NamesNodes()
        return
    # Since 1.13 it tries every term of a volume. The refusal of an older one is quoted.
    choices = [[*map(respelled, each)] for each in volume_choices(pod, snapshot)]
    tries: Iterator[Sequence[Refusal]] = (
        _not_offered(term, each, offers) or _in_conflict(term, offers, snapshot)
        for term in _terms(pod)
        for each in choices
    )
    yield from min(tries, key=len)
    wanted = requests_of(pod.spec)
    for resource, unit in _SIZE_LABELS.items():
        amount = wanted.get(resource, 0)
        for offered in _size_rules(resource, offers):
            enough = Requirement(offered[0].key, "Gt", (str(amount // unit),))
            if not _common_values([enough, *offered]):
                yield TooSmall(resource, amount, tuple(offered))
    for resource, most in _LARGEST.items():
        amount = wanted.get(resource, 0)
        if amount > most and amount > snapshot.largest(resource):
            yield NoSuchMachine(resource, amount)
    plain = next((r for each in offers.values() for r in each if _has_no_accelerator(r)), None)
    if plain:
        yield from (NoAccelerator(name, plain) for name in _ACCELERATORS if wanted.get(name))


def _has_no_accelerator(offered: Requirement) -> bool:
    plain = next(
        (each for end, each in _PLAIN_INSTANCES.items() if offered.key.endswith(end)), None
    )
    return plain is not None and offered.operator == "In" and all(map(plain.match, offered.values))


def _not_offered(
    needs: list[Requirement], of_volumes: list[Requirement], offers: dict[str, list[Requirement]]
) -> list[LabelNotOffered]:
    found = []
    for key, wanted in _by_key([*needs, *of_volumes]).items():
        offered = offers.get(key, [])
        rules = offered or ([] if _WELL_KNOWN.match(key) else [Requirement(key, "DoesNotExist")])
        if rules and not _common_values([*wanted, *rules]):
            refused = next((w for w in wanted if not _common_values([w, *rules])), wanted[-1])
            found.append(LabelNotOffered(refused, tuple(offered), refused not in needs))
    return found


def _in_conflict(
    needs: list[Requirement], offers: dict[str, list[Requirement]], snapshot: Snapshot
) -> list[LabelsConflict]:
    rules = conflict(needs, [rule for each in offers.values() for rule in each], snapshot)
    wanted = tuple(each for each in rules if each in needs)
    return [LabelsConflict(wanted, tuple(r for r in rules if r not in needs))] if rules else []


def _common_values(rules: Sequence[Requirement]) -> list[str | None]:
    """List values that all accept. If any exists, one is named, is next to a bound, or is new."""
    named = {value for each in rules for value in each.values}
    numbers = (n for n in map(int64, named) if n is not None)
    tried = [*named, *(str(n + step) for n in numbers for step in (-1, 1)), "another value", None]
    return [value for value in tried if all(each.accepts(value) for each in rules)]


def _terms(pod: Pod) -> list[list[Requirement]]:
    """List the sets of labels, of which a node must have one."""
    required = pod.spec.affinity.node_affinity.required
    terms = [t.match_expressions for t in required.node_selector_terms] if required else []
    selector = pod.spec.selector_requirements
    return [[*map(respelled, (*selector, *term))] for term in terms or [()]]


def offers_of(pool: NodePool) -> dict[str, list[Requirement]]:
    template = pool.spec.template
    return _offers(template.spec, template.metadata.labels | {POOL_LABEL: pool.name})


def _offers(spec: NodeClaimSpec, labels: dict[str, str]) -> dict[str, list[Requirement]]:
    fixed = (Requirement(key, "In", (value,)) for key, value in labels.items())
    return _by_key(map(respelled, (*spec.requirements, *fixed)))


def _by_key(rules: Iterable[Requirement]) -> dict[str, list[Requirement]]:
    grouped = defaultdict(list)
    for rule in rules:
        grouped[rule.key].append(rule)
    return dict(grouped)


def _usual(key: str) -> str:
    return ZONE if _ZONE_OF_A_DRIVER.fullmatch(key) else _OLD_SPELLINGS.get(key, key)


def respelled(rule: Requirement) -> Requirement:
    # A disk that is in no zone has "", and such a node has "0".
    values = (each or "0" for each in rule.values) if rule.key == _AZURE_DISK_ZONE else rule.values
    return Requirement(_usual(rule.key), rule.operator, tuple(values))
