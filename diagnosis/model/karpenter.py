"""Karpenter's objects. EKS Auto Mode and AKS's node auto-provisioning have the same ones."""

from diagnosis.model.meta import Condition, Meta, Named, Object, Slim
from diagnosis.model.quantity import Quantity
from diagnosis.model.selectors import Requirement, Taint

POOL_LABEL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"


class NodeClassRef(Named, frozen=True):
    group: str = ""
    kind: str = ""


class NodeClaimSpec(Slim, frozen=True):
    requirements: tuple[Requirement, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    node_class_ref: NodeClassRef = NodeClassRef()


class NodeClaimStatus(Slim, frozen=True):
    conditions: tuple[Condition, ...] = ()
    node_name: str = ""
    allocatable: dict[str, Quantity] = {}


class NodeClaim(Object, frozen=True):
    spec: NodeClaimSpec = NodeClaimSpec()
    status: NodeClaimStatus = NodeClaimStatus()


class NodeClaimTemplate(Slim, frozen=True):
    metadata: Meta = Meta()
    spec: NodeClaimSpec = NodeClaimSpec()


class NodePoolSpec(Slim, frozen=True):
    template: NodeClaimTemplate = NodeClaimTemplate()
    limits: dict[str, Quantity] = {}
    weight: int = 0
    # Set on a static pool, which keeps this many nodes whatever waits.
    replicas: int | None = None


class NodePoolStatus(Slim, frozen=True):
    conditions: tuple[Condition, ...] = ()
    # The capacity of its nodes, which is what its limits count.
    resources: dict[str, Quantity] = {}


class NodePool(Object, frozen=True):
    spec: NodePoolSpec = NodePoolSpec()
    status: NodePoolStatus = NodePoolStatus()

    @property
    def is_built_in(self) -> bool:
        """EKS Auto Mode puts back any change to these two."""
        auto_mode = self.spec.template.spec.node_class_ref.group == "eks.amazonaws.com"
        return auto_mode and self.name in ("general-purpose", "system")
