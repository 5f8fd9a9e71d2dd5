"""Manifests that are applied at one time, and how far each of their rollouts gets."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from diagnosis.causes.situation import Options
from diagnosis.forecast.displaced import displaced
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.result import Verdict, WorkloadForecast
from diagnosis.forecast.stalls import Because
from diagnosis.forecast.surroundings import Surroundings
from diagnosis.forecast.trial import Effort, Trial
from diagnosis.forecast.verdicts import Judged
from diagnosis.forecast.workloads import Applied, apply
from diagnosis.model.doubts import Doubt
from diagnosis.model.pod import Pod
from diagnosis.model.policy import ServiceAccount
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import CronJob
from diagnosis.scheduling.admission.quota import QuotaUsage
from diagnosis.scheduling.admission.refusals import has_accounts
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.edits import Edit
from diagnosis.simulation.outcome import WorkloadOutcome
from diagnosis.wording import agree, count, joined


class Change:
    def __init__(
        self,
        manifests: Sequence[Manifest],
        around: Surroundings,
        snapshot: Snapshot,
        now: datetime,
        options: Options,
        budget: Budget,
        *,
        worst: bool = True,
        edits: Sequence[Edit] = (),
        effort: Effort = Effort.USUAL,
        shared_by: int = 1,
    ) -> None:
        applied = [apply(each, snapshot, now, worst=worst) for each in manifests]
        self.applied = {each.manifest.obj.ref: each for each in applied}
        gone = [ref for each in applied for ref in each.delete]
        start = snapshot.updated([obj for each in applied for obj in each.put], gone)
        usages = {ref.namespace: QuotaUsage(ref.namespace, start) for ref in self.applied}
        made = (obj for each in applied for obj in each.put)
        for sign, objects in ((-1, map(snapshot.lookup, gone)), (1, made)):
            for pod in (each for each in objects if isinstance(each, Pod) and not each.finished):
                usages[pod.namespace].charge(pod.spec, sign)
        start = start.updated(quota for usage in usages.values() for quota in usage.as_objects())
        subjects = [found for each in applied if (found := start.lookup(each.ref))]
        self.trial = Trial(
            start,
            subjects,
            now,
            budget,
            edits=edits,
            opened=around.opened,
            effort=effort,
            shared_by=shared_by,
        )
        self.judged = {
            ref: Judged(
                self.trial, each.ref, _is_done, now, options, _doubts(each, around, snapshot)
            )
            for ref, each in self.applied.items()
        }
        self._now, self._options = now, options

    def ends(self) -> list[Snapshot]:
        return self.trial.ends([o for each in self.judged.values() if each.grown for o in each.bad])

    @cached_property
    def victims(self) -> list[WorkloadForecast]:
        """The other workloads that preemption would leave short of pods."""
        found = (displaced(self.trial, ref, self._now, self._options) for ref in self.trial.victims)
        return [each for each in found if each.verdict is not Verdict.FITS]


def _is_done(outcome: WorkloadOutcome) -> bool:
    return outcome.fits


def _doubts(applied: Applied, around: Surroundings, snapshot: Snapshot) -> list[Doubt]:
    pod, namespace = (
        Pod(applied.manifest.obj.metadata, applied.manifest.spec.template.spec),
        applied.ref.namespace,
    )
    found = [*filter(None, (around.provisioned.get((namespace, use.name)) for use in pod.claims()))]
    account = pod.spec.service_account_name
    known = has_accounts(namespace, snapshot) or snapshot.get(ServiceAccount, namespace, account)
    in_use = (each.spec.service_account_name for each in snapshot.all(Pod, namespace))
    if not (known or account in ("", "default") or account in in_use):
        found.append(Because(f"ServiceAccounts were not read, and {account} may not exist"))
    return found


def progress(judged: Judged, manifest: Manifest) -> str:
    outcome, state = judged.shown, judged.state
    revision, pods = state.history.current, count(outcome.wanted, "pod")
    old = [r for r in outcome.placed if revision and r.revision != revision.label]
    rolls = any(map(state.history.is_old, state.pods))
    if not judged.bad:
        if not outcome.wanted:
            return "It wants no pods."
        if rolls and outcome.created:
            return f"Its rollout finishes, with {pods} on nodes."
        whose = "Each run's" if isinstance(manifest.obj, CronJob) else "Its"
        gets = agree(outcome.wanted, "gets a node", "get nodes")
        return (
            f"{whose} {pods} {gets}."
            if outcome.created or state.bare_pod
            else f"Its {pods} {agree(outcome.wanted, 'has a node', 'have nodes')}."
        )
    placed = len(outcome.placed) - len(old)
    if not rolls:
        if outcome.wanted == 1:
            return "Its pod would not get a node."
        return f"{f'Only {placed}' if placed else 'None'} of its {pods} would get a node."
    serving = sum(each.ready for each in old)
    return joined(
        f"Its rollout would stop at {placed} of {count(outcome.wanted, 'new pod')}.",
        f"{count(serving, 'old pod')} would keep serving."
        if serving
        else ("No pod would serve." if not placed else ""),
    )
