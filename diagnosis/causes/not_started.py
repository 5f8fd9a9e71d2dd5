"""Why a pod that has a node is still Pending. None of this is the scheduler's doing."""

from collections.abc import Iterator
from datetime import timedelta

from diagnosis.causes.explanation import Explanation, NextStep
from diagnosis.causes.mounts import MOUNT_EVENTS, explain_mounts
from diagnosis.causes.nodes import describe_node, list_nodes, own_words
from diagnosis.causes.peers import describe_pod
from diagnosis.causes.quotes import most_telling
from diagnosis.causes.situation import Situation
from diagnosis.causes.unit_typos import tiny_memory
from diagnosis.model.meta import Explained, condition
from diagnosis.model.pod import Container, ContainerStatus, Pod
from diagnosis.wording import count, listing, quoted

# How long a pod may take to start before its silence is a finding.
START_PATIENCE = timedelta(seconds=60)
_IMAGE_REASONS = (
    "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
    "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
)  # fmt: skip
_CONFIG_REASONS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_SANDBOX_EVENTS = (
    "FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer",
    "FailedPrepareDynamicResources",
)  # fmt: skip
_REFUSED = ("401", "403", "unauthorized", "denied", "authorization failed", "no basic auth")
_PULL_ERRORS = (
    (
        ("no match for platform", "no matching manifest"),
        "The image is not built for this node's architecture.",
    ),
    (("toomanyrequests", "too many requests", "rate limit"), "The registry is limiting its pulls."),
    (("x509", "certificate"), "The node does not trust the registry's certificate."),
    (
        ("no such host", "timeout", "connection refused", "unreachable"),
        "The node cannot reach the registry.",
    ),
    (("not found", "manifest unknown"), "The registry has no such image or tag."),
)


def explain_not_started(situation: Situation, pod: Pod) -> list[Explanation]:
    """Return nothing for a pod that is simply starting, or whose trouble cannot be told."""
    found = [*_silent_node(situation, pod), *_containers(situation, pod)]
    if not any(status.state.running or status.state.terminated for _, status in _statuses(pod)):
        containers_reached = any(each.code != "kubelet-silent" for each in found)
        found += [] if containers_reached else _before_containers(situation, pod)
    if found or situation.age(pod.bound_at) < START_PATIENCE:
        return found
    return list(_slow(situation, pod))[:1]


def _statuses(pod: Pod) -> list[tuple[Container, ContainerStatus]]:
    reported = {
        s.name: s for s in pod.status.init_container_statuses + pod.status.container_statuses
    }
    containers = pod.spec.init_containers + pod.spec.containers
    return [(each, reported[each.name]) for each in containers if each.name in reported]


def _silent_node(situation: Situation, pod: Pod) -> Iterator[Explanation]:
    name, snapshot = pod.spec.node_name, situation.snapshot
    node = snapshot.nodes.get(name)
    if node is None:
        if "Node" not in snapshot.unread and not any(s.ref.name == name for s in snapshot.skipped):
            lead = f"It is bound to node {name}, which does not exist, so no kubelet will start it."
            yield Explanation("kubelet-silent", name, lead, step=list_nodes(situation))
        return
    ready = condition(node.node.status.conditions, "Ready")
    if ready and (ready.status == "Unknown" or (ready.status == "False" and not _statuses(pod))):
        lead = f"The kubelet on its node is not starting pods. {own_words(node.node, 'Ready')}"
        yield Explanation("kubelet-silent", name, lead, step=describe_node(situation, name))


def _containers(situation: Situation, pod: Pod) -> Iterator[Explanation]:
    for container, status in _statuses(pod):
        waiting = status.state.waiting or Explained()
        recovered = container.is_sidecar and status.state.running
        ended = None if recovered else status.state.terminated or status.last_state.terminated
        if waiting.reason in _IMAGE_REASONS:
            yield _image_pull(situation, pod, container, waiting)
        elif waiting.reason in _CONFIG_REASONS:
            failed = most_telling(situation.events(pod, "Failed"))
            words = waiting.message or (failed[0].message if failed else waiting.reason)
            lead = (
                f"Container {container.name} cannot be created on {pod.spec.node_name}:"
                f" {quoted(words)}."
            )
            step = describe_pod(
                situation,
                pod.name,
                "The kubelet tries again by itself once what it names is there.",
            )
            yield Explanation("container-config", container.name, lead, step=step)
        elif container in pod.spec.init_containers and (
            waiting.reason == "CrashLoopBackOff" or (ended and ended.exit_code)
        ):
            how = (
                f": exit code {ended.exit_code} ({ended.reason or 'no reason given'})"
                if ended
                else ""
            )
            lead = (
                f"Init container {container.name} keeps failing{how}, after"
                f" {count(status.restart_count, 'restart')}."
            )
            limit = container.resources.limits.get("memory")
            if ended and ended.reason == "OOMKilled" and limit:
                lead += f" Its memory limit is {limit}."
            previous = ("--previous",) if status.last_state.terminated else ()
            yield Explanation(
                "init-container",
                container.name,
                lead,
                step=_logs(situation, pod, container, *previous),
            )


def _logs(situation: Situation, pod: Pod, container: Container, *flags: str) -> NextStep:
    command = situation.kubectl("logs", pod.name, "-c", container.name, *flags)
    return NextStep(f"Read the log of {container.name}", command)


def _image_pull(
    situation: Situation, pod: Pod, container: Container, waiting: Explained
) -> Explanation:
    image = container.image
    events = situation.events(pod, "Failed", "InspectFailed", "ErrImageNeverPull")
    # The status often says only "Back-off", while an older event has the registry's answer.
    told = [event.message for event in events if image in event.message]
    words = max([*told[:1], waiting.message], key=len) or waiting.reason
    error = words.replace(image, "").lower()
    secrets = [secret.name for secret in pod.spec.image_pull_secrets]
    uses = (
        f"the pod uses imagePullSecrets {listing(secrets)}"
        if secrets
        else "the pod names no imagePullSecrets"
    )
    meaning = next((text for signs, text in _PULL_ERRORS if any(s in error for s in signs)), "")
    if any(f" {sign}" in error for sign in _REFUSED):
        meaning = f"The registry refused access, and {uses}."
    lead = (
        f"Node {pod.spec.node_name} cannot pull image {image} for container {container.name}."
        f" {meaning}"
    )
    more = [f"The kubelet says {quoted(words)}."]
    more += [
        event.message for event in situation.events(pod, "FailedToRetrieveImagePullSecret")[:1]
    ]
    step = describe_pod(
        situation, pod.name, f"Check the image's name and tag, and its credentials: {uses}."
    )
    return Explanation("image-pull", container.name, lead.strip(), more, step)


def _before_containers(situation: Situation, pod: Pod) -> list[Explanation]:
    """The kubelet mounts volumes, then makes the sandbox. An old event may be a stage behind."""
    latest = situation.events(pod, *_SANDBOX_EVENTS, *MOUNT_EVENTS)
    sandboxed = condition(pod.status.conditions, "PodReadyToStartContainers")
    if sandboxed and sandboxed.status == "True":
        since, failed = sandboxed.last_transition_time, latest[0].last_seen if latest else None
        if not failed or (since and failed <= since):
            return []
    past_mounts = latest and latest[0].reason in _SANDBOX_EVENTS
    if not past_mounts and (mounts := explain_mounts(situation, pod)):
        return [mounts]
    failures = most_telling(situation.events(pod, *_SANDBOX_EVENTS))
    slip = _tiny_memory_limit(pod)
    if not failures and not slip:
        return []
    node = pod.spec.node_name
    words = f"The kubelet says {quoted(failures[0].message)}." if failures else ""
    lead = f"Node {node} cannot set up the pod's sandbox. {slip or words}"
    step = (
        describe_pod(situation, pod.name, "Correct the limit's unit.")
        if slip
        else describe_node(
            situation, node, "Look at its container runtime and its network plugin's pod."
        )
    )
    return [Explanation("sandbox", "memory" if slip else "", lead, [words] if slip else [], step)]


def _tiny_memory_limit(pod: Pod) -> str:
    for container in pod.spec.all_containers:
        limit = container.resources.limits.get("memory")
        if limit and (meant := tiny_memory(limit)):
            return (
                f"The memory limit of {container.name} is {limit}, which is {limit.milli / 1000:g}"
                f" bytes. Was {meant} meant?"
            )
    return ""


def _slow(situation: Situation, pod: Pod) -> Iterator[Explanation]:
    node = pod.spec.node_name
    if not _statuses(pod) and "Node" not in situation.snapshot.unread:
        lead = f"The kubelet on {node} has never reported on it."
        advice = (
            "A node can be Ready while its kubelet takes up no new pods. Read the kubelet's log."
        )
        yield Explanation("kubelet-silent", node, lead, step=describe_node(situation, node, advice))
    running = [
        c for c, status in _statuses(pod) if status.state.running and c in pod.spec.init_containers
    ]
    for container in [c for c in running if not c.is_sidecar]:
        lead = (
            f"Init container {container.name} is still running, and the others wait for it to"
            " finish."
        )
        yield Explanation(
            "init-container", container.name, lead, step=_logs(situation, pod, container)
        )
    for event in situation.events(pod, "Pulling")[:1]:
        lead = f"Node {node} is still pulling an image: {quoted(event.message)}."
        yield Explanation("image-pull", "", lead, step=describe_pod(situation, pod.name))
