"""The forecast for manifests: all are applied together, and their rollouts are played out."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from diagnosis.causes.cause import MOST_DESCRIBED, Cause
from diagnosis.causes.creating.not_created import predicted
from diagnosis.causes.situation import Options
from diagnosis.forecast import fixes
from diagnosis.forecast.change import Change, progress
from diagnosis.forecast.displaced import displaced
from diagnosis.forecast.ends import Ends
from diagnosis.forecast.levels import BreaksLevel, broken_level
from diagnosis.forecast.manifest import Manifest, Phase
from diagnosis.forecast.needs import Absence, Lack, Need, named_by
from diagnosis.forecast.refusals import invalid, over_object_quota
from diagnosis.forecast.result import Fix, Place, Verdict, WorkloadForecast
from diagnosis.forecast.stalls import Because, as_reported
from diagnosis.forecast.surroundings import Surroundings
from diagnosis.forecast.trial import Effort, Trial
from diagnosis.forecast.verdicts import Judged
from diagnosis.forecast.warnings import at_its_maximum, selects_no_node, when_replaced
from diagnosis.forecast.workloads import apply, is_as_it_runs
from diagnosis.model.doubts import Doubt
from diagnosis.model.kueue import QUEUE_LABEL
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import CronJob, HorizontalPodAutoscaler, Workload
from diagnosis.remedies.advice import MOST_REMEDIES
from diagnosis.remedies.proof import TooLarge
from diagnosis.scheduling.admission.quota import QuotaUsage
from diagnosis.scheduling.admission.refusals import admission_faults, has_accounts
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import Edit
from diagnosis.simulation.json_patch import POD_SPEC, Path
from diagnosis.simulation.other_pods import others_waiting
from diagnosis.wording import joined, listing, sentence
from diagnosis.workloads.managers import autoscaler_of
from diagnosis.workloads.owners import pods_of
from diagnosis.workloads.state import WorkloadState

# Searching for a remedy costs work for each node, so a large cluster gets fewer searches.
_SEARCHED_NODES, _FEWEST_SEARCHES = 2000, 2
# All the workloads of one check share these.
_WORK_FOR_SEARCHES, _WORK_FOR_PROOFS, _WORK_FOR_WARNINGS = 2_000_000, 2_000_000, 500_000
_DEPENDS = "It depends on where the other pods of this change land. In some orders:"


class ManifestCheck:
    def __init__(
        self,
        manifests: Sequence[Manifest],
        pruned: Collection[Ref],
        snapshot: Snapshot,
        now: datetime,
        options: Options,
        budget: Budget,
    ) -> None:
        self._before, self._now, self._options, self._budget = snapshot, now, options, budget
        self._all, self._pruned = {each.obj.ref: each for each in manifests}, pruned
        self._proofs, self._warnings = Budget(_WORK_FOR_PROOFS), Budget(_WORK_FOR_WARNINGS)
        self._search = Budget(_WORK_FOR_SEARCHES)
        self._searches = max(_SEARCHED_NODES // max(len(snapshot.nodes), 1), _FEWEST_SEARCHES)
        self._added = Counter[tuple[str, str]]()
        # The cluster after all of it, in the likeliest order.
        self.after = snapshot
        self.warnings: list[str] = []

    def run(self) -> list[WorkloadForecast]:
        found, passive = [], []
        for manifest in (each for each in self._all.values() if not each.makes_pods):
            if fault := invalid(manifest, self._before):
                found.append(self._refused(manifest, [fault], fault.path))
            else:
                passive.append(manifest)
        makers = [each for each in self._all.values() if each.makes_pods]
        if hooks := [each for each in makers if each.phase is Phase.BEFORE]:
            self._surround([each for each in passive if each.hook is Phase.BEFORE], ())
            found += self._one_by_one(hooks)
        self._surround(passive, self._pruned)
        found += self._one_by_one([each for each in makers if each.phase is Phase.NEXT_TIME])
        together = []
        for manifest in (*makers, *self._scaled_by_autoscalers()):
            if manifest.phase is Phase.TOGETHER:
                settled = self._without_simulation(manifest)
                found += [settled] if settled else []
                together += [] if settled else [manifest]
        later = [each for each in makers if each.phase is Phase.AFTER]
        played, trial = self._forecast(together, Effort.THOROUGH if later else Effort.USUAL)
        if trial:
            self.after = trial.at_rest(trial.outcomes[0])
            self._ends.snapshots = trial.ends() if later else []
        found += map(self._with_warnings, played)
        self.warnings = [
            f"Namespace {name} does not exist, and no manifest makes it. It is taken to be new."
            for name in self._around.absent
            if Ref("Namespace", "", name) not in self._pruned
        ]
        return found + self._one_by_one(later)

    def _surround(self, passive: Sequence[Manifest], pruned: Collection[Ref]) -> None:
        self._around = Surroundings(passive, self._all, self._before, self._now, pruned)
        self.after = self._around.snapshot
        self._ends = Ends(self._around, self._now, self._options)

    def _one_by_one(self, manifests: Sequence[Manifest]) -> list[WorkloadForecast]:
        found = []
        for manifest in manifests:
            settled = self._without_simulation(manifest)
            found += [settled] if settled else self._forecast([manifest])[0]
        return found

    def _scaled_by_autoscalers(self) -> list[Manifest]:
        """An autoscaler's manifest can change a workload that is not among the manifests."""
        found = []
        for manifest in self._all.values():
            if isinstance(hpa := manifest.obj, HorizontalPodAutoscaler):
                target = hpa.spec.scale_target_ref
                live = self.after.lookup(Ref(target.kind, hpa.namespace, target.name))
                if not isinstance(live, Workload) or live.ref in self._all:
                    continue
                if 0 < live.spec.replicas < hpa.spec.min_replicas:
                    locate = partial(_always, manifest, ("spec", "minReplicas"))
                    found.append(Manifest(live, locate, same_template={live.ref: True}))
        return found

    def _without_simulation(self, manifest: Manifest) -> WorkloadForecast | None:
        obj, spec, place = manifest.obj, manifest.spec, manifest.locate(())
        queue = obj.labels.get(QUEUE_LABEL) if obj.kind == "Job" else None
        if fault := invalid(manifest, self.after) or over_object_quota(
            manifest, self.after, self._added
        ):
            return self._refused(manifest, [fault], fault.path)
        if queue:
            why = f"Kueue must first admit it to queue {queue}, which is not simulated."
            return WorkloadForecast(obj.ref, Verdict.UNKNOWN, why, unchecked=[why], place=place)
        if spec.suspend or (isinstance(obj, CronJob) and obj.spec.suspend):
            return WorkloadForecast(
                obj.ref, Verdict.FITS, "It is suspended, so it makes no pods.", place=place
            )
        if lack := next(self._out_of_reach(manifest), None):
            return self._refused(manifest, [lack], lack.need.path)
        for use in Pod(obj.metadata, spec.template.spec).claims():
            if over := self._around.refused.get((obj.namespace, use.name)):
                return self._refused(
                    manifest, predicted([*over]), ("spec", "template", "spec", "volumes")
                )
        if isinstance(obj, Pod):
            for pod in apply(manifest, self.after, self._now, worst=False).put:
                assert isinstance(pod, Pod)
                usage = QuotaUsage(obj.namespace, self.after)
                if faults := admission_faults(pod.spec, obj.namespace, self.after, usage):
                    return self._refused(manifest, predicted(faults), POD_SPEC)
        return None

    def _out_of_reach(self, manifest: Manifest) -> Iterator[Lack]:
        """Yield what its tool would not have made yet, or would delete it with."""
        home = Ref("Namespace", "", manifest.obj.namespace)
        if home in self._pruned:
            yield Lack(Need(home, ("metadata", "namespace")), Absence.PRUNED)
        for need in named_by(manifest.spec.template.spec, manifest.obj.namespace):
            maker = self._all.get(need.ref)
            if maker and maker.is_transient and not manifest.hook:
                yield Lack(need, Absence.TRANSIENT)
            elif maker and manifest.comes_before(maker.turn):
                is_known = need.ref.kind != "ServiceAccount" or (
                    has_accounts(home.name, self._before) or self._before.lacks(home)
                )
                if is_known and self._before.lacks(need.ref):
                    yield Lack(need, Absence.LATER)

    def _refused(self, manifest: Manifest, causes: Sequence[Cause], path: Path) -> WorkloadForecast:
        reported, first = as_reported(causes), causes[0]
        title = first.cure if isinstance(first, Lack | BreaksLevel) else ""
        fix, summary = fixes.pointer(manifest, path, title), reported[0].message
        return WorkloadForecast(
            manifest.obj.ref, Verdict.STUCK, summary, reported, [fix], place=fix.fields[0].place
        )

    def _forecast(
        self, manifests: Sequence[Manifest], effort: Effort = Effort.USUAL
    ) -> tuple[list[WorkloadForecast], Trial | None]:
        good_ends, bad_ends = self._ends.split_for(manifests)
        play = partial(
            Change,
            around=self._around,
            snapshot=bad_ends[0] if bad_ends else self.after,
            now=self._now,
            options=self._options,
            effort=effort,
        )
        try:
            worst = change = play(manifests, budget=self._budget)
            guesses = [each.guess for each in worst.applied.values() if each.guess]
            if guesses and any(each.bad for each in worst.judged.values()):
                change = play(manifests, budget=self._budget, worst=False)
        except Exhausted:
            why = sentence(TooLarge().message)
            return [
                WorkloadForecast(
                    m.obj.ref, Verdict.UNKNOWN, why, unchecked=[why], place=m.locate(())
                )
                for m in manifests
            ], None
        found = []
        for ref, judged in change.judged.items():
            is_open = worst is not change and worst.judged[ref].bad and not judged.fails
            if is_open and worst.judged[ref].needs_nodes:
                found.append(self._describe(worst, ref))
            elif is_open:
                guess = worst.applied[ref].guess or guesses[0]
                one = self._describe(worst, ref)
                unsure = f"We cannot be sure: {guess.message}. If so: {one.summary}"
                found.append(
                    replace(
                        one,
                        verdict=Verdict.UNKNOWN,
                        summary=unsure,
                        unchecked=[sentence(guess.message)],
                    )
                )
            else:
                found.append(self._describe(change, ref))
            if (one := found[-1]).verdict is Verdict.STUCK and good_ends and bad_ends:
                summary, lead = joined(_DEPENDS, one.summary), joined(_DEPENDS, one.progress)
                found[-1] = replace(one, verdict=Verdict.MAY_STICK, summary=summary, progress=lead)
            if judged.fails and found[-1].causes:
                found[-1] = self._with_fixes(
                    found[-1], change, partial(self._prove, play, change, ref)
                )
            found[-1] = self._with_its_needs(found[-1], change)
        found += self._victims(change)
        return found, change.trial

    def _with_its_needs(self, found: WorkloadForecast, change: Change) -> WorkloadForecast:
        """Add what stops its pods and is not simulated: PodSecurity, ConfigMaps and Secrets."""
        applied, judged = change.applied[found.subject], change.judged[found.subject]
        manifest, outcome = applied.manifest, judged.shown
        is_new = any(isinstance(each, Pod) for each in applied.put)
        if not outcome.wanted or (judged.state.bare_pod and not is_new):
            return found
        starts_pods = is_new or outcome.created or outcome.faults
        if not starts_pods and any(pod.ready for pod in judged.state.pods):
            return found
        level = broken_level(manifest, outcome, self.after) if starts_pods else None
        if causes := [*filter(None, [level]), *manifest.lacks]:
            path = level.path if level else manifest.lacks[0].need.path
            stopped = self._refused(manifest, causes, path)
            others = [each.message for each in stopped.causes[1:MOST_DESCRIBED]]
            also = found.verdict in (Verdict.STUCK, Verdict.MAY_STICK)
            lead = "Its new pods would be refused." if level else "Its pods would not start."
            return replace(
                stopped,
                summary=joined(lead, stopped.summary, *others, f"Also: {found.summary}" * also),
                causes=stopped.causes + found.causes * also,
                fixes=(stopped.fixes + found.fixes * also)[:MOST_REMEDIES],
                unplaced=found.unplaced,
            )
        if judged.fails:
            needs = named_by(manifest.spec.template.spec, manifest.obj.namespace)
            gone = listing(f"{n.ref.kind} {n.ref.name}" for n in needs if n.ref in self._pruned)
            return replace(
                found, summary=joined(found.summary, gone and f"This change removes {gone}.")
            )
        found = replace(found, not_checked=[*manifest.unverified])
        if doubted := [each.ref for each in manifest.unverified if each.counts]:
            why = f"It needs {listing(f'{r.kind} {r.name}' for r in doubted)}, which may not exist."
            summary, unchecked = joined(why, found.summary), [why, *found.unchecked]
            return replace(found, verdict=Verdict.UNKNOWN, summary=summary, unchecked=unchecked)
        return found

    def _victims(self, change: Change) -> list[WorkloadForecast]:
        """Describe the other workloads that preemption would leave short of pods."""
        trial = change.trial
        found = (displaced(trial, ref, self._now, self._options) for ref in trial.victims)
        return [each for each in found if each.verdict is not Verdict.FITS]

    def _describe(self, change: Change, ref: Ref) -> WorkloadForecast:
        applied, judged = change.applied[ref], change.judged[ref]
        found = judged.forecast(ref, progress(judged, applied.manifest))
        must_go = f"The API does not let an existing {ref.kind} change like this: delete it first."
        warnings = [*found.warnings, *([must_go] if applied.recreated else [])]
        raised = self._raised_by_autoscaler(applied.manifest, judged) if judged.fails else ""
        rivals = _overtaken_by(judged) if judged.fails else ""
        summary, place = joined(found.summary, raised, rivals), applied.manifest.locate(())
        return replace(found, summary=summary, warnings=warnings, place=place)

    def _raised_by_autoscaler(self, manifest: Manifest, judged: Judged) -> str:
        hpa, wanted = autoscaler_of(self.after, manifest.subject), judged.shown.wanted
        if not (hpa and manifest.spec.replicas < wanted == hpa.spec.min_replicas):
            return ""
        stated = self._all.get(hpa.ref)
        where = f" ({stated.locate(('spec', 'minReplicas'))})" if stated else ""
        return f"The {wanted} comes from minReplicas of HorizontalPodAutoscaler {hpa.name}{where}."

    def _with_fixes(
        self, found: WorkloadForecast, change: Change, prove: fixes.Prover
    ) -> WorkloadForecast:
        applied, stall = change.applied[found.subject], change.judged[found.subject].stall
        edits: list[Fix] = []
        # The few searches are for what the change edits.
        is_edited = not (
            applied.manifest.is_in_base or is_as_it_runs(applied.manifest, self._before)
        )
        if is_edited and self._searches > 0 and self._options.remedies:
            self._searches -= 1
            edits = list(fixes.for_manifest(applied, stall, prove, self._all, self._search))
        pointer = fixes.point_at_fault(applied.manifest, stall, self._all)
        if pointer and not any(each.fields and not each.remedy.tradeoff for each in edits):
            edits.insert(sum(not each.remedy.tradeoff for each in edits), pointer)
        places = (each.place for fix in edits for each in fix.fields)
        return replace(found, fixes=edits[:MOST_REMEDIES], place=next(places, found.place))

    def _prove(
        self,
        play: Callable[..., Change],
        change: Change,
        ref: Ref,
        corrected: Manifest,
        edits: Sequence[Edit],
    ) -> list[Doubt] | None:
        manifests = [corrected if r == ref else each.manifest for r, each in change.applied.items()]
        if invalid(corrected, self.after):
            return None
        try:
            again = play(manifests, budget=self._proofs, edits=edits)
        except Exhausted:
            return [TooLarge()]
        harms = any(each.bad and not change.judged[r].bad for r, each in again.judged.items())
        before, after = ({each.subject for each in self._victims(c)} for c in (change, again))
        harms |= bool(after - before)
        if harms or again.judged[ref].bad or self._ends.split_for(manifests, edits).bad:
            return None
        unmet = [lack.what for lack in corrected.lacks]
        unmet += (f"{e.ref.kind} {e.ref.name}" for e in corrected.unverified if e.counts)
        needs: list[Doubt] = [Because(f"it also needs {listing(unmet)}")] if unmet else []
        return needs + again.judged[ref].doubts()

    def _with_warnings(self, found: WorkloadForecast) -> WorkloadForecast:
        subject = self.after.lookup(found.subject)
        if not isinstance(subject, Workload) or found.verdict is not Verdict.FITS:
            return found
        state, had = WorkloadState(self.after, subject), pods_of(self._around.snapshot, subject)
        later = (
            at_its_maximum(state, self._warnings),
            when_replaced(state, self._now, self._options, self._warnings),
            selects_no_node(state, len(had)),
        )
        return replace(found, warnings=[*found.warnings, *filter(None, later)])


def _overtaken_by(judged: Judged) -> str:
    """Name the pods that are waiting now, and would get the room that the change frees."""
    if not judged.shown.stuck or judged.shown.faults:
        return ""
    trial, end = judged.trial, judged.shown.snapshot
    own = [pod for state in trial.states.values() for pod in state.pods]
    placed = (end.get(Pod, pod.namespace, pod.name) for pod in others_waiting(trial.start, own))
    usable = set(end.open_to(judged.shown.stuck.spec))
    if not (rivals := [pod.ref for pod in placed if pod and pod.spec.node_name in usable]):
        return ""
    names = judged.stall.situation.pod_names(rivals).text(2)
    return f"The waiting {names} would take the room first."


def _always(manifest: Manifest, path: Path, _: Path) -> Place:
    return manifest.locate(path)
