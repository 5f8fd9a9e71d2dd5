"""Takes one commit's change out of a file that has changed since."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

_WORD = re.compile(rb"[^\s,\[\]{}]+|.", re.DOTALL)
# The comparison takes time that grows with the square of this.
_MOST_PIECES = 5000


class MergeConflict(Exception):
    """A later commit changed the same words."""


class _Hunk(NamedTuple):
    start: int
    end: int
    pieces: tuple[bytes, ...]


def reverted(now: bytes | None, bad: bytes | None, good: bytes | None) -> bytes | None:
    """None stands for a file that does not exist."""
    if now in (bad, good):
        return good
    if bad == good:
        return now
    if now is None or bad is None or good is None:
        raise MergeConflict
    sides = [each.splitlines(keepends=True) for each in (bad, now, good)]
    before = _common_start(sides)
    after = _common_start([each[len(before) :][::-1] for each in sides])[::-1]
    middles = [each[len(before) : len(each) - len(after)] for each in sides]
    try:
        merged = _merged(*middles)
    except MergeConflict:
        merged = _merged(*(_WORD.findall(b"".join(each)) for each in middles))
    return b"".join([*before, *merged, *after])


def _common_start(sides: list[list[bytes]]) -> list[bytes]:
    return [row[0] for row in takewhile(lambda row: len({*row}) == 1, zip(*sides, strict=False))]


def _merged(base: Sequence[bytes], *sides: Sequence[bytes]) -> list[bytes]:
    if max(map(len, (base, *sides))) > _MOST_PIECES:
        raise MergeConflict
    hunks = {
        _Hunk(start, end, tuple(side[first:last]))
        for side in sides
        for verb, start, end, first, last in SequenceMatcher(None, base, side, False).get_opcodes()
        if verb != "equal"
    }
    result, previous = list[bytes](), _Hunk(-1, 0, ())
    for hunk in sorted(hunks):
        # Two insertions at one place have no known order.
        if hunk.start < previous.end or hunk[:2] == previous[:2]:
            raise MergeConflict
        result += [*base[previous.end : hunk.start], *hunk.pieces]
        previous = hunk
    return [*result, *base[previous.end :]]
