"""Dynamic resource allocation, as far as it can be judged without evaluating CEL."""

from diagnosis.model.meta import Object, Slim
from diagnosis.model.selectors import NodeSelector


class ClassChoice(Slim, frozen=True):
    device_class_name: str = ""


class DeviceRequest(ClassChoice, frozen=True):
    exactly: ClassChoice = ClassChoice()
    first_available: tuple[ClassChoice, ...] = ()


class Devices(Slim, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()


class ResourceClaimSpec(Slim, frozen=True):
    devices: Devices = Devices()


class Allocation(Slim, frozen=True):
    node_selector: NodeSelector | None = None


class ResourceClaimStatus(Slim, frozen=True):
    allocation: Allocation | None = None


class ResourceClaim(Object, frozen=True):
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()

    @property
    def class_names(self) -> list[str]:
        return [
            choice.device_class_name
            for request in self.spec.devices.requests
            for choice in (request, request.exactly, *request.first_available)
            if choice.device_class_name
        ]


class DeviceClass(Object, frozen=True):
    pass
