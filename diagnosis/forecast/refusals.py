"""What the API server refuses in a manifest itself, so that no pod comes of it."""

from collections.abc import Iterator

from msgspec.structs import replace

from diagnosis.causes.cause import Cause, Explanation
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.needs import mounts_in, unquoted_values
from diagnosis.model.codes import Code
from diagnosis.model.kinds import KINDS
from diagnosis.model.meta import Object, Ref
from diagnosis.model.policy import Namespace, PriorityClass, ResourceQuota
from diagnosis.model.quantity import is_countable, spell
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import ClaimTemplate, PersistentVolumeClaim, StorageClass
from diagnosis.model.workload import StatefulSet, Workload
from diagnosis.scheduling.admission.pod_security import ENFORCE
from diagnosis.scheduling.admission.quota import QuotaUsage
from diagnosis.simulation.json_patch import POD_SPEC, Path
from diagnosis.wording import listing
from diagnosis.workloads.adapters import adapter_for

_LEVELS = ("privileged", "baseline", "restricted")


class Invalid(Cause, frozen=True):
    CODE = Code.ADMISSION
    path: Path
    why: str

    def failure(self) -> str:
        return "The API server would refuse the manifest."

    def explain(self) -> Explanation:
        return Explanation(f"The API server would refuse it: {self.why}.")


def invalid(manifest: Manifest, snapshot: Snapshot) -> Invalid | None:
    if manifest.makes_pods:
        return next(_faults(manifest, snapshot), None)
    live = None if manifest.hook else snapshot.lookup(manifest.obj.ref)
    return next(_refused_updates(manifest.obj, live, snapshot), None)


def _refused_updates(obj: Object, live: Object | None, snapshot: Snapshot) -> Iterator[Invalid]:
    """A field that is not stated keeps its value."""
    fixed: dict[Path, tuple[object, object]] = {}
    match obj, live:
        case PersistentVolumeClaim(spec=new) as claim, PersistentVolumeClaim(spec=old) as existing:
            if new.storage_class_name is not None and old.storage_class_name is not None:
                fixed["spec", "storageClassName"] = new.storage_class_name, old.storage_class_name
            modes = (" and ".join(sorted(each)) for each in (new.access_modes, old.access_modes))
            fixed["spec", "accessModes"] = (
                (next(modes), next(modes)) if new.access_modes else (0, 0)
            )
            fixed["spec", "volumeMode"] = new.volume_mode, old.volume_mode
            if new.volume_name and old.volume_name:
                fixed["spec", "volumeName"] = new.volume_name, old.volume_name
            yield from _refused_resize(claim, existing, snapshot)
        case StorageClass() as stated, StorageClass() as present:
            fixed["provisioner",] = stated.provisioner, present.provisioner
            fixed["volumeBindingMode",] = stated.volume_binding_mode, present.volume_binding_mode
        case Namespace(), _ if (level := obj.labels.get(ENFORCE, _LEVELS[0])) not in _LEVELS:
            why = f"the PodSecurity level must be {listing(_LEVELS, last='or')}, and not {level}"
            yield Invalid(("metadata", "labels"), why)
        case PriorityClass(value=value), PriorityClass(value=current):
            fixed["value",] = value, current
    for path, (wanted, has) in fixed.items():
        if wanted != has:
            change = f"from {has or 'none'} to {wanted or 'none'}"
            yield Invalid(
                path, f"the {path[-1]} of an existing {obj.kind} cannot change ({change})"
            )


def _refused_resize(
    claim: PersistentVolumeClaim, live: PersistentVolumeClaim, snapshot: Snapshot
) -> Iterator[Invalid]:
    if not claim.size or claim.size == live.size or claim.class_name not in ("", live.class_name):
        return
    path = ("spec", "resources", "requests", "storage")
    kind = snapshot.get(StorageClass, "", live.class_name)
    if not live.spec.volume_name:
        yield Invalid(path, "the size of a claim cannot change before it is bound")
    elif claim.size < live.size:
        yield Invalid(path, f"a claim cannot shrink, and it has {spell('storage', live.size)}")
    elif kind and kind.allow_volume_expansion is False:
        yield Invalid(path, f"StorageClass {kind.name} does not set allowVolumeExpansion")
    else:
        usage = QuotaUsage(claim.namespace, snapshot)
        usage.charge_claims([live], -1)
        for over in usage.claim_refusals(
            [replace(claim, spec=replace(live.spec, resources=claim.spec.resources))]
        ):
            yield Invalid(path, f"it would exceed {over.entry} of ResourceQuota {over.quota}")


def _faults(manifest: Manifest, snapshot: Snapshot) -> Iterator[Invalid]:
    spec, live = manifest.spec, snapshot.lookup(manifest.obj.ref)
    groups = {
        "containers": spec.template.spec.containers,
        "initContainers": spec.template.spec.init_containers,
    }
    for group, containers in groups.items():
        for index, container in enumerate(containers):
            for name, request in container.resources.requests.items():
                limit = container.resources.limits.get(name)
                path = (*POD_SPEC, group, index, "resources", "requests", name)
                asks = f"container {container.name} requests {request} {name}"
                if limit and request.milli > limit.milli:
                    yield Invalid(path, f"{asks}, which is above its limit of {limit}")
                elif is_countable(name) and "kubernetes.io/" not in name and request != limit:
                    yield Invalid(path, f"{asks}, and so needs a limit of the same")
    yield from _faults_beyond_the_model(manifest)
    if not adapter_for(manifest.subject.kind).revision_type:
        return
    if not (spec.selector and spec.selector.matches(spec.template.metadata.labels)):
        yield Invalid(("spec", "selector"), "its selector must match its template's labels")
    rolling = spec.strategy.rolling_update
    if rolling and {rolling.max_surge, rolling.max_unavailable} <= {0, "0%"}:
        path = ("spec", "strategy", "rollingUpdate")
        yield Invalid(path, "maxSurge and maxUnavailable cannot both be 0")
    if not isinstance(live, Workload) or manifest.hook:
        return
    fixed = {"selector": spec.selector == live.spec.selector}
    if isinstance(live, StatefulSet):
        fixed["podManagementPolicy"] = spec.pod_management_policy == live.spec.pod_management_policy
        # Earlier snapshots lack it.
        fixed["serviceName"] = live.spec.service_name in ("", spec.service_name)
        new, old = ([*map(_essence, each.volume_claim_templates)] for each in (spec, live.spec))
        fixed["volumeClaimTemplates"] = new == old
    for name in (name for name, same in fixed.items() if not same):
        yield Invalid(("spec", name), f"the {name} of an existing {live.kind} cannot change")


def _faults_beyond_the_model(manifest: Manifest) -> Iterator[Invalid]:
    spec, written, kind = manifest.spec, manifest.written, manifest.obj.kind
    ends = adapter_for(manifest.subject.kind).runs_to_completion
    allowed = ["OnFailure", "Never"] if ends else ["Always"]
    if written and kind != "Pod" and (written.get("restartPolicy") or "Always") not in allowed:
        why = f"the restartPolicy of a {kind}'s pods must be {listing(allowed, last='or')}"
        yield Invalid((*POD_SPEC, "restartPolicy"), why)
    for name, path in unquoted_values(written):
        yield Invalid(path, f"the value of the env variable {name} must be text: put it in quotes")
    volumes = [each.name for each in spec.template.spec.volumes]
    volumes += [each.metadata.name for each in spec.volume_claim_templates]
    for name, path in mounts_in(written):
        if name not in volumes:
            yield Invalid(
                path, f"a container mounts {name}, and the pod has no volume of that name"
            )


def _essence(template: ClaimTemplate) -> object:
    return template.metadata.name, template.spec


def over_object_quota(manifest: Manifest, snapshot: Snapshot, added: set[Ref]) -> Invalid | None:
    """`added` has the new objects so far. This one joins them."""
    obj, kind = manifest.obj, KINDS[manifest.obj.kind]
    if snapshot.lookup(obj.ref) or obj.ref in added:
        return None
    entry = f"count/{kind.plural}.{kind.group}"
    for quota in snapshot.all(ResourceQuota, obj.namespace):
        if not (hard := quota.spec.hard.get(entry)):
            continue
        coming = [e for e in added if e[:2] == obj.ref[:2] and not snapshot.lookup(e)]
        used = len(snapshot.all(kind.type, obj.namespace)) + len(coming)
        if used * 1000 >= hard.milli:
            why = f"ResourceQuota {quota.name} limits {entry} to {hard}, with {used} in use"
            return Invalid(("metadata", "name"), why)
    added.add(obj.ref)
    return None
