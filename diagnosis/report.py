"""A diagnosis. Its JSON is what `whypending explain -o json` prints.

All text is plain and may hold anything that the cluster held. None of it depends on the clock:
times are fields, for the reader to turn into ages.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from diagnosis.model.meta import Ref

Stage = Literal[
    "not-created", "held", "unschedulable", "schedulable", "not-started", "running", "finished"
]


class Cause(Struct, frozen=True):
    code: str
    message: str
    # What it is about, without the numbers that drift: "cpu", a taint, a claim. Two causes with
    # the same code and topic are the same cause.
    topic: str = ""


class NodeBlocker(Struct, frozen=True):
    filter: str
    code: str
    message: str


class Remedy(Struct, frozen=True):
    title: str
    kinds: list[str]
    commands: list[str]
    verified: bool
    risk: str
    # Why a change is not verified. Empty for a verified one, and for mere inspection.
    unproved: str = ""


class Health(Struct, frozen=True):
    """The state of the subject's pods."""

    wanted: int
    stuck: int
    ready: int
    # "1 new pod Pending", to which " for 12 min" can be added when `since` is set.
    headline: str
    # "2 of 2 old pods are still serving." Empty for a bare pod or a Job.
    serving: str = ""
    since: datetime | None = None


class Outlook(Struct, frozen=True):
    """Whether it will clear by itself. None: it may. The summary ends with the message."""

    clears: bool | None
    message: str


class Quote(Struct, frozen=True):
    """An event, or the PodScheduled condition, in the cluster's own words."""

    reason: str
    source: str
    message: str
    count: int = 1
    at: datetime | None = None


class Room(Struct, frozen=True):
    """The scarcest resource on a group's roomiest node."""

    resource: str
    wanted: str
    free: str
    # Free over wanted, from 0 to 1.
    share: float


class NodeGroup(Struct, frozen=True):
    """Nodes that fail alike. `blockers` are short labels, and leave out what `room` shows."""

    nodes: list[str]
    blockers: list[str]
    fits: bool = False
    # Set on every group or on none, and always for the same resource.
    room: Room | None = None


class Manager(Struct, frozen=True):
    """The tool that owns a workload, and would undo a change made by hand."""

    tool: Literal["argocd", "flux", "helm", "argo-rollouts", "operator"]
    # Its object: an Application, Kustomization, HelmRelease, Helm "release", Rollout or other
    # owner. An Application's namespace is empty when it is only known to be Argo CD's own.
    kind: str
    namespace: str
    name: str
    repository: str = ""
    path: str = ""


class Rollback(Struct, frozen=True):
    """The earlier revision most worth returning to, and whether that would help."""

    from_revision: int
    to_revision: int
    # The ReplicaSet or ControllerRevision that holds the earlier template.
    source: Ref
    # It fits in simulation (then `verified` too), or the pod cannot start and the earlier
    # revision ran and differs in what is failing.
    helps: bool
    verified: bool
    # A sentence that says why it helps, or why not.
    reason: str
    # What the rollback would change: "cpu request of container app: 50 → 500m".
    changes: list[str]
    # When the current revision was rolled out. None when that cannot be dated.
    rolled_out_at: datetime | None
    # A StatefulSet's or DaemonSet's stuck pods, which must be deleted after the undo.
    delete_pods: list[str] = []


class Report(Struct, frozen=True, kw_only=True):
    schema: int = 1
    namespace: str
    target: str
    pod: str | None
    stage: Stage
    # Why, and whether it will clear by itself, short enough for a phone.
    summary: str
    causes: list[Cause] = []
    nodes: dict[str, list[NodeBlocker]] = {}
    remedies: list[Remedy] = []
    unchecked: list[str] = []
    scheduler_message: str | None = None
    # The workload at the top of the target's owners, or the bare pod. Remedies apply to it.
    subject: Ref
    subject_uid: str = ""
    health: Health
    outlook: Outlook | None = None
    # How the examined pod's revision differs from the last one that ran.
    changes: list[str] = []
    # Context that is no cause: an HPA that asked for the replicas, a search that stopped early.
    notes: list[str] = []
    # The most telling first.
    events: list[Quote] = []
    # The nearest to fitting first.
    groups: list[NodeGroup] = []
    manager: Manager | None = None
    # None when there is no earlier revision, or remedies were not asked for.
    rollback: Rollback | None = None

    @property
    def stuck(self) -> bool:
        return self.stage not in ("running", "finished")

    @property
    def settling(self) -> bool:
        """Not running yet, with nothing wrong so far: a pod's ordinary first seconds."""
        return not self.causes and self.outlook is not None and self.outlook.clears is True
