"""What a node is for: the control plane, a device, a pool."""

import re

from diagnosis.model.devices import ResourceSlice
from diagnosis.model.node import NodeState
from diagnosis.model.pod import PodSpec
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.taints import CONTROL_PLANE

_ROLE = "node-role.kubernetes.io/"
_CONTROL_ROLES = ("control-plane", "controlplane", "master", "etcd")
_CONTROL_LABELS = frozenset(_ROLE + role for role in _CONTROL_ROLES)
# Older installers give the role as a label's value.
_ROLE_KEYS = ("kubernetes.io/role", "node.kubernetes.io/role")
# Extended resources that ordinary nodes have too: addresses, virtualisation, overcommitted room.
_NOT_DEVICES = (
    "vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address", "devices.kubevirt.io/",
    "smarter-devices/", "kubernetes.io/", "management.workload.openshift.io/", "aliyun/",
    "tke.cloud.tencent.com/", "networking.gke.io", "scheduling.node.kubevirt.io/",
)  # fmt: skip
# A node with one of these labels or taints has a device, even while no plugin advertises it.
_DEVICE_MARKS = frozenset({
    "nvidia.com/gpu", "nvidia.com/gpu.present", "nvidia.com/gpu.product", "amd.com/gpu",
    "aws.amazon.com/neuron", "google.com/tpu", "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator", "karpenter.k8s.aws/instance-gpu-name",
    "kubernetes.azure.com/accelerator",
})  # fmt: skip
# Other DRA drivers publish what ordinary nodes have too: cpus, network cards.
_ACCELERATOR = re.compile("gpu|tpu|neuron|gaudi|accel")
# The clouds' labels, and then those that people choose.
_POOL_LABELS = (
    "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool", "agentpool", "karpenter.sh/nodepool",
    "kops.k8s.io/instancegroup", "doks.digitalocean.com/node-pool",
    "pool", "nodepool", "node-pool", "nodegroup", "node-group",
)  # fmt: skip


def has_control_role(node: NodeState) -> bool:
    by_key = not _CONTROL_LABELS.isdisjoint(node.labels)
    return by_key or any(node.labels.get(key) in _CONTROL_ROLES for key in _ROLE_KEYS)


def is_control_plane(node: NodeState) -> bool:
    tainted = any(taint.key in CONTROL_PLANE for taint in node.taints)
    return tainted or (has_control_role(node) and f"{_ROLE}worker" not in node.labels)


def control_plane(snapshot: Snapshot) -> frozenset[str]:
    """Name the nodes that run the cluster itself. None, if there are no others to run pods on."""

    def find() -> frozenset[str]:
        found = frozenset(name for name, node in snapshot.nodes.items() if is_control_plane(node))
        return found if len(found) < len(snapshot.nodes) else frozenset()

    return snapshot.of_nodes("control plane", find)


def is_device(resource: str) -> bool:
    return "/" in resource and not resource.startswith(_NOT_DEVICES)


def has_device(node: NodeState) -> bool:
    labelled = any(node.labels[key] != "false" for key in _DEVICE_MARKS.intersection(node.labels))
    tainted = any(taint.key in _DEVICE_MARKS for taint in node.taints)
    return labelled or tainted or any(map(is_device, node.allocatable))


def devices_of(spec: PodSpec) -> set[str]:
    stated = (c.resources.requests | c.resources.limits for c in spec.all_containers)
    return {name for each in stated for name, n in each.items() if n.milli and is_device(name)}


def kept_from(spec: PodSpec, snapshot: Snapshot) -> frozenset[str]:
    """Name the nodes that no remedy may open to this pod."""

    def with_plugins() -> frozenset[str]:
        return frozenset(name for name, node in snapshot.nodes.items() if has_device(node))

    if devices_of(spec) or spec.resource_claims:
        return control_plane(snapshot)
    with_drivers = filter(
        snapshot.nodes.__contains__, snapshot.digest(ResourceSlice, _with_accelerators)
    )
    return control_plane(snapshot).union(snapshot.of_nodes("devices", with_plugins), with_drivers)


def _with_accelerators(slices: list[ResourceSlice]) -> frozenset[str]:
    return frozenset(
        each.spec.node_name for each in slices if _ACCELERATOR.search(each.spec.driver)
    )


def is_pool_label(key: str) -> bool:
    return key in _POOL_LABELS


def pool_label(node: NodeState) -> str:
    return next((key for key in _POOL_LABELS if key in node.labels), "")


def pool_of(node: NodeState) -> str:
    return node.labels.get(pool_label(node), "")
