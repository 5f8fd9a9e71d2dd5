"""A fix, or a next step, as the reader gets it."""

from msgspec import Struct


class Remedy(Struct, frozen=True):
    title: str
    kinds: list[str]
    commands: list[str]
    verified: bool
    risk: str
    # Why a change is not verified. Empty for a verified one, and for mere inspection.
    unproved: str = ""
