"""Every difference between two full pod templates.

A value is shown only for a field that is known to hold no secret. Any other field, including one
that a later Kubernetes adds, is only named.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bot.cluster.plain import Json

_SHOWN_POD_FIELDS = {
    "dnsPolicy", "hostIPC", "hostNetwork", "hostPID", "nodeName", "priorityClassName",
    "runtimeClassName", "schedulerName", "serviceAccountName", "terminationGracePeriodSeconds",
}  # fmt: skip
_SHOWN_CONTAINER_FIELDS = {"image", "imagePullPolicy", "restartPolicy"}
_CONTAINER_LISTS = {"containers": "container", "initContainers": "init container"}
# The API server keeps it equal to serviceAccountName.
_ALIAS = "serviceAccount"


@dataclass(frozen=True)
class FieldChange:
    """`before` and `after` are None where the field is absent, and empty where it is not shown."""

    field: str
    before: str | None
    after: str | None
    shown: bool

    def __str__(self) -> str:
        if self.shown:
            return f"{self.field}: {_or_none(self.before)} → {_or_none(self.after)}"
        verb = "added" if self.before is None else "removed" if self.after is None else "changed"
        return f"{self.field}: {verb}"


def template_changes(old: Json, new: Json) -> tuple[FieldChange, ...]:
    """List what changes from `old` to `new`, first the fields whose values can be shown."""
    found = [*_metadata(*_both("metadata", old, new)), *_pod(*_both("spec", old, new))]
    return tuple(sorted(found, key=lambda change: not change.shown))


def annotation_changes(old: Json, new: Json) -> tuple[FieldChange, ...]:
    return tuple(_each("annotation ", old, new))


def _metadata(old: Json, new: Json) -> Iterator[FieldChange]:
    for key in _differing(old, new):
        if key in ("labels", "annotations"):
            name = f"{key.removesuffix('s')} "
            yield from _each(name, *_both(key, old, new), shown=key == "labels")
        else:
            yield _change(f"metadata.{key}", old.get(key), new.get(key))


def _pod(old: Json, new: Json) -> Iterator[FieldChange]:
    several = any(sum(len(s.get(key) or ()) for key in _CONTAINER_LISTS) > 1 for s in (old, new))
    for key in _differing(old, new):
        if noun := _CONTAINER_LISTS.get(key):
            yield from _containers(noun, old.get(key), new.get(key), several=several)
        elif key == "volumes":
            yield from _named("volume", old.get(key), new.get(key))
        elif key == "nodeSelector":
            yield from _each("nodeSelector ", *_both(key, old, new), shown=True)
        elif key == "resources":
            yield from _resources("pod-level ", *_both(key, old, new))
        elif key != _ALIAS:
            yield _change(key, old.get(key), new.get(key), shown=key in _SHOWN_POD_FIELDS)


def _containers(
    noun: str, old: list[Json] | None, new: list[Json] | None, *, several: bool
) -> Iterator[FieldChange]:
    before, after = ({each["name"]: each for each in side or ()} for side in (old, new))
    for name in _differing(before, after):
        if name in before and name in after:
            yield from _container(before[name], after[name], f" of {name}" if several else "")
        else:
            yield _change(f"{noun} {name}", before.get(name), after.get(name))
    yield from _order(noun, old, new)


def _container(old: Json, new: Json, suffix: str) -> Iterator[FieldChange]:
    for key in _differing(old, new):
        if key == "env":
            yield from _named("env", old.get(key), new.get(key), suffix)
        elif key == "resources":
            yield from _resources("", *_both(key, old, new), suffix)
        else:
            shown = key in _SHOWN_CONTAINER_FIELDS
            yield _change(key + suffix, old.get(key), new.get(key), shown=shown)


def _resources(prefix: str, old: Json, new: Json, suffix: str = "") -> Iterator[FieldChange]:
    for key in _differing(old, new):
        if key in ("requests", "limits"):
            ending = f" {key.removesuffix('s')}{suffix}"
            yield from _each(prefix, *_both(key, old, new), ending, shown=True)
        else:
            yield _change(f"{prefix}resources.{key}{suffix}", old.get(key), new.get(key))


def _named(
    noun: str, old: list[Json] | None, new: list[Json] | None, suffix: str = ""
) -> Iterator[FieldChange]:
    """Compare two lists by their items' names. A name may appear twice, as in `env`."""
    before: dict[str, list[Json]] = {}
    after: dict[str, list[Json]] = {}
    for by_name, items in ((before, old), (after, new)):
        for item in items or ():
            by_name.setdefault(item["name"], []).append(item)
    yield from _each(f"{noun} ", before, after, suffix)
    yield from _order(noun, old, new, suffix)


def _order(
    noun: str, old: list[Json] | None, new: list[Json] | None, suffix: str = ""
) -> Iterator[FieldChange]:
    """Order matters: init containers run in it, and an env value can use an earlier one."""
    before, after = ([item["name"] for item in side or ()] for side in (old, new))
    kept = {name for name in before if before.count(name) == after.count(name)}
    if [name for name in before if name in kept] != [name for name in after if name in kept]:
        yield _change(f"{noun} order{suffix}", before, after)


def _each(
    prefix: str, old: Json, new: Json, suffix: str = "", *, shown: bool = False
) -> Iterator[FieldChange]:
    for key in _differing(old, new):
        yield _change(f"{prefix}{key}{suffix}", old.get(key), new.get(key), shown=shown)


def _change(field: str, old: Any, new: Any, *, shown: bool = False) -> FieldChange:
    def text(value: Any) -> str | None:
        if value is None:
            return None
        if not shown:
            return ""
        return str(value).lower() if isinstance(value, bool) else str(value)

    return FieldChange(field, text(old), text(new), shown)


def _differing(old: Json, new: Json) -> list[str]:
    # Sorted, so that every replica makes the same list.
    return [key for key in sorted(old | new) if old.get(key) != new.get(key)]


def _both(key: str, old: Json, new: Json) -> tuple[Json, Json]:
    return old.get(key) or {}, new.get(key) or {}


def _or_none(value: str | None) -> str:
    return "none" if value is None else value or '""'
