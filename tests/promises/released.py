"""Reads the files that the release wrote, and compares them with today's output."""

import json
from pathlib import Path

FOLDER = Path(__file__).with_name("ef130ef")
SNAPSHOT = FOLDER / "snapshot.json"
LABEL, KEY = "whypending/record", "record.json"
PAUSE = "whypending/paused-by-rollback"


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def leaves(value, path=""):
    """Yield the path and the value of all that holds nothing further."""
    if value and isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, f"{path}/{key}")
    else:
        yield path, value


def lost(released, today):
    """Return the released values that are gone or changed. Additions are allowed."""
    kept = dict(leaves(today))

    def is_kept(path, value):
        if value == {} and path not in kept:
            return any(each.startswith(f"{path}/") for each in kept)
        return path in kept and kept[path] == value

    return {path: value for path, value in leaves(released) if not is_kept(path, value)}
