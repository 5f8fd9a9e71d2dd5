"""NodeDeclaredFeatures: a node's kubelet must declare each new feature that the pod uses."""

from collections.abc import Iterator

from diagnosis.model.pod import Pod, PodSpec
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import FeatureMissing, NodeCheck

_ON_BY_DEFAULT_SINCE = (1, 36, 0)


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    needed = list(_needed(pod.spec))
    if not needed:
        return None
    # With the gate off, the API server drops what a kubelet declares.
    declared = (node.node.status.declared_features for node in snapshot.nodes.values())
    if snapshot.version < _ON_BY_DEFAULT_SINCE and not any(declared):
        return None
    return lambda node: [
        FeatureMissing(each) for each in needed if each not in node.node.status.declared_features
    ]


def _needed(spec: PodSpec) -> Iterator[str]:
    rules = (rule for container in spec.all_containers for rule in container.restart_policy_rules)
    if any(rule.action == "RestartAllContainers" for rule in rules):
        yield "RestartAllContainersOnContainerExits"
    if spec.host_network and not spec.host_users:
        yield "UserNamespacesHostNetworkSupport"
