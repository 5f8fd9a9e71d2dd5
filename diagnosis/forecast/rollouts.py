"""The forecast for manifests: all are applied together, and their rollouts are played out."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from diagnosis.causes.situation import Options
from diagnosis.forecast.change import Change, progress
from diagnosis.forecast.ends import Ends, after_some
from diagnosis.forecast.manifest import Manifest, Phase
from diagnosis.forecast.obstacles import Obstacles, refused
from diagnosis.forecast.proofs import Fixer, Played
from diagnosis.forecast.refusals import invalid
from diagnosis.forecast.result import Place, Verdict, WorkloadForecast
from diagnosis.forecast.surroundings import Surroundings
from diagnosis.forecast.trial import Effort, Trial
from diagnosis.forecast.verdicts import Judged
from diagnosis.forecast.warnings import at_its_maximum, selects_no_node, when_replaced
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import HorizontalPodAutoscaler, Workload
from diagnosis.remedies.proof import TooLarge
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.json_patch import Path
from diagnosis.simulation.other_pods import others_waiting
from diagnosis.wording import joined, sentence
from diagnosis.workloads.managers import autoscaler_of
from diagnosis.workloads.owners import pods_of
from diagnosis.workloads.state import WorkloadState

# All the workloads of one check share this.
_WORK_FOR_WARNINGS = 500_000


class ManifestCheck:
    # Each step of `run` starts from these, and the last step leaves them.
    ends: Ends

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
        self._obstacles = Obstacles(self._all, pruned, snapshot, now)
        self._fixer = Fixer(self._all, snapshot, options)
        self._warnings = Budget(_WORK_FOR_WARNINGS)
        self.warnings: list[str] = []

    @property
    def after(self) -> Snapshot:
        """The cluster after the steps so far, in the likeliest order."""
        return self.ends.snapshots[0]

    def run(self, *, then_nodes_go: bool = False) -> list[WorkloadForecast]:
        found, passive = [], []
        for manifest in (each for each in self._all.values() if not each.makes_pods):
            if fault := invalid(manifest, self._before):
                found.append(refused(manifest, [fault], fault.path))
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
                settled = self._settle(manifest)
                found += [settled] if settled else []
                together += [] if settled else [manifest]
        later = [each for each in makers if each.phase is Phase.AFTER]
        effort = Effort.THOROUGH if later or then_nodes_go else Effort.USUAL
        played, trial = self._forecast(together, effort, [e for e in later if not e.is_suspended])
        if trial:
            self.ends = self.ends.after(trial)
        found += map(self._with_warnings, played)
        self.warnings = [
            f"Namespace {name} does not exist, and no manifest makes it. It is taken to be new."
            for name in self.ends.around.absent
            if Ref("Namespace", "", name) not in self._pruned
        ]
        return found + self._one_by_one(later)

    def _surround(self, passive: Sequence[Manifest], pruned: Collection[Ref]) -> None:
        around = Surroundings(passive, self._all, self._before, self._now, pruned)
        self.ends = Ends([around.snapshot], around, self._now, self._options)

    def _settle(self, manifest: Manifest) -> WorkloadForecast | None:
        return self._obstacles.settle(manifest, self.ends.around, self.after)

    def _one_by_one(self, manifests: Sequence[Manifest]) -> list[WorkloadForecast]:
        found = []
        for manifest in manifests:
            settled = self._settle(manifest)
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

    def _forecast(
        self,
        manifests: Sequence[Manifest],
        effort: Effort = Effort.USUAL,
        later: Sequence[Manifest] = (),
    ) -> tuple[list[WorkloadForecast], Trial | None]:
        good_ends, bad_ends = self.ends.split_for(manifests)
        play = partial(
            Change,
            around=self.ends.around,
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
            if good_ends and bad_ends:
                found[-1] = after_some(found[-1])
            if judged.fails and found[-1].causes:
                played = Played(change, play, self.ends, later)
                found[-1] = self._fixer.with_fixes(found[-1], played)
            found[-1] = self._obstacles.with_its_needs(found[-1], change, self.after)
        found += change.victims
        return found, change.trial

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

    def _with_warnings(self, found: WorkloadForecast) -> WorkloadForecast:
        subject = self.after.lookup(found.subject)
        if not isinstance(subject, Workload) or found.verdict is not Verdict.FITS:
            return found
        state, had = WorkloadState(self.after, subject), pods_of(self.ends.around.snapshot, subject)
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
