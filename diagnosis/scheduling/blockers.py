"""The facts that filters return. They are hashable, so nodes that fail alike can be grouped."""

from collections.abc import Callable, Iterable
from typing import ClassVar, Literal

from msgspec import Struct

from diagnosis.model.meta import Ref
from diagnosis.model.node import NodeState
from diagnosis.model.selectors import CORDON, Requirement, Taint

SYSTEM_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")


class Blocker(Struct, frozen=True, gc=False):
    CODE: ClassVar[str]

    @property
    def code(self) -> str:
        return self.CODE


NodeCheck = Callable[[NodeState], Iterable[Blocker]]


def everywhere(blocker: Blocker) -> NodeCheck:
    """The check of a pod that upstream's PreFilter rejects before it looks at any node."""
    return lambda _: (blocker,)


class Cordoned(Blocker, frozen=True):
    CODE = "node-cordoned"


class Untolerated(Blocker, frozen=True):
    taint: Taint

    @property
    def code(self) -> str:
        key = self.taint.key
        if key == CORDON.key:
            return "node-cordoned"
        if not key.startswith(SYSTEM_TAINTS):
            return "taint"
        return "node-pressure" if key.endswith("-pressure") else "node-not-ready"


class SelectorMiss(Blocker, frozen=True):
    CODE = "node-selector"
    key: str
    wanted: str


class AffinityMiss(Blocker, frozen=True):
    """What the node fails of the term nearest to matching. Nothing, if no term is usable."""

    CODE = "node-affinity"
    term: int
    missed: tuple[Requirement, ...]


class PortTaken(Blocker, frozen=True):
    CODE = "host-port"
    port: int
    protocol: str
    holder: Ref


class Shortfall(Blocker, frozen=True):
    CODE = "insufficient-resource"
    resource: str
    wanted: int
    free: int
    allocatable: int


class NotAdvertised(Blocker, frozen=True):
    CODE = "resource-not-advertised"
    resource: str
    wanted: int


class NoPodSlot(Blocker, frozen=True):
    CODE = "too-many-pods"
    limit: int


class ClaimMissing(Blocker, frozen=True):
    CODE = "pvc-missing"
    claim: str
    why: Literal["absent", "not-generated", "deleting", "foreign"]


class ClaimUnbound(Blocker, frozen=True):
    CODE = "pvc-unbound"
    claim: str


class ClaimInUse(Blocker, frozen=True):
    CODE = "volume-in-use"
    claim: str
    holder: Ref


class DiskInUse(Blocker, frozen=True):
    CODE = "volume-in-use"
    disk: str
    holder: Ref


class AttachLimit(Blocker, frozen=True):
    CODE = "volume-limit"
    driver: str
    limit: int
    attached: int
    wanted: int


class VolumeElsewhere(Blocker, frozen=True):
    """A bound volume cannot be reached: by its node affinity, or else by this zone label."""

    CODE = "volume-node-conflict"
    claim: str
    volume: str
    label: str = ""


class NoVolume(Blocker, frozen=True):
    CODE = "no-matching-volume"
    claim: str
    why: Literal["selected-node", "no-provisioner", "topology", "capacity"]


class SpreadKeyMissing(Blocker, frozen=True):
    CODE = "topology-spread"
    rule: int


class SpreadSkew(Blocker, frozen=True):
    CODE = "topology-spread"
    rule: int
    domain: str
    count: int
    minimum: int


class PeerMissing(Blocker, frozen=True):
    CODE = "pod-affinity"
    term: int
    has_key: bool


class Repels(Blocker, frozen=True):
    """The pod's own anti-affinity term matches `holder`."""

    CODE = "pod-anti-affinity"
    term: int
    holder: Ref


class RepelledBy(Blocker, frozen=True):
    """The anti-affinity term of `holder` matches the pod."""

    CODE = "pod-anti-affinity"
    term: int
    holder: Ref


class DeviceProblem(Blocker, frozen=True):
    CODE = "device-claim"
    claim: str
    why: Literal["absent", "not-generated", "deleting", "foreign", "no-class", "elsewhere"]
    device_class: str = ""
