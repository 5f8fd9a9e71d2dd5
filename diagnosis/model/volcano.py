"""Volcano's objects."""

from diagnosis.model.meta import Condition, Object, Slim
from diagnosis.model.quantity import Quantity


class PodGroupSpec(Slim, frozen=True):
    min_member: int = 1
    min_resources: dict[str, Quantity] = {}
    queue: str = "default"


class PodGroupStatus(Slim, frozen=True):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()


class PodGroup(Object, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()

    @property
    def waits(self) -> bool:
        """Whether its queue has yet to admit it."""
        return self.status.phase == "Pending" and not self.deleting

    @property
    def size(self) -> int:
        return self.spec.min_member


class QueueSpec(Slim, frozen=True):
    capability: dict[str, Quantity] = {}


class QueueStatus(Slim, frozen=True):
    state: str = ""
    allocated: dict[str, Quantity] = {}


class Queue(Object, frozen=True):
    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()
