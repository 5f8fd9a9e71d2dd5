"""The remedies of a report, best first."""

from dataclasses import dataclass, field

from diagnosis.report import Remedy, Rollback
from diagnosis.situation import Situation
from diagnosis.stages import Assessment


@dataclass(frozen=True)
class Advice:
    remedies: list[Remedy] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rollback: Rollback | None = None


def advise(situation: Situation, assessment: Assessment, doubts: list[str]) -> Advice:
    steps = [cause.step for cause in assessment.causes[:1] if cause.step]
    return Advice([Remedy(s.title, ["inspect"], [s.command], False, s.advice) for s in steps])
