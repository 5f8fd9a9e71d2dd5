"""The remedies of a forecast: fields to change in a manifest, and nodes to add."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace as changed

from msgspec.structs import replace

from diagnosis.causes.addons.autoscalers.scaling import FullGroup
from diagnosis.causes.creating.not_created import PredictedRefusal
from diagnosis.culprits.capacity import capacity
from diagnosis.culprits.lost_nodes import lost_nodes
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.result import FieldChange, Fix, WorkloadForecast
from diagnosis.forecast.stalls import Because, Stall
from diagnosis.forecast.workloads import Applied
from diagnosis.model.codes import Code
from diagnosis.model.doubts import Doubt
from diagnosis.model.meta import Ref
from diagnosis.model.pod import REQUIRED
from diagnosis.model.selectors import ZONE
from diagnosis.model.snapshot import Snapshot
from diagnosis.remedies.advice import WORK, advise
from diagnosis.remedies.blocker_fixes import proposals_for
from diagnosis.remedies.plan import Cost, Plan
from diagnosis.remedies.remedy import Remedy
from diagnosis.remedies.rendering import rendered
from diagnosis.remedies.room import add_room
from diagnosis.scheduling.admission.refusals import MissingClass
from diagnosis.scheduling.blockers import ClaimUnbound, NoVolume
from diagnosis.scheduling.node_roles import pool_of
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.edited import EditedWorkload
from diagnosis.simulation.edits import AddNode, Edit, RaiseQuota, RemedyKind, SetResources, SpecEdit
from diagnosis.simulation.json_patch import POD_SPEC, Op, Path
from diagnosis.simulation.policy import Footprint
from diagnosis.wording import continued, listing, sentence
from diagnosis.workloads.managers import autoscaler_of
from diagnosis.workloads.state import WorkloadState

# Tries a corrected manifest and further edits from today's state. It returns None if the workload
# would still not fit, and otherwise the doubts.
Prover = Callable[[Manifest, Sequence[Edit]], list[Doubt] | None]

_FIELDS: dict[Code, Path] = {
    Code.NODE_SELECTOR: ("nodeSelector",),
    Code.NODE_AFFINITY: ("affinity", "nodeAffinity", REQUIRED),
    Code.POD_AFFINITY: ("affinity", "podAffinity", REQUIRED),
    Code.POD_ANTI_AFFINITY: ("affinity", "podAntiAffinity", REQUIRED),
    Code.TOPOLOGY_SPREAD: ("topologySpreadConstraints",),
    Code.TAINT: ("tolerations",),
    Code.DEVICE_CLAIM: ("resourceClaims",),
    Code.SCHEDULING_GATE: ("schedulingGates",),
    Code.NO_SCHEDULER: ("schedulerName",),
}
_CLASS = ("spec", "storageClassName")
_SIZES = (Code.INSUFFICIENT_RESOURCE, Code.RESOURCE_NOT_ADVERTISED, Code.QUOTA, Code.LIMIT_RANGE)
_VOLUMES = (
    Code.PVC_MISSING, Code.PVC_UNBOUND, Code.NO_MATCHING_VOLUME, Code.VOLUME_NODE_CONFLICT,
    Code.VOLUME_IN_USE, Code.VOLUME_LIMIT, Code.VOLUME_DRIVER,
)  # fmt: skip


def field_name(path: Path) -> str:
    parts = (f"[{p}]" if isinstance(p, int) else f'["{p}"]' if "." in p else f".{p}" for p in path)
    return "".join(parts).removeprefix(".")


def point_at_fault(manifest: Manifest, stall: Stall, others: Mapping[Ref, Manifest]) -> Fix | None:
    """Guess from the first cause, for where no edit is known."""
    pod, cause = stall.assessment.pod, stall.assessment.causes[0]
    if pod and cause.code in (Code.PVC_UNBOUND, Code.NO_MATCHING_VOLUME):
        for name in _claims_at_fault(stall):
            ref = Ref("PersistentVolumeClaim", pod.namespace, name)
            if ref in others:
                return pointer(others[ref], _CLASS)
            for index, template in enumerate(manifest.spec.volume_claim_templates):
                if name == template.name_for(pod.name):
                    return pointer(manifest, ("spec", "volumeClaimTemplates", index, *_CLASS))
    # Pods like those that run are not too large, but too many.
    if cause.code in _SIZES and manifest.same_template.get(manifest.obj.ref):
        scaler = autoscaler_of(stall.situation.snapshot, manifest.subject)
        if scaler and scaler.ref in others and manifest.spec.replicas < scaler.spec.min_replicas:
            return pointer(others[scaler.ref], ("spec", "minReplicas"))
        if manifest.states_replicas and any(each.ready for each in stall.situation.pods):
            return pointer(manifest, ("spec", "replicas"))
    path = _field_at_fault(manifest, stall)
    return pointer(manifest, path) if path else None


def _claims_at_fault(stall: Stall) -> list[str]:
    """Others may be unbound too, and only wait for the pod to get a node."""
    verdicts = stall.assessment.verdicts
    blockers = verdicts.blockers[verdicts.ranks[0].name] if verdicts and verdicts.ranks else ()
    return [each.claim for each in blockers if isinstance(each, ClaimUnbound | NoVolume)]


def _field_at_fault(manifest: Manifest, stall: Stall) -> Path | None:
    cause, spec = stall.assessment.causes[0], manifest.spec
    containers = list(enumerate(spec.template.spec.containers))
    if isinstance(cause, PredictedRefusal) and isinstance(cause.fault, MissingClass):
        return (*POD_SPEC, f"{continued(cause.fault.kind)}Name")
    if cause.code in _SIZES and containers:

        def size(index: int) -> int:
            stated = containers[index][1].resources
            found = (stated.limits | stated.requests).get(cause.topic)
            return found.milli if found else 0

        return (*POD_SPEC, "containers", max(range(len(containers)), key=size), "resources")
    if cause.code is Code.HOST_PORT:
        holding = (i for i, each in containers if any(port.host_port for port in each.ports))
        return (*POD_SPEC, "containers", next(holding, 0), "ports")
    if cause.code in _VOLUMES:
        return (
            ("spec", "volumeClaimTemplates")
            if spec.volume_claim_templates
            else (*POD_SPEC, "volumes")
        )
    return (*POD_SPEC, *_FIELDS[cause.code]) if cause.code in _FIELDS else None


def pointer(manifest: Manifest, path: Path, title: str = "") -> Fix:
    path = manifest.path_of(path)
    short = next(str(p) for p in reversed(path) if p != REQUIRED)
    name, look = field_name(path), in_words(title or f"Look at its {short}")
    return Fix(look.remedy, [FieldChange(manifest.locate(path), name, name)])


def in_words(title: str) -> Fix:
    kinds = [RemedyKind.INSPECT]
    return Fix(Remedy(title, kinds, [], False, "", footprint=Footprint(kinds)))


def for_manifest(
    applied: Applied, stall: Stall, prove: Prover, others: Mapping[Ref, Manifest], budget: Budget
) -> Iterator[Fix]:
    """They are found where it has stalled, and then proved from the start."""
    remedies = advise(stall.situation, stall.assessment, [], budget).remedies
    if all(
        each.tradeoff or not any(isinstance(e, SpecEdit) for e in each.edits) for each in remedies
    ):
        remedies = [*_typos(stall), *remedies]
    for remedy in remedies:
        if remedy.only_inspects or _resizes(remedy, applied.sidecars.names):
            continue
        if not remedy.edits or RemedyKind.ADD_CAPACITY in remedy.kinds:
            yield Fix(remedy)
            continue
        manifest, ops = _edited(applied, remedy.edits)
        doubts = prove(manifest, [each for each in remedy.edits if not isinstance(each, SpecEdit)])
        if doubts is None and remedy.fits:
            continue
        if doubts is not None:
            unproved = sentence(doubts[0].message) if doubts else ""
            if doubts or remedy.verified or not remedy.fits:
                remedy = replace(
                    remedy, verified=not doubts, fits=not doubts, unproved=unproved, provable=True
                )
        fields = [_change(manifest, op._replace(path=manifest.path_of(op.path))) for op in ops]
        for edit in remedy.edits:
            if isinstance(edit, RaiseQuota) and (quota := others.get(edit.quota)):
                raised = (Op("add", ("spec", "hard", k), str(v)) for k, v in edit.hard.items())
                fields += [_change(quota, op) for op in raised]
                # The quota is in the same change, so its manager is what will apply this.
                unproved = "" if remedy.fits else remedy.unproved
                remedy = replace(remedy, commands=[], verified=remedy.fits, unproved=unproved)
        yield Fix(remedy, fields)


def _typos(stall: Stall) -> Iterator[Remedy]:
    """A typo is worth correcting before the merge, even if the pods would then lack room."""
    if not (verdicts := stall.assessment.verdicts) or not verdicts.ranks:
        return
    node, plan = verdicts.snapshot.nodes[verdicts.ranks[0].name], Plan(stall.situation)
    for blocker in verdicts.blockers[node.name]:
        for proposal in proposals_for(blocker, plan, verdicts.pod, [node], stall.outcome):
            plan = plan.plus(proposal) if proposal.cost is Cost.TYPO else plan
    if plan.edits and plan.is_allowed:
        yield rendered(plan, [Because("this alone is not enough for all its pods")])


def _resizes(remedy: Remedy, containers: list[str]) -> bool:
    sizes = (each for each in remedy.edits if isinstance(each, SetResources))
    return any(name in containers for each in sizes for name, _ in each.values)


def _edited(applied: Applied, edits: Sequence[Edit]) -> tuple[Manifest, list[Op]]:
    manifest, subject = applied.manifest, applied.manifest.subject
    edited = EditedWorkload(WorkloadState(Snapshot.of([subject]), subject), edits)
    scales = any(op.path == ("spec", "replicas") for op in edited.ops)
    corrected = manifest.with_spec(edited.workload.spec)
    corrected = changed(corrected, states_replicas=manifest.states_replicas or scales)
    return corrected, [op for op in edited.ops if op.op != "test"]


def _change(manifest: Manifest, op: Op) -> FieldChange:
    path, value = op.path, op.value
    # A patch creates the parents that are missing, and a person wants to know the field.
    while isinstance(value, dict) and len(value) == 1 and path[-1] != "-":
        ((key, value),) = value.items()
        path = (*path, key)
    appends = path[-1] == "-"
    path = path[:-1] if appends else path
    name, text = field_name(path), json.dumps(value)
    message = f"add {text} to {name}" if appends else f"set {name} to {text}"
    return FieldChange(
        manifest.locate(path), name, f"remove {name}" if op.op == "remove" else message
    )


def more_room(stall: Stall, budget: Budget) -> tuple[list[Fix], str]:
    """Return the capacity that would mend a stall, or else why none can."""
    situation, assessment = stall.situation, stall.assessment
    if not (verdicts := assessment.refused):
        return [], ""
    culprit = lost_nodes(situation, assessment) or capacity(verdicts.intended, verdicts.pod)
    found = add_room(situation, replace(assessment, culprit=culprit), Budget(WORK, budget))
    if not isinstance(found, Remedy):
        return [], found
    if situation.options.policy.forbids(found.footprint):
        return [], ""
    obstacle = assessment.scaling.obstacle if assessment.scaling else None
    like = (situation.snapshot.nodes[e.model.like] for e in found.edits if isinstance(e, AddNode))
    where = sorted({f"{pool_of(node)}/{node.labels.get(ZONE)}" for node in like})
    if obstacle and found.new_nodes:
        where = [obstacle.name if isinstance(obstacle, FullGroup) else obstacle.pool.name]
    return [Fix(found, room_in=tuple(where))], ""


def with_one_amount_of_room(found: list[WorkloadForecast]) -> list[WorkloadForecast]:
    """Each workload counts the nodes of a pool for itself. The largest count serves them all."""

    counted = (fix for each in found for fix in each.fixes if fix.room_in)
    largest = {fix.room_in: fix for fix in sorted(counted, key=lambda fix: fix.remedy.new_nodes)}
    return [replace(e, fixes=[largest.get(fix.room_in, fix) for fix in e.fixes]) for e in found]


def spread_past_outages(stall: Stall) -> list[Fix]:
    """By default, a spread rule goes on counting a zone whose nodes take no pods."""
    pod, causes, kinds = stall.assessment.pod, stall.assessment.causes, [RemedyKind.EDIT_PLACEMENT]
    if not (pod and causes and causes[0].code is Code.TOPOLOGY_SPREAD):
        return []
    rules = pod.spec.topology_spread_constraints
    keys = [r.topology_key for r in rules if r.is_hard and r.node_taints_policy != "Honor"]
    footprint = Footprint(kinds, [pod.namespace], keys)
    if not keys or stall.situation.options.policy.forbids(footprint):
        return []
    title = f"Set nodeTaintsPolicy: Honor in its spread rule over {listing(keys)}"
    risk = "The rule then passes over tainted nodes, so its pods may end less evenly spread."
    unproved = "To prove it, give the changed manifest to whypending check with the same nodes."
    return [Fix(Remedy(title, kinds, [], False, risk, unproved, footprint=footprint))]
