"""Keeps text from a cluster or a file from controlling the terminal."""

import re

import msgspec

# Beyond ASCII's controls: DEL and C1, line separators, and the marks that reorder text.
_WIDE_CONTROLS = "\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
_CONTROLS = re.compile(f"[\x00-\x1f{_WIDE_CONTROLS}]")
_CONTROLS_LEFT_IN_JSON = re.compile(f"[{_WIDE_CONTROLS}]")


def escape_controls(text: str) -> str:
    """Spell out each control character, newlines included, as in `\\x1b`."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_json_controls(encoded: bytes) -> bytes:
    """Escape the control characters that JSON allows raw. The data stays the same."""
    return _CONTROLS_LEFT_IN_JSON.sub(
        lambda match: f"\\u{ord(match[0]):04x}", encoded.decode()
    ).encode()


def json_text(value: object) -> bytes:
    return escape_json_controls(msgspec.json.format(msgspec.json.encode(value), indent=2))
