"""A two-level mapping whose copies share the rows that they do not change."""

from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, Generic, TypeVar

Row = TypeVar("Row", bound=Hashable)
Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_EMPTY: Mapping[Any, Any] = MappingProxyType({})


class Index(Generic[Row, Key, Value]):
    """Write only to a fresh fork: whoever holds the original must never see a change."""

    def __init__(self) -> None:
        self.rows: dict[Row, dict[Key, Value]] = {}
        self._owned: set[Row] = set()

    def __getitem__(self, row: Row) -> Mapping[Key, Value]:
        return self.rows.get(row, _EMPTY)

    def fork(self) -> "Index[Row, Key, Value]":
        forked: Index[Row, Key, Value] = Index()
        forked.rows = self.rows.copy()
        return forked

    def seal(self, row: Row) -> None:
        """Let someone keep the row as it is now: the next write to it makes a copy."""
        self._owned.discard(row)

    def set(self, row: Row, key: Key, value: Value | None) -> None:
        """Store a value, or with None remove it."""
        if row not in self._owned:
            self._owned.add(row)
            self.rows[row] = self.rows[row].copy() if row in self.rows else {}
        if value is not None:
            self.rows[row][key] = value
            return
        self.rows[row].pop(key, None)
        if not self.rows[row]:
            del self.rows[row]
            self._owned.remove(row)
