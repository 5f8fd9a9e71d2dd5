"""The ResourceClaims that a pod needs, with those that a DeviceClass serves for a plain request."""

from collections.abc import Iterator
from copy import copy

from diagnosis.model.devices import (
    DeviceChoice,
    DeviceClass,
    DeviceRequest,
    Devices,
    ResourceClaim,
    ResourceClaimSpec,
    ResourceClaimTemplate,
)
from diagnosis.model.meta import Meta
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.requests import requests_of
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import DeviceProblem

_BY_CLASS_NAME = "deviceclass.resource.kubernetes.io/"


def claims_of(pod: Pod, snapshot: Snapshot) -> Iterator[ResourceClaim | DeviceProblem]:
    generated = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    # A pod that is only imagined gets the claims that the controller would make for it.
    exists = pod.metadata.uid or pod.metadata.creation_timestamp
    for use in pod.spec.resource_claims:
        name = use.resource_claim_name or generated.get(use.name)
        source = use.resource_claim_template_name
        if name is None:
            found = None if exists else snapshot.find(ResourceClaimTemplate, pod.namespace, source)
            if found:
                yield ResourceClaim(Meta(f"{pod.name}-{use.name}", pod.namespace), found.spec.spec)
            else:
                yield DeviceProblem(source, "not-generated")
        elif not name:
            continue  # The controller found that no claim is needed.
        elif (claim := snapshot.find(ResourceClaim, pod.namespace, name)) is None:
            yield DeviceProblem(name, "absent")
        elif claim.deleting:
            yield DeviceProblem(name, "deleting")
        elif source and not claim.is_controlled_by(pod):
            yield DeviceProblem(name, "foreign")
        else:
            yield claim


def class_serving(resource: str, snapshot: Snapshot) -> str:
    """Name the DeviceClass whose devices can meet a request such as nvidia.com/gpu, if any."""
    return snapshot.digest(DeviceClass, _by_resource).get(resource, "")


def _by_resource(classes: list[DeviceClass]) -> dict[str, str]:
    # Of two that give one name, the newer wins.
    ordered = sorted(classes, key=lambda each: (-each.created, each.name), reverse=True)
    named = {each.spec.extended_resource_name: each.name for each in ordered}
    return named | {f"{_BY_CLASS_NAME}{each.name}": each.name for each in ordered}


def leaves_to_class(node: NodeState, resource: str, snapshot: Snapshot) -> bool:
    """Whether the node has no device plugin that counts this resource."""
    if snapshot.version < (1, 35, 0):
        return resource not in node.allocatable
    return not node.allocatable.get(resource)


def implied_claim(pod: Pod, node: NodeState, snapshot: Snapshot) -> ResourceClaim | None:
    """Return the claim that the scheduler would make for the pod's plain requests on this node."""
    requests = tuple(
        DeviceRequest(resource, exactly=DeviceChoice("", name, count=amount // 1000))
        for resource, amount in sorted(requests_of(pod.spec).items())
        if amount
        and (name := class_serving(resource, snapshot))
        and leaves_to_class(node, resource, snapshot)
    )
    metadata = Meta(f"{pod.name}-extended-resources", pod.namespace)
    return ResourceClaim(metadata, ResourceClaimSpec(Devices(requests))) if requests else None


def needs_devices(pod: Pod, snapshot: Snapshot) -> bool:
    if pod.spec.resource_claims:
        return True
    served = snapshot.digest(DeviceClass, _by_resource)
    return bool(served) and not served.keys().isdisjoint(requests_of(pod.spec))


def unallocated(pod: Pod, node: NodeState, snapshot: Snapshot) -> list[ResourceClaim]:
    """List the claims that need devices if the pod goes to this node."""
    found = (*claims_of(pod, snapshot), implied_claim(pod, node, snapshot))
    # The scheduler wants devices for each mention of a claim, so each is a claim of its own.
    return [copy(c) for c in found if isinstance(c, ResourceClaim) and not c.status.allocation]
