"""Edits to single fields of plain data."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from diagnosis import Quantity

Path = tuple[str | int, ...]
# As a path's last step, the end of a list.
END = "-"


class FieldEdit(Struct, frozen=True):
    """`old` is None for an addition, and `new` for a removal."""

    path: Path
    old: Any
    new: Any

    @property
    def name(self) -> str:
        return dotted(self.path)


def dotted(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path if step != END)
    return "".join(steps).removeprefix(".")


def from_pointer(pointer: str) -> Path:
    steps = (word.replace("~1", "/").replace("~0", "~") for word in pointer.split("/")[1:])
    return tuple(int(step) if step.isdecimal() else step for step in steps)


def copied(data: Any) -> Any:
    """Unlike a deep copy, this shares nothing between the users of a YAML anchor."""
    return msgspec.json.decode(msgspec.json.encode(data))


def at(data: Any, path: Path) -> Any:
    """Return None where any step is absent."""
    for step in path:
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        else:
            data = data.get(step) if isinstance(data, dict) else None
    return data


def nested(path: Path, value: Any) -> Any:
    for step in reversed(path):
        value = {step: value} if isinstance(step, str) and step != END else [value]
    return value


def put(data: Any, path: Path, value: Any) -> None:
    """Set a field or append an item, and make the parents that are missing."""
    while len(path) > 1 and isinstance(at(data, path[:1]), dict | list):
        data, path = data[path[0]], path[1:]
    if isinstance(data, list) and path[0] in (END, len(data)):
        data.append(nested(path[1:], value))
    else:
        data[path[0]] = nested(path[1:], value)


def applied(data: Any, edits: tuple[FieldEdit, ...]) -> Any:
    data = copied(data)
    for edit in edits:
        if edit.new is not None:
            put(data, edit.path, copied(edit.new))
        elif at(data, edit.path) is not None:
            del at(data, edit.path[:-1])[edit.path[-1]]
    return data


def differences(old: Any, new: Any, path: Path = ()) -> Iterator[FieldEdit]:
    """Yield the smallest edits, in an order in which they can be applied."""
    if same(old, new, path):
        return
    if isinstance(new, dict) and isinstance(old, dict | None):
        for key in (old or {}) | new:
            yield from differences((old or {}).get(key), new.get(key), (*path, key))
    elif isinstance(new, list) and isinstance(old, list | None):
        yield from _list_differences(old or [], new, path)
    else:
        yield FieldEdit(path, old, new)


def _list_differences(old: list[Any], new: list[Any], path: Path) -> Iterator[FieldEdit]:
    gone = [index for index, item in enumerate(old) if item not in new]
    if len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, (*path, index))
    elif new[: len(old)] == old:
        yield from (FieldEdit((*path, END), None, item) for item in new[len(old) :])
    elif [item for item in old if item in new] == new:
        yield from (FieldEdit((*path, index), old[index], None) for index in reversed(gone))
    else:
        yield FieldEdit(path, old, new)


def same(one: Any, other: Any, path: Path) -> bool:
    """Whether Kubernetes makes the same of both: empty is absent, and 0.5 CPU is 500m."""
    if isinstance(one, dict | None) and isinstance(other, dict | None) and (one or other):
        one, other = one or {}, other or {}
        return all(same(one.get(key), other.get(key), (*path, key)) for key in one | other)
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return all(same(*pair, path) for pair in zip(one, other, strict=True))
    if path[-2:-1] in (("requests",), ("limits",)):
        with suppress(ValueError):
            return Quantity(str(one)) == Quantity(str(other))
    return bool(one == other or (one in (None, [], {}) and other in (None, [], {})))
