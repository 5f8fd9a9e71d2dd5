"""A fix, or a next step, as the report gives it."""

from msgspec import Struct

from diagnosis.simulation.edits import Edit, RemedyKind


class Remedy(Struct, frozen=True):
    title: str
    kinds: list[RemedyKind]
    commands: list[str]
    verified: bool
    risk: str
    # Why a change is not verified. Empty for a verified one, and for an inspection.
    unproved: str = ""
    # What was simulated, in the order of the commands. It is not part of the JSON.
    edits: tuple[Edit, ...] = ()

    @property
    def only_inspects(self) -> bool:
        return self.kinds == [RemedyKind.INSPECT]
