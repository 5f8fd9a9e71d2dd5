"""What the engine needs to know about a kind of workload."""

from typing import NamedTuple

from diagnosis.model.meta import Object
from diagnosis.model.pod import Pod, PodSpec
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import ControllerRevision, ReplicaSet, Strategy, Workload

REVISION_HASH = "controller-revision-hash"
TEMPLATE_HASH = "pod-template-hash"


class RolloutLimits(NamedTuple):
    """A rolling update's maxSurge and maxUnavailable, in pods."""

    surge: int
    unavailable: int
    # maxUnavailable as the manifest has it, if that is a percentage.
    percentage: str = ""


class WorkloadAdapter:
    """The defaults describe a controller that keeps a number of pods and never replaces one."""

    # kubectl's abbreviation for the kind.
    short_name = ""
    # Where it keeps its earlier templates, and the label that ties a pod to one of them.
    revision_type: type[ReplicaSet | ControllerRevision] | None = None
    revision_label = REVISION_HASH
    # Whether it creates pods itself, and not through ReplicaSets.
    creates_pods = True
    # How many parts, each after a dash, the name of one of its pods can have after its own.
    pod_name_suffixes: tuple[int, ...] = (1,)
    # Whether `kubectl rollout undo` also restores the workload's own annotations.
    undo_restores_annotations = False
    # The fields of its status that all equal the number that it wants when a rollout is done.
    rolled_out_counts: tuple[str, ...] = ("replicas", "readyReplicas")
    # The field of its spec that says how pods are replaced.
    strategy_field = ""
    # Whether its rolling update has maxSurge and maxUnavailable.
    can_surge = False
    # Whether a rollout starts a new pod while the old one is still terminating.
    overlaps_pods = False
    # Whether `kubectl scale` works on it.
    scalable = False
    # Whether each pod has a fixed name and its own volumes, as the members of a database do.
    stateful = False
    one_pod_per_node = False
    # Whether it is over when its pods end. Nothing is said about whether it serves.
    runs_to_completion = False
    # Whether the API refuses to change its template, apart from a pod's new tolerations.
    fixed_template = False
    accepts_new_tolerations = True

    def as_workload(self, subject: Object) -> Workload:
        assert isinstance(subject, Workload)
        return subject

    def wanted(self, workload: Workload) -> int:
        return workload.spec.replicas

    def missing(self, workload: Workload, pods: list[Pod], snapshot: Snapshot) -> int:
        """Count the pods that it wants and that do not exist."""
        return max(self.wanted(workload) - sum(pod.live for pod in pods), 0)

    def run_by(self, workload: Workload) -> str:
        """Name the controller that runs it in place of Kubernetes' own, if there is one."""
        return ""

    def waits_for(self, workload: Workload, pods: list[Pod]) -> Pod | None:
        """Return the pod that must be ready, or gone, before it creates the next one."""
        return None

    def next_pod_name(self, workload: Workload, pods: list[Pod]) -> str:
        """Name the pod that it creates next, as far as that name can be known."""
        return workload.name

    def ending(self, workload: Workload) -> str:
        """Return the type of the condition that it has ended with, if it has ended."""
        return ""

    def strategy(self, workload: Workload) -> Strategy | None:
        return None

    def rollout_limits(self, workload: Workload, replicas: int) -> RolloutLimits:
        return RolloutLimits(surge=0, unavailable=min(1, replicas))

    def replaces_stuck_pods(self, workload: Workload) -> bool:
        """Whether a Pending pod is replaced when the template changes, without being deleted."""
        return False

    def needs_partition(self, workload: Workload, revision: str) -> bool:
        """Whether a deleted pod of this revision returns unchanged, unless a partition is set."""
        return False

    def stopped_by_scaling(self, workload: Workload, placed: list[Pod]) -> list[Pod]:
        """List the placed pods that it stops when it is scaled down to their number."""
        return []

    def pod_labels(self, name: str) -> dict[str, str]:
        """Return the labels that its controller adds to the pod of this name."""
        return {}

    def pod_spec(self, template: PodSpec) -> PodSpec:
        """Return the spec that its controller sends to the API server."""
        return template


def in_pods(value: int | str | None, default: int | str, replicas: int) -> float:
    """Read a maxSurge or maxUnavailable, which is a number or a percentage."""
    text = str(default if value is None else value)
    number = int(text.rstrip("%")) if text.rstrip("%").isdecimal() else 0
    return number * replicas / 100 if text.endswith("%") else number


def limits_that_allow_progress(
    surge: int, unavailable: int, replicas: int, stated: int | str | None
) -> RolloutLimits:
    """When both round down to zero, a controller lets one pod be unavailable."""
    allowed = min(unavailable if surge or unavailable else 1, replicas)
    is_share = isinstance(stated, str) and stated.endswith("%") and stated != "0%"
    return RolloutLimits(surge, allowed, str(stated) if is_share and allowed == unavailable else "")
