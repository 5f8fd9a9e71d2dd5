"""What settles a manifest's verdict with no simulation: a refusal, or something that it lacks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from diagnosis.causes.cause import MOST_DESCRIBED, Cause
from diagnosis.causes.creating.not_created import predicted
from diagnosis.forecast import fixes
from diagnosis.forecast.change import Change
from diagnosis.forecast.levels import BreaksLevel, broken_level
from diagnosis.forecast.manifest import Manifest, Phase
from diagnosis.forecast.needs import Absence, Lack, Need, named_by
from diagnosis.forecast.refusals import invalid, over_object_quota
from diagnosis.forecast.result import Verdict, WorkloadForecast
from diagnosis.forecast.stalls import as_reported
from diagnosis.forecast.surroundings import Surroundings
from diagnosis.forecast.workloads import apply
from diagnosis.model.kueue import QUEUE_LABEL
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import PersistentVolumeClaim, StorageClass
from diagnosis.remedies.advice import MOST_REMEDIES
from diagnosis.scheduling.admission.quota import QuotaUsage
from diagnosis.scheduling.admission.refusals import admission_faults, has_accounts
from diagnosis.simulation.json_patch import POD_SPEC, Path
from diagnosis.wording import joined, listing


class Obstacles:
    def __init__(
        self,
        manifests: Mapping[Ref, Manifest],
        pruned: Collection[Ref],
        before: Snapshot,
        now: datetime,
    ) -> None:
        self._all, self._pruned, self._before, self._now = manifests, pruned, before, now
        self._added = set[Ref]()

    def settle(
        self, manifest: Manifest, around: Surroundings, snapshot: Snapshot
    ) -> WorkloadForecast | None:
        obj, spec, place = manifest.obj, manifest.spec, manifest.locate(())
        queue = obj.labels.get(QUEUE_LABEL) if obj.kind == "Job" else None
        if fault := invalid(manifest, snapshot) or over_object_quota(
            manifest, snapshot, self._added
        ):
            return refused(manifest, [fault], fault.path)
        if queue:
            why = f"Kueue must first admit it to queue {queue}, which is not simulated."
            return WorkloadForecast(obj.ref, Verdict.UNKNOWN, why, unchecked=[why], place=place)
        if manifest.is_suspended:
            return WorkloadForecast(
                obj.ref, Verdict.FITS, "It is suspended, so it makes no pods.", place=place
            )
        if lack := next(self._out_of_reach(manifest, snapshot), None):
            return refused(manifest, [lack], lack.need.path)
        for use in Pod(obj.metadata, spec.template.spec).claims():
            if over := around.refused.get((obj.namespace, use.name)):
                return refused(
                    manifest, predicted([*over]), ("spec", "template", "spec", "volumes")
                )
        if isinstance(obj, Pod):
            for pod in apply(manifest, snapshot, self._now, worst=False).put:
                assert isinstance(pod, Pod)
                usage = QuotaUsage(obj.namespace, snapshot)
                if faults := admission_faults(pod.spec, obj.namespace, snapshot, usage):
                    return refused(manifest, predicted(faults), POD_SPEC)
        return None

    def _out_of_reach(self, manifest: Manifest, snapshot: Snapshot) -> Iterator[Lack]:
        """Yield what its tool would not have made yet, or would delete it with."""
        home = Ref("Namespace", "", manifest.obj.namespace)
        if home in self._pruned and manifest.phase is not Phase.BEFORE:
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
            elif (
                maker and manifest.phase is Phase.TOGETHER and self._waits_in_vain(maker, snapshot)
            ):
                yield Lack(need, Absence.TOO_EARLY)

    def _waits_in_vain(self, stated: Manifest, snapshot: Snapshot) -> bool:
        """Whether it is a new claim that waits for a pod, and all its users are in later waves."""
        claim = snapshot.lookup(ref := stated.obj.ref)
        if not isinstance(claim, PersistentVolumeClaim) or stated.hook or claim.spec.volume_name:
            return False
        kind = snapshot.get(StorageClass, "", claim.class_name)
        users = (
            each
            for each in self._all.values()
            if each.makes_pods
            if any(n.ref == ref for n in named_by(each.spec.template.spec, each.obj.namespace))
        )
        is_waiting = bool(kind and kind.waits_for_pod and self._before.lacks(ref))
        return is_waiting and all(each.turn > stated.turn for each in users)

    def with_its_needs(
        self, found: WorkloadForecast, change: Change, snapshot: Snapshot
    ) -> WorkloadForecast:
        """Add what stops its pods and is not simulated: PodSecurity, ConfigMaps and Secrets."""
        applied, judged = change.applied[found.subject], change.judged[found.subject]
        manifest, outcome = applied.manifest, judged.shown
        is_new = any(isinstance(each, Pod) for each in applied.put)
        if not outcome.wanted or (judged.state.bare_pod and not is_new):
            return found
        starts_pods = is_new or outcome.created or outcome.faults
        if not starts_pods and any(pod.ready for pod in judged.state.pods):
            return found
        level = broken_level(manifest, outcome, snapshot) if starts_pods else None
        if causes := [*filter(None, [level]), *manifest.lacks]:
            path = level.path if level else manifest.lacks[0].need.path
            stopped = refused(manifest, causes, path)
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


def refused(manifest: Manifest, causes: Sequence[Cause], path: Path) -> WorkloadForecast:
    reported, first = as_reported(causes), causes[0]
    title = first.cure if isinstance(first, Lack | BreaksLevel) else ""
    fix, summary = fixes.pointer(manifest, path, title), reported[0].message
    return WorkloadForecast(
        manifest.obj.ref, Verdict.STUCK, summary, reported, [fix], place=fix.fields[0].place
    )
