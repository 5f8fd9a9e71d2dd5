"""Hooks, CronJobs and drains come after the rollouts, so it matters where those put their pods."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from diagnosis.causes.situation import Options
from diagnosis.forecast.change import Change
from diagnosis.forecast.fixes import with_one_amount_of_room
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.result import Verdict, WorkloadForecast
from diagnosis.forecast.surroundings import Surroundings
from diagnosis.forecast.trial import Effort, Trial
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import Edit
from diagnosis.wording import joined

# Ends are tried until this much work is done, so a large Job or drain gets fewer.
_WORK = 200_000
_DEPENDS = "It depends on where the pods of this change land. In some orders:"

Disruption = Callable[[Snapshot, Budget, Effort], list[WorkloadForecast]]


class Split(NamedTuple):
    good: list[Snapshot]
    bad: list[Snapshot]


class Ends(NamedTuple):
    """The states in which the steps so far may leave the cluster. The likeliest is first."""

    snapshots: list[Snapshot]
    around: Surroundings
    now: datetime
    options: Options

    def after(self, trial: Trial) -> "Ends":
        return self._replace(snapshots=trial.ends())

    def split_for(self, manifests: Sequence[Manifest], edits: Sequence[Edit] = ()) -> Split:
        """Tell the ends after which these get their pods from those after which they stick."""
        found = Split([], [])
        for end, tried in self._glances(manifests, edits) if len(self.snapshots) > 1 else ():
            sticks = any(each.bad for each in tried.judged.values())
            (found.bad if sticks else found.good).append(end)
        return found

    def can_stop(self, manifest: Manifest) -> bool:
        return any(tried.judged[manifest.obj.ref].fails for _, tried in self._glances([manifest]))

    def _glances(
        self, manifests: Sequence[Manifest], edits: Sequence[Edit] = ()
    ) -> Iterator[tuple[Snapshot, Change]]:
        given = self.now, self.options, Budget(_WORK)
        with suppress(Exhausted):
            for end in self.snapshots:
                tried = Change(
                    manifests, self.around, end, *given, edits=edits, effort=Effort.QUICK
                )
                yield end, tried


def after_any(ends: Sequence[Snapshot], play: Disruption, budget: Budget) -> list[WorkloadForecast]:
    """Play it after the likeliest end, and after each other one that brings new trouble."""
    found = {each.subject: each for each in play(ends[0], budget, Effort.USUAL)}
    always, glancing = _troubled(found.values()), Budget(_WORK)
    for end in ends[1:]:
        troubled = _troubled(play(end, glancing, Effort.QUICK))
        if glancing.is_exhausted:
            break
        always &= troubled
        if new := troubled - _troubled(found.values()):
            found |= {e.subject: e for e in play(end, budget, Effort.USUAL) if e.subject in new}
    return with_one_amount_of_room(
        [each if ref in always else after_some(each) for ref, each in found.items()]
    )


def after_some(found: WorkloadForecast) -> WorkloadForecast:
    """Weaken a verdict that holds after some of the ends, and not after others."""
    if found.verdict is not Verdict.STUCK:
        return found
    summary, lead = joined(_DEPENDS, found.summary), joined(_DEPENDS, found.progress)
    return replace(found, verdict=Verdict.MAY_STICK, summary=summary, progress=lead)


def _troubled(found: Iterable[WorkloadForecast]) -> set[Ref]:
    return {each.subject for each in found if each.verdict.rank <= Verdict.UNKNOWN.rank}
