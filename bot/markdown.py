"""Markdown for a forge, in which text from a cluster or a file stays text."""

import re
import unicodedata
from collections.abc import Iterable

_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$]|^[-+=/]|(?<=^\d)[.)]")
# A forge links and acts on these even when they are escaped: @user, #1, !1, GH-1, an address.
_REFERENCE = re.compile(r"[@#!%]|(?<=\b[Gg][Hh])-(?=\d)|:(?=//)|(?<=\bwww)\.")
_NO_WIDTH = "\u2060"


def _one_line(words: str) -> str:
    return "".join(
        c for c in " ".join(words.split()) if unicodedata.category(c) not in ("Cc", "Cf", "Cs")
    )


def plain(words: str) -> str:
    """For a title or a commit's message, which has no markup but can still close an issue."""
    return _REFERENCE.sub(rf"\g<0>{_NO_WIDTH}", _one_line(words))


def text(words: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", plain(words))


def code(words: str) -> str:
    line = _one_line(words)
    ticks = _longer_than_any(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def fenced(lines: Iterable[str]) -> str:
    body = "\n".join(map(_one_line, lines))
    ticks = _longer_than_any(body, 3)
    return f"{ticks}\n{body}\n{ticks}"


def _longer_than_any(words: str, least: int) -> str:
    return "`" * max([least, *(len(each) + 1 for each in re.findall("`+", words))])
