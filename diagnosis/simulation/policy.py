"""The edits that a cluster's owners never want to be advised."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from diagnosis.simulation.edits import Edit


class Footprint(NamedTuple):
    """What a remedy does and touches. A rule has the same fields, as globs."""

    kinds: Collection[str] = ()
    namespaces: Collection[str] = ()
    keys: Collection[str] = ()

    @classmethod
    def of(cls, edits: Collection[Edit]) -> "Footprint":
        return cls(
            {edit.kind for edit in edits},
            {edit.namespace for edit in edits} - {""},
            {key for edit in edits for key in edit.keys},
        )


class Policy(NamedTuple):
    never: tuple[Footprint, ...] = ()

    def forbids(self, remedy: Footprint) -> bool:
        """Whether it matches every field that some rule states."""
        return any(all(map(_matches, rule, remedy)) for rule in self.never)


def _matches(globs: Collection[str], values: Iterable[str]) -> bool:
    return not globs or any(fnmatchcase(value, glob) for value in values for glob in globs)
