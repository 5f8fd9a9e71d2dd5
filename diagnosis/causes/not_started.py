"""Why a pod that has a node is still Pending. The scheduler has no part in this."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from diagnosis.causes.cause import (
    Cause,
    ContainerCause,
    Explanation,
    NextStep,
    describe_node,
    describe_pod,
    in_namespace,
    list_nodes,
)
from diagnosis.causes.images import IMAGE_REASONS, StillPulling, image_not_pulled
from diagnosis.causes.mounts import MOUNT_EVENTS, unmounted_volumes
from diagnosis.causes.nodes import node_reports
from diagnosis.causes.quotes import most_specific_first
from diagnosis.causes.situation import Situation
from diagnosis.causes.unit_typos import tiny_memory
from diagnosis.model.meta import Condition, Explained, condition
from diagnosis.model.pod import Container, ContainerStatus, Pod, Terminated
from diagnosis.model.quantity import Quantity
from diagnosis.scheduling.codes import Code
from diagnosis.wording import count, quoted
from diagnosis.workloads.changes import Change

# How long a pod may take to start before that alone is a problem.
START_GRACE = timedelta(seconds=60)
_CONFIG_REASONS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_SANDBOX_EVENTS = (
    "FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer",
    "FailedPrepareDynamicResources",
)  # fmt: skip


class KubeletSilent(Cause, frozen=True):
    CODE = Code.KUBELET_SILENT
    node: str
    node_exists: bool = True
    # The node's Ready condition, where that is not True.
    not_ready: Condition | None = None

    @property
    def topic(self) -> str:
        return self.node

    def explain(self) -> Explanation:
        node = self.node
        if not self.node_exists:
            lead = f"It is bound to node {node}, which does not exist, so no kubelet will start it."
            return Explanation(lead, step=list_nodes())
        if self.not_ready:
            reports = node_reports(node, self.not_ready)
            lead = f"The kubelet on its node is not starting pods. {reports}"
            return Explanation(lead, step=describe_node(node))
        advice = "A node can be Ready while its kubelet starts no new pods. Read the kubelet's log."
        lead = f"The kubelet on {node} has never reported on it."
        return Explanation(lead, step=describe_node(node, advice))


class ContainerNotCreated(ContainerCause, frozen=True):
    CODE = Code.CONTAINER_CONFIG
    kubelet_error: str

    def explain(self) -> Explanation:
        error = quoted(self.kubelet_error)
        lead = f"Container {self.container} cannot be created on {self.node}: {error}."
        advice = "Fix what the error describes. The kubelet keeps trying by itself."
        return Explanation(lead, step=describe_pod(self.pod, advice))


def _read_log(cause: ContainerCause, *flags: str) -> NextStep:
    command = in_namespace("logs", cause.pod, "-c", cause.container, *flags)
    return NextStep(f"Read the log of {cause.container}", command)


class InitContainerFails(ContainerCause, frozen=True):
    CODE = Code.INIT_CONTAINER
    status: ContainerStatus
    exit: Terminated | None
    memory_limit: Quantity | None

    def explain(self) -> Explanation:
        ended, restarts = self.exit, count(self.status.restart_count, "restart")
        how = (
            f": exit code {ended.exit_code} ({ended.reason or 'no reason given'})" if ended else ""
        )
        lead = f"Init container {self.container} keeps failing{how}, after {restarts}."
        if ended and ended.reason == "OOMKilled" and self.memory_limit:
            lead += f" Its memory limit is {self.memory_limit}."
        previous = ("--previous",) if self.status.last_state.terminated else ()
        return Explanation(lead, step=_read_log(self, *previous))


class InitContainerRuns(ContainerCause, frozen=True):
    CODE = Code.INIT_CONTAINER

    def explain(self) -> Explanation:
        lead = (
            f"Init container {self.container} is still running, and the others wait for it to"
            " finish."
        )
        return Explanation(lead, step=_read_log(self))


class TinyMemoryLimit(NamedTuple):
    container: str
    limit: Quantity
    intended: Quantity


class SandboxFails(Cause, frozen=True):
    CODE = Code.SANDBOX
    pod: str
    node: str
    kubelet_error: str
    tiny_limit: TinyMemoryLimit | None

    @property
    def topic(self) -> str:
        return "memory" if self.tiny_limit else ""

    def could_come_from(self, change: Change) -> bool:
        return not change.container or bool(self.tiny_limit and change.resource == "memory")

    def explain(self) -> Explanation:
        fails = f"Node {self.node} cannot set up the pod's sandbox."
        says = f"The kubelet says {quoted(self.kubelet_error)}." if self.kubelet_error else ""
        if not self.tiny_limit:
            advice = "Look at its container runtime and its network plugin's pod."
            return Explanation(f"{fails} {says}", step=describe_node(self.node, advice))
        container, limit, intended = self.tiny_limit
        lead = (
            f"{fails} The memory limit of {container} is {limit}, which is {limit.milli / 1000:g}"
            f" bytes. Did you mean {intended}?"
        )
        return Explanation(lead, [says], describe_pod(self.pod, "Correct the limit's unit."))


def why_not_started(situation: Situation, pod: Pod) -> list[Cause]:
    """Return nothing for a pod that is simply starting, or whose problem cannot be seen."""
    in_containers = list(_container_problems(situation, pod))
    found = [*_silent_node(situation, pod), *in_containers]
    ran = any(status.state.running or status.state.terminated for _, status in _statuses(pod))
    if not (ran or in_containers) and (earlier := _before_containers(situation, pod)):
        found.append(earlier)
    if found or situation.age(pod.bound_at) < START_GRACE:
        return found
    return list(_slow(situation, pod))[:1]


def _statuses(pod: Pod) -> list[tuple[Container, ContainerStatus]]:
    reported = {
        s.name: s for s in pod.status.init_container_statuses + pod.status.container_statuses
    }
    containers = pod.spec.init_containers + pod.spec.containers
    return [(each, reported[each.name]) for each in containers if each.name in reported]


def _silent_node(situation: Situation, pod: Pod) -> Iterator[Cause]:
    name, snapshot = pod.spec.node_name, situation.snapshot
    node = snapshot.nodes.get(name)
    if node is None:
        if "Node" not in snapshot.unread and not any(s.ref.name == name for s in snapshot.skipped):
            yield KubeletSilent(name, node_exists=False)
        return
    ready = condition(node.node.status.conditions, "Ready")
    if ready and (ready.status == "Unknown" or (ready.status == "False" and not _statuses(pod))):
        yield KubeletSilent(name, not_ready=ready)


def _container_problems(situation: Situation, pod: Pod) -> Iterator[Cause]:
    for container, status in _statuses(pod):
        place = pod.name, pod.spec.node_name, container.name
        waiting = status.state.waiting or Explained()
        recovered = container.is_sidecar and status.state.running
        ended = None if recovered else status.state.terminated or status.last_state.terminated
        if waiting.reason in IMAGE_REASONS:
            yield image_not_pulled(situation, pod, container, waiting)
        elif waiting.reason in _CONFIG_REASONS:
            failed = most_specific_first(situation.events(pod, "Failed"))
            error = waiting.message or (failed[0].message if failed else waiting.reason)
            yield ContainerNotCreated(*place, error)
        elif container in pod.spec.init_containers and (
            waiting.reason == "CrashLoopBackOff" or (ended and ended.exit_code)
        ):
            yield InitContainerFails(
                *place, status, ended, container.resources.limits.get("memory")
            )


def _before_containers(situation: Situation, pod: Pod) -> Cause | None:
    """The kubelet mounts volumes, then makes the sandbox. An old event may be a stage behind."""
    latest = situation.events(pod, *_SANDBOX_EVENTS, *MOUNT_EVENTS)
    sandboxed = condition(pod.status.conditions, "PodReadyToStartContainers")
    if sandboxed and sandboxed.status == "True":
        since, failed = sandboxed.last_transition_time, latest[0].last_seen if latest else None
        if not failed or (since and failed <= since):
            return None
    past_mounts = latest and latest[0].reason in _SANDBOX_EVENTS
    if not past_mounts and (mounts := unmounted_volumes(situation, pod)):
        return mounts
    failures = most_specific_first(situation.events(pod, *_SANDBOX_EVENTS))
    error, tiny_limit = failures[0].message if failures else "", _tiny_memory_limit(pod)
    if not error and not tiny_limit:
        return None
    return SandboxFails(pod.name, pod.spec.node_name, error, tiny_limit)


def _tiny_memory_limit(pod: Pod) -> TinyMemoryLimit | None:
    for container in pod.spec.all_containers:
        limit = container.resources.limits.get("memory")
        if limit and (intended := tiny_memory(limit)):
            return TinyMemoryLimit(container.name, limit, intended)
    return None


def _slow(situation: Situation, pod: Pod) -> Iterator[Cause]:
    node = pod.spec.node_name
    if not _statuses(pod) and "Node" not in situation.snapshot.unread:
        yield KubeletSilent(node)
    for container, status in _statuses(pod):
        if (
            status.state.running
            and container in pod.spec.init_containers
            and not container.is_sidecar
        ):
            yield InitContainerRuns(pod.name, node, container.name)
    if message := situation.last_message(pod, "Pulling"):
        yield StillPulling(pod.name, node, message)
