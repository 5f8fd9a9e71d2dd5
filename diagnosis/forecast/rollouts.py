"""The forecast for one step of a change: its manifests are applied together, and played out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from diagnosis.forecast.change import Change, progress
from diagnosis.forecast.ends import Ends, after_some
from diagnosis.forecast.manifest import Manifest, Phase
from diagnosis.forecast.obstacles import Obstacles
from diagnosis.forecast.proofs import Played
from diagnosis.forecast.result import Verdict, WorkloadForecast
from diagnosis.forecast.trial import Effort
from diagnosis.forecast.verdicts import Judged
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.remedies.proof import TooLarge
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import Edit
from diagnosis.simulation.other_pods import others_waiting
from diagnosis.wording import joined, sentence
from diagnosis.workloads.managers import autoscaler_of


@dataclass
class Rollouts:
    starts: Ends
    # Those of the whole change.
    stated: Mapping[Ref, Manifest]
    obstacles: Obstacles
    with_fixes: Callable[[WorkloadForecast, Played], WorkloadForecast]
    holds_up_waves: bool

    def forecast(
        self,
        manifests: Sequence[Manifest],
        budget: Budget,
        effort: Effort,
        steps: int,
        edits: Sequence[Edit],
    ) -> tuple[list[WorkloadForecast], Ends]:
        """Also return where it ends. The work for orders is shared among this many `steps`."""
        starts, (good, bad) = self.starts, self.starts.split_for(manifests, edits)
        start = bad[0].start if bad else starts.snapshots[0]
        play = partial(
            Change,
            around=starts.around,
            snapshot=start,
            now=starts.now,
            options=starts.options,
            edits=edits,
            effort=effort,
            shared_by=steps,
        )
        try:
            worst = change = play(manifests, budget=budget)
            is_guessed = any(each.guess for each in worst.applied.values())
            if is_guessed and any(each.bad for each in worst.judged.values()):
                change = play(manifests, budget=budget, worst=False)
        except Exhausted:
            return [*map(_too_large, manifests)], starts
        found = []
        for ref, judged in change.judged.items():
            sticks = [each.change for each in bad if each.change.judged[ref].bad]
            if sticks and not worst.judged[ref].bad:
                one = after_some(self._describe(sticks[0], ref))
            else:
                one = self._judge(change, worst, ref)
                one = after_some(one) if 0 < len(sticks) < len(good) + len(bad) else one
            if judged.fails and one.causes:
                one = self.with_fixes(one, Played(change, play, starts))
            found.append(self.obstacles.with_its_needs(one, change, start))
        # A later step may depend on the steps before this one too.
        others = [each.change for each in good if each.start is not start]
        kept = others if effort is Effort.THOROUGH else []
        return found + change.victims, starts.after([change, *kept])

    def _judge(self, change: Change, worst: Change, ref: Ref) -> WorkloadForecast:
        """`worst` is the same change, with all that cannot be known taken for the worse."""
        if worst is change or change.judged[ref].fails or not worst.judged[ref].bad:
            return self._describe(change, ref)
        found = self._describe(worst, ref)
        if worst.judged[ref].needs_nodes:
            return found
        guesses = (each.guess for each in (worst.applied[ref], *worst.applied.values()))
        guess = next(filter(None, guesses)).message
        summary = f"We cannot be sure: {guess}. If so: {found.summary}"
        return replace(found, verdict=Verdict.UNKNOWN, summary=summary, unchecked=[sentence(guess)])

    def _describe(self, change: Change, ref: Ref) -> WorkloadForecast:
        applied, judged = change.applied[ref], change.judged[ref]
        found = judged.forecast(ref, progress(judged, applied.manifest))
        must_go = f"The API does not let an existing {ref.kind} change like this: delete it first."
        warnings = [*found.warnings, *([must_go] if applied.recreated else [])]
        summary = found.summary
        if judged.fails:
            raised = self._raised_by_autoscaler(applied.manifest, judged)
            summary = joined(summary, raised, _overtaken_by(judged), self._turn(applied.manifest))
        return replace(found, summary=summary, warnings=warnings, place=applied.manifest.locate(()))

    def _turn(self, manifest: Manifest) -> str:
        if manifest.hook in manifest.repeats:
            return "This hook runs twice, and this is its second run."
        if self.holds_up_waves and manifest.phase is Phase.TOGETHER:
            return "Argo CD would wait for it, and not start the later sync waves."
        return ""

    def _raised_by_autoscaler(self, manifest: Manifest, judged: Judged) -> str:
        hpa, wanted = autoscaler_of(judged.trial.start, manifest.subject), judged.shown.wanted
        if not (hpa and manifest.spec.replicas < wanted == hpa.spec.min_replicas):
            return ""
        stated = self.stated.get(hpa.ref)
        where = f" ({stated.locate(('spec', 'minReplicas'))})" if stated else ""
        return f"The {wanted} comes from minReplicas of HorizontalPodAutoscaler {hpa.name}{where}."


def _too_large(manifest: Manifest) -> WorkloadForecast:
    why, place = sentence(TooLarge().message), manifest.locate(())
    return WorkloadForecast(manifest.obj.ref, Verdict.UNKNOWN, why, unchecked=[why], place=place)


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
