"""Digests that identify a full pod template."""

from bot.cluster.client import Json
from bot.cluster.objects import dig, digest

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def restart_time(template: Json) -> str:
    """Return the time that `kubectl rollout restart` wrote. Empty if there is none."""
    return dig(template, "metadata", "annotations", RESTARTED_AT) or ""


def without_restart(template: Json) -> Json:
    """Drop the time that `kubectl rollout restart` writes, which is not in Git."""
    metadata = template.get("metadata") or {}
    annotations = dict(metadata.get("annotations") or {})
    annotations.pop(RESTARTED_AT, None)
    return template | {"metadata": metadata | {"annotations": annotations}}


def template_digest(template: Json) -> str:
    """Identify a pod template, whenever it was restarted. Records store this: never change it."""
    metadata = without_restart(template)["metadata"]
    return digest([metadata.get("labels") or {}, metadata["annotations"], template.get("spec")])
