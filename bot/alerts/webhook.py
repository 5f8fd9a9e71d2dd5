"""Alertmanager's and Grafana's webhook body, and what each alert in it is about."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from bot.settings import Settings
from diagnosis import Ref

AlertLabels = Mapping[str, str]
Ignored = Literal["resolved", "other_cluster", "no_subject", "namespace_not_allowed"]

ANYTHING = "*"
"""The kind that stands for the alerts cut from a truncated group."""

# Workloads come first: beside them, `pod` is often the exporter's own.
_KINDS = {
    "deployment": "Deployment",
    "statefulset": "StatefulSet",
    "daemonset": "DaemonSet",
    "job_name": "Job",
    "replicaset": "ReplicaSet",
    "pod": "Pod",
}
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
_NAMESPACE = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")
# One more than a namespace's name may have, so that a longer one stays invalid.
_NAMESPACE_CUT = 64


class Alert(msgspec.Struct, frozen=True):
    labels: dict[str, str]
    status: Literal["firing", "resolved"] = "firing"


class Webhook(msgspec.Struct, frozen=True, rename="camel"):
    alerts: list[Alert]
    group_labels: dict[str, str] | None = None
    common_labels: dict[str, str] | None = None
    truncated_alerts: int | None = 0


def subjects(webhook: Webhook, settings: Settings) -> Iterator[tuple[AlertLabels, Ref | Ignored]]:
    """Yield each alert's labels, with the object that it names or the reason to ignore it."""
    for alert in webhook.alerts:
        # Only the cluster says when an incident is over.
        found = "resolved" if alert.status == "resolved" else _named(alert.labels)
        yield alert.labels, _if_ours(found, alert.labels, settings)
    if webhook.truncated_alerts:
        # Only the group's labels are surely true for the alerts that were cut.
        group = webhook.group_labels or {}
        named = _named(group)
        found = named if isinstance(named, Ref) else Ref(ANYTHING, _namespace(group), "")
        shared = {**(webhook.common_labels or {}), **group}
        yield shared, _if_ours(found, shared, settings)


def _namespace(labels: AlertLabels) -> str:
    return (labels.get("exported_namespace") or labels.get("namespace", ""))[:_NAMESPACE_CUT]


def _named(labels: AlertLabels) -> Ref | Ignored:
    # Where Prometheus renamed a subject's label, the plain one names the exporter.
    keys = [f"{prefix}{key}" for prefix in ("exported_", "") for key in _KINDS if key != "pod"]
    for key in (*keys, "exported_pod", "pod"):
        if name := labels.get(key):
            namespace = _namespace(labels)
            if _NAME.fullmatch(name) and (not namespace or _NAMESPACE.fullmatch(namespace)):
                return Ref(_KINDS[key.removeprefix("exported_")], namespace, name)
            break
    return "no_subject"


def _if_ours(found: Ref | Ignored, labels: AlertLabels, settings: Settings) -> Ref | Ignored:
    only = None if settings.clusters else settings.cluster
    if only and (labels.get("cluster") or only) != only:
        return "other_cluster"
    if isinstance(found, Ref) and found.namespace and not settings.visible(found.namespace):
        return "namespace_not_allowed"
    return found
