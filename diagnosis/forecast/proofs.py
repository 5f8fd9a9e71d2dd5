"""Finds fixes for a manifest that sticks, and proves each by playing the whole change again."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from diagnosis.causes.situation import Options
from diagnosis.forecast import fixes
from diagnosis.forecast.change import Change
from diagnosis.forecast.ends import Ends
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.refusals import invalid
from diagnosis.forecast.result import Fix, WorkloadForecast
from diagnosis.forecast.stalls import Because
from diagnosis.forecast.workloads import is_as_it_runs
from diagnosis.model.doubts import Doubt
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.remedies.advice import MOST_REMEDIES
from diagnosis.remedies.proof import TooLarge
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import Edit
from diagnosis.wording import listing

# Searching for a remedy costs work for each node, so a large cluster gets fewer searches.
_SEARCHED_NODES, _FEWEST_SEARCHES = 2000, 2
# All the workloads of one check share these.
_WORK_FOR_SEARCHES, _WORK_FOR_PROOFS = 2_000_000, 2_000_000


class Played(NamedTuple):
    """One step of a change, and what it takes to play it again."""

    change: Change
    play: Callable[..., Change]
    starts: Ends
    # The hooks and CronJobs that run after it.
    later: Sequence[Manifest]


class Fixer:
    def __init__(
        self, manifests: Mapping[Ref, Manifest], before: Snapshot, options: Options
    ) -> None:
        self._all, self._before = manifests, before
        self._search, self._proofs = Budget(_WORK_FOR_SEARCHES), Budget(_WORK_FOR_PROOFS)
        searches = max(_SEARCHED_NODES // max(len(before.nodes), 1), _FEWEST_SEARCHES)
        self._searches = searches if options.remedies else 0

    def with_fixes(self, found: WorkloadForecast, played: Played) -> WorkloadForecast:
        ref = found.subject
        applied, stall = played.change.applied[ref], played.change.judged[ref].stall
        edits: list[Fix] = []
        # The few searches are for what the change edits.
        is_edited = not (
            applied.manifest.is_in_base or is_as_it_runs(applied.manifest, self._before)
        )
        if is_edited and self._searches > 0:
            self._searches -= 1
            prove = partial(self._prove, played, ref)
            edits = list(fixes.for_manifest(applied, stall, prove, self._all, self._search))
        pointer = fixes.point_at_fault(applied.manifest, stall, self._all)
        if pointer and not any(each.fields and not each.remedy.tradeoff for each in edits):
            edits.insert(sum(not each.remedy.tradeoff for each in edits), pointer)
        places = (each.place for fix in edits for each in fix.fields)
        return replace(found, fixes=edits[:MOST_REMEDIES], place=next(places, found.place))

    def _prove(
        self, played: Played, ref: Ref, corrected: Manifest, edits: Sequence[Edit]
    ) -> list[Doubt] | None:
        change, starts = played.change, played.starts
        manifests = [corrected if r == ref else each.manifest for r, each in change.applied.items()]
        if invalid(corrected, starts.snapshots[0]):
            return None
        try:
            again = played.play(manifests, budget=self._proofs, edits=edits)
        except Exhausted:
            return [TooLarge()]
        if again.judged[ref].bad or _harms(change, again) or starts.split_for(manifests, edits).bad:
            return None
        unmet = [lack.what for lack in corrected.lacks]
        unmet += (f"{e.ref.kind} {e.ref.name}" for e in corrected.unverified if e.counts)
        doubts: list[Doubt] = [Because(f"it also needs {listing(unmet)}")] if unmet else []
        if crowded_out := _crowded_out(played, again):
            doubts.append(Because(f"it may leave no room for {crowded_out}"))
        return doubts + again.judged[ref].doubts()


def _harms(change: Change, again: Change) -> bool:
    before, after = ({each.subject for each in c.victims} for c in (change, again))
    sticks = (each.bad and not change.judged[ref].bad for ref, each in again.judged.items())
    return any(sticks) or bool(after - before)


def _crowded_out(played: Played, again: Change) -> str:
    """Name what runs later, and had room only because the rollout was stuck."""
    if not played.later:
        return ""
    before, after = (played.starts.after(each.trial) for each in (played.change, again))
    stopped = (each for each in played.later if after.can_stop(each) and not before.can_stop(each))
    return listing(f"{each.obj.kind} {each.obj.name}" for each in stopped)
