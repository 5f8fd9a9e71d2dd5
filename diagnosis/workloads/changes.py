"""How two pod templates differ in their images and in what bears on scheduling."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from diagnosis.model.pod import Container, PodAffinityTerm, PodSpec, Template, Volume
from diagnosis.model.quantity import Quantity
from diagnosis.workloads.revisions import TEMPLATE_HASH

_ROOM = ("insufficient-resource", "resource-not-advertised", "quota", "limit-range", "sandbox")
_PEERS = ("pod-affinity", "pod-anti-affinity", "topology-spread")
_TAINTS = ("taint", "node-cordoned", "node-not-ready", "node-pressure")
# What a pod can meet once a rule confines it to other nodes.
_CONFINED = (*_TAINTS, "volume-node-conflict", "insufficient-resource", "too-many-pods")
_VOLUMES = (
    "pvc-missing", "pvc-unbound", "no-matching-volume", "volume-node-conflict", "volume-in-use",
    "volume-limit", "volume-mount", "admission",
)  # fmt: skip


class Change(NamedTuple):
    field: str
    before: str | Quantity | None
    after: str | Quantity | None
    # The causes that it could have brought about, and the container that it is confined to.
    codes: tuple[str, ...]
    container: str = ""

    def __str__(self) -> str:
        return f"{self.field}: {self.before or 'none'} → {self.after or 'none'}"

    @property
    def phrase(self) -> str:
        """Finish the sentence "Revision 7 ..."."""
        before, after = self.before, self.after
        if before is None or after is None:
            return (
                f"set the {self.field} to {after}"
                if after
                else f"removed the {self.field} ({before})"
            )
        verb = "changed"
        if isinstance(before, Quantity) and isinstance(after, Quantity):
            verb = "raised" if after.milli > before.milli else "lowered"
        return f"{verb} the {self.field} from {before} to {after}"


class _Field(NamedTuple):
    name: str
    value: str | Quantity
    codes: tuple[str, ...]
    container: str = ""


def changes(old: Template, new: Template) -> list[Change]:
    several = max(len(old.spec.all_containers), len(new.spec.all_containers)) > 1
    before, after = ({f.name: f for f in _fields(t, several) if f.value} for t in (old, new))
    found = []
    for name, field in (before | after).items():
        was, now = (side[name].value if name in side else None for side in (before, after))
        if was != now:
            found.append(Change(name, was, now, field.codes, field.container))
    return found


def _fields(template: Template, several: bool) -> Iterator[_Field]:
    spec = template.spec
    for container in spec.all_containers:
        yield from _container_fields(container, spec, f" of {container.name}" if several else "")
    for resource, value in (spec.resources.requests if spec.resources else {}).items():
        yield _Field(f"pod-level {resource} request", value, _ROOM)
    for key, wanted in spec.node_selector.items():
        yield _Field(f"nodeSelector {key}", wanted or '""', ("node-selector", *_CONFINED))
    affinity = spec.affinity
    yield _Field(
        "node affinity", str(affinity.node_affinity.required or ""), ("node-affinity", *_CONFINED)
    )
    yield _Field("pod affinity", _terms(affinity.pod_affinity.required), _PEERS[:1])
    yield _Field("pod anti-affinity", _terms(affinity.pod_anti_affinity.required), _PEERS[1:2])
    spreads = [
        f"maxSkew {rule.max_skew} of {rule.label_selector or 'nothing'} over {rule.topology_key}"
        + (f" with minDomains {rule.min_domains}" if rule.min_domains else "")
        + (" honouring taints" if rule.node_taints_policy == "Honor" else "")
        for rule in spec.topology_spread_constraints
        if rule.is_hard
    ]
    yield _Field("topology spread", _joined(spreads), _PEERS[2:])
    yield _Field("tolerations", _joined(spec.tolerations), _TAINTS)
    for key, label in template.metadata.labels.items():
        if key != TEMPLATE_HASH:
            yield _Field(f"label {key}", label, _PEERS)
    for volume in spec.volumes:
        yield _Field(f"volume {volume.name}", describe_volume(volume), _VOLUMES)
    devices = (
        c.resource_claim_name or c.resource_claim_template_name for c in spec.resource_claims
    )
    yield _Field("resourceClaims", _joined(devices), ("device-claim",))
    yield _Field(
        "schedulingGates", _joined(g.name for g in spec.scheduling_gates), ("scheduling-gate",)
    )
    yield _Field(
        "imagePullSecrets", _joined(s.name for s in spec.image_pull_secrets), ("image-pull",)
    )
    yield _Field("schedulerName", spec.scheduler_name, ("no-scheduler",))
    yield _Field("nodeName", spec.node_name, ("kubelet-silent", "volume-mount"))
    yield _Field("hostNetwork", "true" if spec.host_network else "", ("host-port", "admission"))
    yield _Field("runtimeClassName", spec.runtime_class_name, (*_ROOM, "admission"))
    yield _Field("priorityClassName", spec.priority_class_name, ("quota", "admission"))
    yield _Field("serviceAccountName", spec.service_account_name, ("image-pull", "admission"))


def _container_fields(container: Container, spec: PodSpec, of: str) -> Iterator[_Field]:
    name, resources = container.name, container.resources
    starting = ("container-config", "init-container")
    yield _Field(f"image{of}", container.image, ("image-pull", *starting), name)
    for resource, value in resources.requests.items():
        yield _Field(f"{resource} request{of}", value, _ROOM, name)
    for resource, value in resources.limits.items():
        # A limit reaches the scheduler only where it stands in for a request.
        codes = _ROOM[2:] if resource in resources.requests else _ROOM
        yield _Field(f"{resource} limit{of}", value, (*codes, "init-container"), name)
    ports = (
        p.host_port or p.container_port for p in container.ports if p.host_port or spec.host_network
    )
    yield _Field(f"host ports{of}", _joined(ports), ("host-port", "admission"), name)
    yield _Field(f"env sources{of}", _joined(env_sources(container)), starting, name)


def env_sources(container: Container) -> Iterator[str]:
    for source in (*container.env_from, *(each.value_from for each in container.env)):
        for kind, whole, keyed in (
            ("ConfigMap", source.config_map_ref, source.config_map_key_ref),
            ("Secret", source.secret_ref, source.secret_key_ref),
        ):
            if whole:
                yield f"{kind} {whole.name}"
            if keyed:
                yield f"{kind} {keyed.name} key {keyed.key}"


def describe_volume(volume: Volume) -> str:
    if volume.persistent_volume_claim:
        return f"claim {volume.persistent_volume_claim.claim_name}"
    if volume.ephemeral:
        claim = volume.ephemeral.volume_claim_template.spec
        size = claim.resources.requests.get("storage", "")
        return f"ephemeral {size} of class {claim.storage_class_name or '(default)'}"
    if volume.config_map:
        return f"ConfigMap {volume.config_map.name}"
    if volume.secret:
        return f"Secret {volume.secret.secret_name}"
    return "a hostPath" if volume.host_path else "a volume"


def _terms(terms: tuple[PodAffinityTerm, ...]) -> str:
    return _joined(
        f"{term.label_selector or 'nothing'} per {term.topology_key}"
        + (f" in {', '.join(term.namespaces)}" if term.namespaces else "")
        for term in terms
    )


def _joined(items: Iterable[object]) -> str:
    return ", ".join(sorted(map(str, items)))
