"""The few JSON Patch operations that edits need. What is applied here is what kubectl is given."""

from typing import Any, NamedTuple

Path = tuple[str | int, ...]
POD_SPEC: Path = ("spec", "template", "spec")


class Op(NamedTuple):
    op: str
    path: Path
    value: Any = None

    def as_json(self) -> dict[str, Any]:
        parts = (str(part).replace("~", "~0").replace("/", "~1") for part in self.path)
        value = {} if self.op == "remove" else {"value": self.value}
        return {"op": self.op, "path": "/" + "/".join(parts), **value}


def put(document: Any, path: Path, value: Any) -> Op:
    """Set a field, or with "-" last append to a list, creating the parents that are missing."""
    present = 0
    for part in path[:-1]:
        if isinstance(document, dict) and part not in document:
            break
        document, present = document[part], present + 1
    for part in reversed(path[present + 1 :]):
        value = [value] if part == "-" else {part: value}
    return Op("add", path[: present + 1], value)


def remove_item(path: Path, field: str, expected: str) -> list[Op]:
    """Remove a list's item. Its neighbour would take its index, so a second run must fail."""
    return [Op("test", (*path, field), expected), Op("remove", path)]


def apply(document: Any, op: Op) -> None:
    *parents, last = op.path
    for part in parents:
        document = document[part]
    if op.op == "remove":
        del document[last]
    elif last == "-":
        document.append(op.value)
    elif op.op != "test":
        document[last] = op.value
