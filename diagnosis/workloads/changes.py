"""How two pod templates differ in their images, restarts and what affects scheduling."""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from diagnosis.model.pod import Container, PodAffinityTerm, PodSpec, Template, Volume
from diagnosis.model.quantity import Quantity
from diagnosis.workloads.adapters.base import TEMPLATE_HASH


class Field(Enum):
    """A part of a template. The value is its name for the reader, with a place for a key."""

    IMAGE = "image"
    REQUEST = "{} request"
    LIMIT = "{} limit"
    HOST_PORTS = "host ports"
    ENV_SOURCES = "env sources"
    POD_LEVEL_REQUEST = "pod-level {} request"
    NODE_SELECTOR = "nodeSelector {}"
    NODE_AFFINITY = "node affinity"
    POD_AFFINITY = "pod affinity"
    POD_ANTI_AFFINITY = "pod anti-affinity"
    TOPOLOGY_SPREAD = "topology spread"
    TOLERATIONS = "tolerations"
    LABEL = "label {}"
    VOLUME = "volume {}"
    RESOURCE_CLAIMS = "resourceClaims"
    SCHEDULING_GATES = "schedulingGates"
    IMAGE_PULL_SECRETS = "imagePullSecrets"
    SCHEDULER_NAME = "schedulerName"
    NODE_NAME = "nodeName"
    HOST_NETWORK = "hostNetwork"
    RUNTIME_CLASS = "runtimeClassName"
    PRIORITY_CLASS = "priorityClassName"
    SERVICE_ACCOUNT = "serviceAccountName"
    RESTART = "restart time"


class Change(NamedTuple):
    field: Field
    # Which resource, label or volume, where the field has several.
    key: str
    before: str | Quantity | None
    after: str | Quantity | None
    container: str = ""
    # Whether the pod has other containers too.
    one_of_several: bool = False
    # Whether this is a limit with no request beside it, so that it is the request as well.
    implies_request: bool = False

    @property
    def resource(self) -> str:
        """The resource, if a container's request or limit has changed."""
        return self.key if self.field in (Field.REQUEST, Field.LIMIT) else ""

    @property
    def name(self) -> str:
        return self.field.value.format(self.key) + f" of {self.container}" * self.one_of_several

    def __str__(self) -> str:
        return f"{self.name}: {self.before or 'none'} → {self.after or 'none'}"

    @property
    def phrase(self) -> str:
        """The end of the sentence "Revision 7 ..."."""
        before, after = self.before, self.after
        if after is None:
            return f"removed the {self.name} ({before})"
        if before is None:
            return f"set the {self.name} to {after}"
        verb = "changed"
        if isinstance(before, Quantity) and isinstance(after, Quantity):
            verb = "raised" if after.milli > before.milli else "lowered"
        return f"{verb} the {self.name} from {before} to {after}"


class _Setting(NamedTuple):
    field: Field
    value: str | Quantity
    key: str = ""
    container: str = ""
    implies_request: bool = False


def changes(old: Template, new: Template) -> list[Change]:
    several = max(len(old.spec.all_containers), len(new.spec.all_containers)) > 1
    # An only container is the same one, even under a new name.
    before, after = (
        {(s.field, s.key, s.container if several else ""): s for s in _settings(t) if s.value}
        for t in (old, new)
    )
    found = []
    for place, (field, _, key, container, implies_request) in (before | after).items():
        was, now = (side[place].value if place in side else None for side in (before, after))
        if was != now:
            one_of_several = several and bool(container)
            found.append(Change(field, key, was, now, container, one_of_several, implies_request))
    return found


def fingerprint(template: Template, among: Iterable[Change] | None = None) -> dict[str, str]:
    """Return its settings, or those that the changes are about, in a form fit for comparing."""
    places = {(each.field, each.key) for each in among or ()}
    return {
        f"{field.name} {key} {container}": str(
            value.milli if isinstance(value, Quantity) else value
        )
        for field, value, key, container, _ in _settings(template)
        if value and field is not Field.RESTART and (among is None or (field, key) in places)
    }


def _settings(template: Template) -> Iterator[_Setting]:
    spec, affinity = template.spec, template.spec.affinity
    for container in spec.all_containers:
        yield from _container_settings(container, spec)
    for resource, value in (spec.resources.requests if spec.resources else {}).items():
        yield _Setting(Field.POD_LEVEL_REQUEST, value, resource)
    for key, wanted in spec.node_selector.items():
        yield _Setting(Field.NODE_SELECTOR, wanted or '""', key)
    yield _Setting(Field.NODE_AFFINITY, str(affinity.node_affinity.required or ""))
    yield _Setting(Field.POD_AFFINITY, _terms(affinity.pod_affinity.required))
    yield _Setting(Field.POD_ANTI_AFFINITY, _terms(affinity.pod_anti_affinity.required))
    spreads = [
        f"maxSkew {rule.max_skew} of {rule.label_selector or 'nothing'} over {rule.topology_key}"
        + (f" with minDomains {rule.min_domains}" if rule.min_domains else "")
        + (" with nodeTaintsPolicy Honor" if rule.node_taints_policy == "Honor" else "")
        for rule in spec.topology_spread_constraints
        if rule.is_hard
    ]
    yield _Setting(Field.TOPOLOGY_SPREAD, _joined(spreads))
    yield _Setting(Field.TOLERATIONS, _joined(spec.tolerations))
    for key, label in template.metadata.labels.items():
        # Argo Rollouts has the same label, with a prefix.
        if not key.endswith(TEMPLATE_HASH):
            yield _Setting(Field.LABEL, label, key)
    for volume in spec.volumes:
        yield _Setting(Field.VOLUME, describe_volume(volume), volume.name)
    devices = (
        c.resource_claim_name or c.resource_claim_template_name for c in spec.resource_claims
    )
    yield _Setting(Field.RESOURCE_CLAIMS, _joined(devices))
    yield _Setting(Field.SCHEDULING_GATES, _joined(gate.name for gate in spec.scheduling_gates))
    yield _Setting(Field.IMAGE_PULL_SECRETS, _joined(s.name for s in spec.image_pull_secrets))
    yield _Setting(Field.SCHEDULER_NAME, spec.scheduler_name)
    yield _Setting(Field.NODE_NAME, spec.node_name)
    yield _Setting(Field.HOST_NETWORK, "true" if spec.host_network else "")
    yield _Setting(Field.RUNTIME_CLASS, spec.runtime_class_name)
    yield _Setting(Field.PRIORITY_CLASS, spec.priority_class_name)
    yield _Setting(Field.SERVICE_ACCOUNT, spec.service_account_name)
    yield _Setting(Field.RESTART, template.metadata.annotations.restarted_at)


def _container_settings(container: Container, spec: PodSpec) -> Iterator[_Setting]:
    name, resources = container.name, container.resources
    yield _Setting(Field.IMAGE, container.image, container=name)
    for resource, value in resources.requests.items():
        yield _Setting(Field.REQUEST, value, resource, name)
    for resource, value in resources.limits.items():
        yield _Setting(Field.LIMIT, value, resource, name, resource not in resources.requests)
    ports = (
        p.host_port or p.container_port for p in container.ports if p.host_port or spec.host_network
    )
    yield _Setting(Field.HOST_PORTS, _joined(ports), container=name)
    yield _Setting(Field.ENV_SOURCES, _joined(_env_sources(container)), container=name)


def _env_sources(container: Container) -> Iterator[str]:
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
