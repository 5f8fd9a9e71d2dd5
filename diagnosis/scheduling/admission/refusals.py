"""Every reason to refuse a new pod that the objects alone can show."""

from collections.abc import Iterator
from typing import NamedTuple

from diagnosis.model.pod import PodSpec
from diagnosis.model.policy import PriorityClass, RuntimeClass, ServiceAccount
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.admission.limit_range import OutOfRange, out_of_range
from diagnosis.scheduling.admission.pod_security import enforced_level
from diagnosis.scheduling.admission.quota import OverQuota, QuotaUsage


class MissingClass(NamedTuple):
    kind: str
    name: str


class PodSecurityViolation(NamedTuple):
    """Its use of the host. The other settings that a level checks only raise a doubt."""

    level: str
    host_path: bool
    host_network: bool
    host_port: bool


AdmissionFault = MissingClass | PodSecurityViolation | OutOfRange | OverQuota


def admission_faults(
    spec: PodSpec, namespace: str, snapshot: Snapshot, quotas: QuotaUsage
) -> list[AdmissionFault]:
    """Check a spec that already has its defaults."""
    return [
        *_missing_classes(spec, snapshot),
        *_missing_account(spec, namespace, snapshot),
        *_pod_security(spec, namespace, snapshot),
        *out_of_range(spec, namespace, snapshot),
        *quotas.refusals(spec),
    ]


def _missing_classes(spec: PodSpec, snapshot: Snapshot) -> Iterator[MissingClass]:
    for kind, name in (
        (PriorityClass, spec.priority_class_name),
        (RuntimeClass, spec.runtime_class_name),
    ):
        if name and kind.__name__ not in snapshot.unread and not snapshot.get(kind, "", name):
            yield MissingClass(kind.__name__, name)


def has_accounts(namespace: str, snapshot: Snapshot) -> bool:
    """Whether its ServiceAccounts were read. Every namespace has this one."""
    return snapshot.get(ServiceAccount, namespace, "default") is not None


def _missing_account(spec: PodSpec, namespace: str, snapshot: Snapshot) -> Iterator[MissingClass]:
    name = spec.service_account_name
    if (
        name
        and has_accounts(namespace, snapshot)
        and not snapshot.get(ServiceAccount, namespace, name)
    ):
        yield MissingClass("ServiceAccount", name)


def _pod_security(
    spec: PodSpec, namespace: str, snapshot: Snapshot
) -> Iterator[PodSecurityViolation]:
    if level := enforced_level(namespace, snapshot):
        host_path = any(volume.host_path for volume in spec.volumes)
        host_port = spec.has_host_ports
        if host_path or spec.host_network or host_port:
            yield PodSecurityViolation(level, host_path, spec.host_network, host_port)
