"""Why a node cannot pull an image."""

from enum import Enum, auto

from diagnosis.causes.cause import Cause, ContainerCause, Explanation, describe_pod
from diagnosis.causes.situation import Situation
from diagnosis.model.meta import Explained
from diagnosis.model.pod import Container, Pod
from diagnosis.scheduling.codes import Code
from diagnosis.wording import joined, listing, quoted

# Why the kubelet says that a container is waiting.
IMAGE_REASONS = (
    "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
    "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
)  # fmt: skip


class PullError(Enum):
    ACCESS = auto()
    PLATFORM = auto()
    RATE_LIMIT = auto()
    CERTIFICATE = auto()
    NETWORK = auto()
    NOT_FOUND = auto()


# What runtimes and registries write for each. The first that matches counts.
_FRAGMENTS = {
    PullError.ACCESS: (
        " 401", " 403", " unauthorized", " denied", " authorization failed", " no basic auth",
    ),
    PullError.PLATFORM: ("no match for platform", "no matching manifest"),
    PullError.RATE_LIMIT: ("toomanyrequests", "too many requests", "rate limit"),
    PullError.CERTIFICATE: ("x509", "certificate"),
    PullError.NETWORK: ("no such host", "timeout", "connection refused", "unreachable"),
    PullError.NOT_FOUND: ("not found", "manifest unknown"),
}  # fmt: skip


class ImageNotPulled(ContainerCause, frozen=True, kw_only=True):
    CODE = Code.IMAGE_PULL
    image: str
    error: PullError | None
    kubelet_error: str
    pull_secrets: list[str]
    pull_secret_error: str

    def explain(self) -> Explanation:
        secrets = "the pod has no imagePullSecrets"
        if self.pull_secrets:
            secrets = f"the pod uses imagePullSecrets {listing(self.pull_secrets)}"
        meaning = {
            PullError.ACCESS: f"The registry refused access, and {secrets}.",
            PullError.PLATFORM: "The image is not built for this node's architecture.",
            PullError.RATE_LIMIT: "The registry's rate limit has been reached.",
            PullError.CERTIFICATE: "The node does not trust the registry's certificate.",
            PullError.NETWORK: "The node cannot reach the registry.",
            PullError.NOT_FOUND: "The registry has no such image or tag.",
            None: "",
        }[self.error]
        lead = f"Node {self.node} cannot pull image {self.image} for container {self.container}."
        details = [f"The kubelet says {quoted(self.kubelet_error)}.", self.pull_secret_error]
        advice = f"Check the image's name and tag, and its credentials: {secrets}."
        return Explanation(joined(lead, meaning), details, describe_pod(self.pod, advice))


def image_not_pulled(
    situation: Situation, pod: Pod, container: Container, waiting: Explained
) -> ImageNotPulled:
    image = container.image
    events = situation.events(pod, "Failed", "InspectFailed", "ErrImageNeverPull")
    # The status often says only "Back-off", while an older event has the registry's answer.
    about_image = [event.message for event in events if image in event.message]
    words = max([*about_image[:1], waiting.message], key=len) or waiting.reason
    text = words.replace(image, "").lower()
    return ImageNotPulled(
        pod.name,
        pod.spec.node_name,
        container.name,
        image=image,
        error=next((e for e, parts in _FRAGMENTS.items() if any(p in text for p in parts)), None),
        kubelet_error=words,
        pull_secrets=[secret.name for secret in pod.spec.image_pull_secrets],
        pull_secret_error=situation.last_message(pod, "FailedToRetrieveImagePullSecret"),
    )


class StillPulling(Cause, frozen=True):
    CODE = Code.IMAGE_PULL
    pod: str
    node: str
    kubelet_message: str

    def explain(self) -> Explanation:
        lead = f"Node {self.node} is still pulling an image: {quoted(self.kubelet_message)}."
        return Explanation(lead, step=describe_pod(self.pod))
