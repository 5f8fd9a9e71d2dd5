"""A template as a flat list of settings: one for each field of the table that it has."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from diagnosis.model.kinds import encoded
from diagnosis.model.pod import Template
from diagnosis.templates.fields import ANY, CONTAINER, Field
from diagnosis.templates.normal import TEMPLATE, Json, normalized
from diagnosis.templates.values import Shown

# A step into a list is the name of its item.
Place = tuple[str, ...]

_FIELDS = {each.pattern: each for each in Field if each.pattern}
_PARENTS = {pattern[:depth] for pattern in _FIELDS for depth in range(len(pattern))}
_ORDER = "[order]"


class Setting(NamedTuple):
    field: Field
    # Which resource, label or volume, where the field has several.
    key: str
    container: str
    value: Any
    shown: Shown


def settings_of(template: Template | Json) -> dict[Place, Setting]:
    """Do not change the answer."""
    if not isinstance(template, Template):
        return _of_whole(template)
    affinity = template.spec.affinity.with_blank_preferences()
    if affinity is not template.spec.affinity:
        template = replace(template, spec=replace(template.spec, affinity=affinity))
    return _of_slim(encoded(template))


@lru_cache(maxsize=256)
def _of_slim(text: bytes) -> dict[Place, Setting]:
    return _of_whole(msgspec.json.decode(text))


def _of_whole(template: Json) -> dict[Place, Setting]:
    normal = normalized(template, TEMPLATE) or {}
    found = {}
    for place, pattern, value in _walk(normal, (), ()):
        in_container = pattern[: len(CONTAINER)] == CONTAINER
        container, own = (place[2], place[3:]) if in_container else ("", place[1:] or place)
        field = _FIELDS.get(pattern, Field.ORDER if place[-1] == _ORDER else Field.OTHER)
        key = place[-1] if pattern[-1] == ANY else ""
        if not field.pattern:
            key = ".".join(step for step in own if step != _ORDER)
        try:
            shown = field.show(value, normal.get("spec", {}))
        except (msgspec.ValidationError, AttributeError, TypeError):
            shown = None  # A file in Git may hold anything.
        found[place] = Setting(field, key, container, value, shown)
    return found


def _walk(value: Any, place: Place, pattern: Place) -> Iterator[tuple[Place, Place, Any]]:
    if pattern not in _PARENTS or not isinstance(value, dict | list) or (place and not value):
        yield place, pattern, value
    elif isinstance(value, dict):
        for key, each in value.items():
            step = "containers" if key == "initContainers" else key
            listed = (*pattern, step) in _FIELDS or (*pattern, ANY) not in _FIELDS
            yield from _walk(each, (*place, str(key)), (*pattern, step if listed else ANY))
    else:
        # A name can stand twice in `env`, and a snapshot keeps none there.
        names = [str(each.get("name", "")) if isinstance(each, dict) else "" for each in value]
        by_name: dict[str, list[Any]] = {}
        for name, each in zip(names, value, strict=True):
            by_name.setdefault(name, []).append(each)
        for name, items in by_name.items():
            is_container = (*pattern, ANY) == CONTAINER
            yield from _walk(items[-1] if is_container else items, (*place, name), (*pattern, ANY))
        yield (*place, _ORDER), (*pattern, _ORDER), names
