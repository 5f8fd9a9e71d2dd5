"""Applies a manifest that makes pods. Its controller has then noted a new revision, and no more."""

from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from diagnosis.forecast.manifest import Manifest, next_run
from diagnosis.forecast.sidecars import Sidecars, sidecars_for
from diagnosis.forecast.surroundings import stored
from diagnosis.model.doubts import Doubt
from diagnosis.model.kinds import KINDS
from diagnosis.model.meta import Meta, Object, Owner, Ref
from diagnosis.model.pod import Pod, Template
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import (
    ControllerRevision,
    CronJob,
    ReplicaSet,
    RevisionAnnotations,
    RevisionData,
    RevisionMeta,
    RevisionSpec,
    RollingUpdate,
    Workload,
    WorkloadSpec,
    WorkloadStatus,
)
from diagnosis.scheduling.admission.defaults import with_defaults, with_label_keys
from diagnosis.simulation.rest import FORESEEN
from diagnosis.templates.changes import changes, starts_a_rollout
from diagnosis.wording import listing
from diagnosis.workloads.adapters import adapter_for
from diagnosis.workloads.managers import autoscaler_of
from diagnosis.workloads.revisions import Revision
from diagnosis.workloads.state import WorkloadState


class MayRollOut(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return (
            "a snapshot has no env values, commands or annotations, so it cannot show whether this"
            " manifest starts a rollout"
        )


class MayGetSidecars(Doubt, frozen=True):
    names: list[str]

    @property
    def message(self) -> str:
        return f"its pods may be given {listing(self.names)}, as the others in its namespace were"


@dataclass
class Applied:
    manifest: Manifest
    ref: Ref
    put: list[Object] = field(default_factory=list)
    delete: list[Ref] = field(default_factory=list)
    # What was assumed for the worse, and may not be so.
    guess: Doubt | None = None
    sidecars: Sidecars = Sidecars()  # noqa: RUF009
    # Whether the API would make someone delete the old object first.
    recreated: bool = False


def lookalike_revisions(manifest: Manifest, snapshot: Snapshot) -> list[Ref]:
    """Name the live objects whose template may be the manifest's, as far as a snapshot shows."""
    live = snapshot.lookup(manifest.obj.ref)
    if isinstance(live, CronJob):
        template = live.spec.job_template.spec.template
        return [] if starts_a_rollout(manifest.spec.template, template) else [live.ref]
    if not isinstance(live, Workload):
        return []
    state = WorkloadState(snapshot, live)
    history, known = state.history, {live.ref: live.spec.template}
    earlier = [r for r in history.revisions[:-1] if history.pods(r)]
    # A template that was set during a pause has no revision yet, and starts its rollout now.
    resumes = live.spec.paused and not manifest.spec.paused
    if resumes and history.current and changes(history.current.template, live.spec.template):
        known, earlier = {}, [*earlier, history.current]
    known |= {r.source.ref: r.template for r in earlier}
    return [
        ref for ref, each in known.items() if not starts_a_rollout(manifest.spec.template, each)
    ]


def is_as_it_runs(manifest: Manifest, snapshot: Snapshot) -> bool:
    """Whether it asks for the same pods as the live workload, as far as the snapshot shows."""
    ref = manifest.obj.ref
    if not manifest.makes_pods or manifest.hook or not manifest.same_template.get(ref, True):
        return False
    live = snapshot.lookup(ref)
    if not live or ref not in lookalike_revisions(manifest, snapshot):
        return False
    state = WorkloadState(snapshot, next_run(live))
    new, old = (
        (each.replicas, each.parallelism, each.paused, each.suspend)
        for each in (_as_stored(manifest, state, snapshot), state.workload.spec)
    )
    resumes = isinstance(live, CronJob) and live.spec.suspend
    return new == old and not resumes


def is_edited(manifest: Manifest, snapshot: Snapshot) -> bool:
    return not (manifest.is_in_base or is_as_it_runs(manifest, snapshot))


def apply(manifest: Manifest, snapshot: Snapshot, now: datetime, *, worst: bool) -> Applied:
    """With `worst`, what cannot be known is taken to need more room. Otherwise it is not."""
    subject = manifest.subject
    applied, live = Applied(manifest, subject.ref), snapshot.lookup(subject.ref)
    state = WorkloadState(snapshot, live) if live else None
    if state and state.adapter.fixed_template:
        alike = not starts_a_rollout(manifest.spec.template, state.workload.spec.template)
        if not manifest.hook and alike and manifest.same_template.get(state.ref, True):
            return applied
        applied.recreated = not manifest.hook
        applied.delete = [state.ref, *(each.ref for each in state.pods)]
    spec = _as_stored(manifest, state, snapshot)
    if applied.delete or not (state and state.pods):
        found = sidecars_for(spec.template, subject.namespace, snapshot)
        if found.names and (found.certain or worst):
            applied.sidecars, spec = found, replace(spec, template=found.added_to(spec.template))
            applied.guess = None if found.certain else MayGetSidecars(found.names)
    if isinstance(subject, Pod):
        applied.put = [_admitted(subject, spec.template, snapshot, now)]
        return applied
    workload = stored(replace(subject, spec=spec), snapshot, now)
    assert isinstance(workload, Workload)
    if applied.delete:
        workload = replace(
            workload, metadata=replace(workload.metadata, uid=FORESEEN), status=WorkloadStatus()
        )
    applied.put = [workload]
    if adapter_for(subject.kind).revision_type:
        _note_revision(applied, workload, state, now, worst=worst)
    return applied


def _as_stored(manifest: Manifest, state: WorkloadState | None, snapshot: Snapshot) -> WorkloadSpec:
    spec, live = manifest.spec, state.workload.spec if state else None
    replicas = live.replicas if live and not manifest.states_replicas else spec.replicas
    # It leaves alone a workload that was scaled to zero.
    if replicas and (autoscaler := autoscaler_of(snapshot, manifest.subject)):
        replicas = max(min(replicas, autoscaler.spec.max_replicas), autoscaler.spec.min_replicas)
    strategy = spec.update_strategy
    strategy = replace(strategy, rolling_update=strategy.rolling_update or RollingUpdate())
    return replace(spec, replicas=replicas, update_strategy=strategy)


def _admitted(stated: Pod, template: Template, snapshot: Snapshot, now: datetime) -> Pod:
    spec = with_label_keys(with_defaults(template.spec, stated.namespace, snapshot), stated.labels)
    return Pod(
        Meta(stated.name, stated.namespace, FORESEEN, labels=stated.labels, creation_timestamp=now),
        spec,
    )


def _note_revision(
    applied: Applied, workload: Workload, state: WorkloadState | None, now: datetime, *, worst: bool
) -> None:
    manifest, history = applied.manifest, state.history if state else None
    number = history.current.number + 1 if history and history.current else 1
    for ref in lookalike_revisions(manifest, state.snapshot) if state and state.pods else ():
        same = manifest.same_template.get(ref)
        if same is None and worst:
            applied.guess = MayRollOut()
        elif same is not False:
            assert history and state
            earlier = next((r for r in history.revisions if r.source.ref == ref), None)
            template = earlier.template if earlier else state.workload.spec.template
            applied.put = [replace(workload, spec=replace(workload.spec, template=template))]
            applied.put += [_renumbered(earlier, number)] if earlier else []
            applied.guess = None
            return
    applied.put.append(_revision(workload, number, now))


def _renumbered(revision: Revision, number: int) -> Object:
    """A template that returns gets its old revision back, with the pods that it still has."""
    source = revision.source
    if isinstance(source, ControllerRevision):
        return replace(source, revision=number)
    noted = replace(source.metadata.annotations, revision=str(number))
    return replace(source, metadata=replace(source.metadata, annotations=noted))


def _revision(workload: Workload, number: int, now: datetime) -> Object:
    adapter, name = adapter_for(workload.kind), f"{workload.name}-next-{number}"
    version = KINDS[workload.kind].api_version
    metadata = RevisionMeta(
        name,
        workload.namespace,
        FORESEEN,
        labels={adapter.revision_label: name},
        annotations=RevisionAnnotations(revision=str(number)),
        owner_references=(
            Owner(workload.kind, workload.name, version, workload.metadata.uid, True),
        ),
        creation_timestamp=now,
    )
    template = workload.spec.template
    if adapter.revision_type is ReplicaSet:
        return ReplicaSet(metadata, WorkloadSpec(template, workload.spec.selector, replicas=0))
    return ControllerRevision(metadata, number, RevisionData(RevisionSpec(template)))
