"""A diagnosis. Its JSON is what `whypending explain -o json` prints.

All text is plain and may hold anything that the cluster held. None of it depends on the clock:
times are fields, for the reader to turn into ages.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from diagnosis.causes.health import Health
from diagnosis.causes.node_table import NodeBlocker, NodeGroup
from diagnosis.causes.outlook import Outlook
from diagnosis.causes.quotes import Quote
from diagnosis.causes.stages import Stage
from diagnosis.causes.summary import ReportedCause
from diagnosis.model.meta import Ref
from diagnosis.remedies.remedy import Remedy
from diagnosis.remedies.rollback import RollbackVerdict
from diagnosis.workloads.managers import Manager

_INTERNAL = ("edits", "footprint")


class Report(Struct, frozen=True, kw_only=True):
    schema: int = 1
    namespace: str
    target: str
    pod: str | None
    stage: Stage
    # Why, and whether it will clear by itself, short enough for a phone.
    summary: str
    causes: list[ReportedCause] = []
    nodes: dict[str, list[NodeBlocker]] = {}
    remedies: list[Remedy] = []
    unchecked: list[str] = []
    scheduler_message: str | None = None
    # The one thing that a person must go and fix. None when nothing is wrong.
    culprit: Ref | None = None
    # The workload at the top of the target's owners, or the bare pod. Remedies apply to it.
    subject: Ref
    subject_uid: str = ""
    health: Health
    outlook: Outlook | None = None
    # How the examined pod's revision differs from the last one that ran.
    changes: list[str] = []
    # Context that is not a cause: an HPA that asked for the replicas, a search that stopped early.
    notes: list[str] = []
    # The most specific first.
    events: list[Quote] = []
    # The nearest to fitting first.
    groups: list[NodeGroup] = []
    manager: Manager | None = None
    # None when there is no earlier revision, or remedies were not asked for.
    rollback: RollbackVerdict | None = None

    def as_json(self) -> dict[str, object]:
        """Return the fields of `explain -o json`, for msgspec to encode."""
        remedies = [
            {name: value for name, value in asdict(remedy).items() if name not in _INTERNAL}
            for remedy in self.remedies
        ]
        culprit = self.culprit._asdict() if self.culprit else None
        return asdict(self) | {"remedies": remedies, "culprit": culprit}

    @property
    def stuck(self) -> bool:
        return self.stage not in ("running", "finished")

    @property
    def down(self) -> bool:
        """No pod is Pending, and none of those that it wants is ready either."""
        return self.stage == "running" and self.health.wanted > 0 and not self.health.ready

    @property
    def healthy(self) -> bool:
        return not (self.stuck or self.down or self.culprit)

    @property
    def code(self) -> str:
        """The code of the first cause, or the stage where there is none."""
        return self.causes[0].code if self.causes else self.stage

    @property
    def settling(self) -> bool:
        """Not running yet, with nothing wrong so far: a pod's ordinary first seconds."""
        return not self.causes and self.outlook is not None and self.outlook.clears is True


def worst_first(reports: Iterable[Report]) -> list[Report]:
    return sorted(reports, key=lambda r: (r.health.ready > 0, r.namespace, r.subject.name))


class CulpritGroup(NamedTuple):
    culprit: Ref
    # Those that serve nothing come first.
    reports: list[Report]


def group_by_culprit(reports: Iterable[Report]) -> list[CulpritGroup]:
    """Return first the group in which most workloads serve nothing, and then the largest."""
    groups = defaultdict(list)
    for report in worst_first(reports):
        groups[report.culprit or report.subject].append(report)

    def badness(group: CulpritGroup) -> tuple[int, int]:
        healths = [each.health for each in group.reports if not each.settling]
        return sum(bool(each.serving) and not each.ready for each in healths), len(healths)

    return sorted(map(CulpritGroup._make, groups.items()), key=badness, reverse=True)


class StuckGroup(NamedTuple):
    """Workloads whose first causes are the same."""

    code: str
    topic: str
    # Those that serve nothing come first.
    reports: list[Report]


def group_by_cause(reports: Iterable[Report], *, by_topic: bool = True) -> list[StuckGroup]:
    """Return the largest group first. Without `by_topic`, sharing a code is enough."""
    groups = defaultdict(list)
    for report in worst_first(reports):
        topic = report.causes[0].topic if report.causes and by_topic else ""
        groups[report.code, topic].append(report)
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    return [StuckGroup(code, topic, members) for (code, topic), members in largest_first]
