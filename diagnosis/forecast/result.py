"""What a forecast says."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import asdict

from diagnosis.model.meta import Ref
from diagnosis.remedies.remedy import Remedy
from diagnosis.report.summary import ReportedCause
from diagnosis.wording import agree, count, joined, listing, sentence


class Verdict(StrEnum):
    """From the worst to the best. These are in the JSON, so their values never change."""

    STUCK = "stuck"
    MAY_STICK = "may-stick"
    UNKNOWN = "unknown"
    NEEDS_NODES = "needs-nodes"
    FITS = "fits"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)

    @property
    def is_trouble(self) -> bool:
        return self.rank <= Verdict.UNKNOWN.rank


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda each: each.rank, default=Verdict.FITS)


class Place(Struct, frozen=True):
    file: str
    line: int
    # The template that Helm says it rendered this from.
    source: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}{self.source and f' (from {self.source})'}"


class NotChecked(Struct, frozen=True):
    """An object that may make or stop pods, and was not judged."""

    ref: Ref
    why: str
    place: Place | None = None
    # Whether the change brings the doubt, so that the verdict is `unknown` at best.
    counts: bool = True
    # Whether it has a pod template, and so is among the workloads too.
    is_workload: bool = False

    @property
    def name(self) -> str:
        kind, namespace, name = self.ref
        return f"{kind} {namespace}{namespace and '/'}{name}"

    def as_json(self) -> dict[str, object]:
        return self.ref._asdict() | {"why": self.why}


class FieldChange(Struct, frozen=True):
    place: Place
    field: str
    # What to do, with the name of the field.
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class Fix(Struct, frozen=True):
    remedy: Remedy
    fields: list[FieldChange] = []
    # For a counted number of new nodes: the pools and zones that get them.
    room_in: tuple[str, ...] = ()

    def as_json(self) -> dict[str, object]:
        fields = [
            {**asdict(each.place), "field": each.field, "message": str(each)}
            for each in self.fields
        ]
        return self.remedy.as_json() | {"fields": fields}


class WorkloadForecast(Struct, frozen=True):
    subject: Ref
    verdict: Verdict
    summary: str
    causes: list[ReportedCause] = []
    fixes: list[Fix] = []
    # These never change the verdict.
    warnings: list[str] = []
    unchecked: list[str] = []
    # Whether a drain or a loss leaves it with no ready pod, for a while or for good.
    serves_nothing: bool = False
    # Where its manifest has the field at fault, or else begins.
    place: Place | None = None
    # Why a pod would get no node, in few words.
    headline: str = ""
    # How far it gets, which is the summary without the cause.
    progress: str = ""
    # How many of its pods get no node, in the worst order.
    unplaced: int = 0
    # Whether it had this trouble before, and is neither changed nor made worse. It does not count.
    preexisting: bool = False
    not_checked: list[NotChecked] = []

    @property
    def is_notable(self) -> bool:
        return self.verdict is not Verdict.FITS or self.serves_nothing or bool(self.warnings)

    def as_json(self) -> dict[str, object]:
        return {
            "namespace": self.subject.namespace,
            "target": str(self.subject),
            "verdict": self.verdict,
            "summary": self.summary,
            "causes": self.causes,
            "remedies": [each.as_json() for each in self.fixes],
            "warnings": self.warnings,
            "unchecked": self.unchecked,
            "serves_nothing": self.serves_nothing,
            "place": self.place,
            "preexisting": self.preexisting,
        }


class Forecast(Struct, frozen=True):
    # The worst first.
    workloads: list[WorkloadForecast]
    # What is done, as in "node a is drained". Empty for manifests alone.
    event: str = ""
    warnings: list[str] = []
    # The verdicts of the workloads that the reader may not see.
    hidden: list[Verdict] = []
    # Whether the nodes that go may have pods that were not read.
    misses_pods: bool = False
    not_checked: list[NotChecked] = []
    # How many objects only the base has.
    removed: int = 0

    @property
    def verdicts(self) -> list[Verdict]:
        """Those that count."""
        return [*(each.verdict for each in self.workloads if not each.preexisting), *self.hidden]

    @property
    def verdict(self) -> Verdict:
        is_partial = self.misses_pods or any(each.counts for each in self.not_checked)
        return worst([*self.verdicts, Verdict.UNKNOWN] if is_partial else self.verdicts)

    @property
    def summary(self) -> str:
        unjudged = sum(not each.is_workload for each in self.not_checked)
        earlier = [each.verdict for each in self.workloads if each.preexisting]
        trouble = " or ".join(
            dict.fromkeys("in doubt" if v is Verdict.UNKNOWN else "stuck" for v in earlier)
        )
        rest = joined(
            f"{count(unjudged, 'object')} {agree(unjudged, 'was', 'were')} not checked."
            if unjudged
            else "",
            f"{count(len(earlier), 'workload')} {agree(len(earlier), 'was', 'were')} {trouble}"
            f" before this change, and {agree(len(earlier), 'does', 'do')} not count."
            if earlier
            else "",
        )
        if not (found := self._of_workloads()):
            removes = f"This change removes {count(self.removed, 'object')}, and makes no pods."
            return rest or (removes if self.removed else "These manifests make no pods.")
        return joined(sentence(f"If {self.event}: {found}" if self.event else found), rest)

    def _of_workloads(self) -> str:
        verdicts = self.verdicts
        if self.misses_pods and worst(verdicts) is Verdict.FITS:
            return "we cannot tell which pods have to move, since not all pods were read."
        if not verdicts:
            return "no pod has to move." if self.event else ""
        if worst(verdicts) is Verdict.FITS:
            every = agree(len(verdicts), "1 workload gets", f"{len(verdicts)} workloads get")
            if len(verdicts) >= max(len(self.workloads), 2) and not self.not_checked:
                every = "both workloads get" if len(verdicts) == 2 else f"all {every}"
            dark = sum(each.serves_nothing for each in self.workloads)
            meanwhile = f" {count(dark, 'workload')} would serve nothing meanwhile." if dark else ""
            return f"{every} {agree(len(verdicts), 'its', 'their')} pods onto nodes.{meanwhile}"
        words = {
            Verdict.STUCK: "would be stuck",
            Verdict.MAY_STICK: "may get stuck",
            Verdict.UNKNOWN: "cannot be checked for sure",
            Verdict.NEEDS_NODES: "would fit once an autoscaler adds nodes",
            Verdict.FITS: "would fit now" if Verdict.NEEDS_NODES in verdicts else "would fit",
        }
        (first, said), *rest = [(n, w) for v, w in words.items() if (n := verdicts.count(v))]
        parts = [f"{count(first, 'workload')} {said}", *(f"{n} {w}" for n, w in rest)]
        return f"{listing(parts, len(parts))}."

    def as_json(self) -> dict[str, object]:
        return {
            "schema": 1,
            "verdict": self.verdict,
            "summary": self.summary,
            "workloads": [each.as_json() for each in self.workloads],
            "warnings": self.warnings,
            "not_checked": [each.as_json() for each in self.not_checked],
        }
