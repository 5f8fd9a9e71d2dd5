"""From an object's JSON to its slim form. A bad object is skipped, and the others are used."""

from collections.abc import Iterable
from typing import Any

import msgspec

from bot.cluster.errors import ClusterError, Forbidden, NotServed
from diagnosis import Kind, Object, Ref, Skipped, from_builtins

Decoded = Object | Skipped

FORBIDDEN = "forbidden by RBAC"
_METRICS_TIMEOUT = 2.0

# Fields whose contents are always strings, which hand-written YAML often leaves unquoted.
_TEXT_FIELDS = frozenset(
    {"labels", "annotations", "nodeSelector", "matchLabels", "values", "taints", "tolerations"}
)


def decode(kind: Kind, raw: bytes | msgspec.Raw) -> Decoded:
    try:
        return kind.decoder.decode(raw)
    except msgspec.ValidationError:
        return convert(kind, msgspec.json.decode(raw))


def convert(kind: Kind, data: Any) -> Decoded:
    """Like `decode`, for an object that has already been parsed."""
    try:
        return from_builtins(data, kind.type)
    except msgspec.ValidationError:
        pass
    try:
        return from_builtins(_tidied(data), kind.type)
    except (msgspec.ValidationError, RecursionError) as error:
        metadata = data.get("metadata") if isinstance(data, dict) else None
        names = metadata if isinstance(metadata, dict) else {}
        ref = Ref(kind.name, str(names.get("namespace") or ""), str(names.get("name") or ""))
        return Skipped(ref, str(error))


def split(decoded: Iterable[Decoded]) -> tuple[list[Object], list[Skipped]]:
    objects, skipped = [], []
    for each in decoded:
        if isinstance(each, Skipped):
            skipped.append(each)
        else:
            objects.append(each)
    return objects, skipped


def why_unread(kind: Kind, error: ClusterError) -> str | None:
    """Describe a failed list for `Snapshot.unread`. None means that an add-on is not installed."""
    if isinstance(error, NotServed):
        return None if kind.optional else f"the cluster does not serve {kind.api_version}"
    return FORBIDDEN if isinstance(error, Forbidden) else "the API server failed to list them"


def timeout_for(kind: Kind, usual: float) -> float:
    """The metrics API is a pod like any other, and is often down in an incident."""
    return min(usual, _METRICS_TIMEOUT) if kind.optional and not kind.watched else usual


def _tidied(value: Any, *, is_text: bool = False) -> Any:
    """Drop nulls, which mean the same as an absent field, and put the quotes back on strings."""
    if isinstance(value, dict):
        return {
            key: _tidied(item, is_text=is_text or key in _TEXT_FIELDS)
            for key, item in value.items()
            if item is not None or is_text
        }
    if isinstance(value, list):
        return [_tidied(item, is_text=is_text) for item in value if item is not None]
    if is_text and not isinstance(value, str):
        return "" if value is None else str(value).lower()
    return value
