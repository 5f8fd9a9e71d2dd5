"""Finds fixes for a manifest that sticks, and proves each by playing the whole change again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from diagnosis.causes.situation import Options
from diagnosis.forecast import fixes
from diagnosis.forecast.change import Change
from diagnosis.forecast.ends import Ends
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.refusals import invalid
from diagnosis.forecast.result import Fix, WorkloadForecast, worst
from diagnosis.forecast.stalls import Because
from diagnosis.forecast.workloads import is_edited
from diagnosis.model.doubts import Doubt
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.remedies.advice import MOST_REMEDIES
from diagnosis.remedies.proof import TooLarge
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import Edit
from diagnosis.wording import joined, listing
from diagnosis.workloads.targets import Visible

# Searching for a remedy costs work for each node, so a large cluster gets fewer searches.
_SEARCHED_NODES, _FEWEST_SEARCHES = 2000, 2
# All the workloads of one check share these.
_WORK_FOR_SEARCHES, _WORK_FOR_PROOFS = 2_000_000, 2_000_000


class Played(NamedTuple):
    """One step of a change, and what it takes to play it again."""

    change: Change
    play: Callable[..., Change]
    starts: Ends


class Neighbours(NamedTuple):
    """The steps around the one that is played."""

    # What the change edits in an earlier step, and is stuck.
    stuck_before: Sequence[Ref]
    # Plays all that follows, given one of the step's manifests. None if nothing does.
    rest: Callable[[Change, Manifest, Budget], list[WorkloadForecast]] | None


class Fixer:
    def __init__(
        self, manifests: Mapping[Ref, Manifest], before: Snapshot, options: Options
    ) -> None:
        self._all, self._before = manifests, before
        self._search, self._proofs = Budget(_WORK_FOR_SEARCHES), Budget(_WORK_FOR_PROOFS)
        searches = max(_SEARCHED_NODES // max(len(before.nodes), 1), _FEWEST_SEARCHES)
        self._searches = searches if options.remedies else 0

    def with_fixes(
        self, found: WorkloadForecast, played: Played, neighbours: Neighbours
    ) -> WorkloadForecast:
        ref = found.subject
        applied, stall = played.change.applied[ref], played.change.judged[ref].stall
        edits: list[Fix] = []
        # The few searches are for what the change edits.
        if is_edited(applied.manifest, self._before) and self._searches > 0:
            self._searches -= 1
            prove = partial(self._prove, played, neighbours, ref)
            edits = list(fixes.for_manifest(applied, stall, prove, self._all, self._search))
        if first := _named(neighbours.stuck_before):
            # Nodes that were counted without the earlier pods would be too few.
            edits = [each for each in edits if not each.remedy.new_nodes]
            again = f"Check it again after you correct what comes before it: {first}."
            found = replace(found, summary=joined(found.summary, again))
        pointer = fixes.point_at_fault(applied.manifest, stall, self._all)
        if pointer and not any(each.fields and not each.remedy.tradeoff for each in edits):
            edits.insert(sum(not each.remedy.tradeoff for each in edits), pointer)
        places = (each.place for fix in edits for each in fix.fields)
        return replace(found, fixes=edits[:MOST_REMEDIES], place=next(places, found.place))

    def _prove(
        self,
        played: Played,
        neighbours: Neighbours,
        ref: Ref,
        corrected: Manifest,
        edits: Sequence[Edit],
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
        if first := _named(neighbours.stuck_before):
            doubts.append(Because(f"{first} may take this room first, once corrected"))
        if rest := neighbours.rest:
            now = rest(again, corrected, self._proofs)
            was = partial(rest, change, change.applied[ref].manifest, self._proofs)
            worse = _named(_made_worse(now, was, ref), starts.options.visible)
            if self._proofs.is_exhausted:
                doubts.append(TooLarge())
            elif worse:
                doubts.append(Because(f"with this fix, {worse} may get stuck afterwards"))
        return doubts + again.judged[ref].doubts()


def _harms(change: Change, again: Change) -> bool:
    before, after = ({each.subject for each in c.victims} for c in (change, again))
    sticks = (each.bad and not change.judged[ref].bad for ref, each in again.judged.items())
    return any(sticks) or bool(after - before)


def _made_worse(
    now: list[WorkloadForecast], was: Callable[[], list[WorkloadForecast]], fixed: Ref
) -> list[Ref]:
    """Find what had room only because the rollout before it was stuck."""
    if not (troubled := [each for each in now if each.verdict.is_trouble]):
        return []
    # For the workload that is fixed, any trouble counts.
    earlier = [each for each in was() if each.subject != fixed]
    return [
        each.subject
        for each in troubled
        if each.verdict.rank < worst(e.verdict for e in earlier if e.subject == each.subject).rank
    ]


def _named(refs: Iterable[Ref], visible: Visible = lambda _: True) -> str:
    names = (f"{r.kind} {r.name}" if visible(r.namespace) else "another workload" for r in refs)
    return listing(dict.fromkeys(names))
