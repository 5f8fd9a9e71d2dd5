"""Tells whether two full pod templates are the same."""

from typing import Any

from bot.cluster.plain import Json, dig, digest

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_DEFAULTS = {
    "apiVersion": "v1", "defaultMode": 0o644, "dnsPolicy": "ClusterFirst",
    "expirationSeconds": 3600, "failureThreshold": 3,
    "path": "/", "periodSeconds": 10, "protocol": "TCP",
    "restartPolicy": "Always", "schedulerName": "default-scheduler", "scheme": "HTTP",
    "successThreshold": 1, "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
    "timeoutSeconds": 1, "volumeMode": "Filesystem",
}  # fmt: skip
_LABELS_OF_JOBS = ("controller-uid", "job-name")
# The server spells quantities in its own way, and repeats or adds the others.
_NOT_COMPARED = (
    "resources",
    "sizeLimit",
    "divisor",
    "serviceAccount",
    "pod-template-hash",
    "$patch",
    *(prefix + label for prefix in ("", "batch.kubernetes.io/") for label in _LABELS_OF_JOBS),
)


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


def same_template(stated: Json, live: Json) -> bool:
    """Whether applying a template changes nothing, apart from amounts of resources."""
    pulls = {each.get("name") for each in _containers(stated) if each.get("imagePullPolicy")}
    # Its default depends on the image's tag.
    ours, theirs = (_essence(without_restart(each)) for each in (stated, live))
    for container in _containers(theirs):
        if container.get("name") not in pulls:
            container.pop("imagePullPolicy", None)
    return bool(ours == theirs)


def _containers(template: Json) -> list[Json]:
    return [
        c for group in ("containers", "initContainers") for c in dig(template, "spec", group) or ()
    ]


def _essence(value: Any) -> Any:
    """Drop all that the API server fills in, or leaves out."""
    if isinstance(value, list):
        return [*map(_essence, value)]
    if not isinstance(value, dict):
        return value
    kept = ((key, _essence(each)) for key, each in value.items() if key not in _NOT_COMPARED)
    return {key: each for key, each in kept if each and each != _DEFAULTS.get(key)}
