"""A fix, or a next step, as the report gives it."""

from msgspec import Struct
from msgspec.structs import asdict

from diagnosis.simulation.edits import Edit, RemedyKind
from diagnosis.simulation.policy import Footprint

_INTERNAL = ("edits", "footprint", "for_all", "suspects", "in_source")


class Remedy(Struct, frozen=True):
    title: str
    kinds: list[RemedyKind]
    commands: list[str]
    verified: bool
    risk: str
    # Why a change is not verified. Empty for a verified one, and for an inspection.
    unproved: str = ""
    # Whether it gives something up and leaves the culprit alone.
    tradeoff: bool = False
    # What was simulated, in the order of the commands. This and the rest are not in the JSON.
    edits: tuple[Edit, ...] = ()
    footprint: Footprint = Footprint()
    # Whether it also mends the other workloads that wait for the same room.
    for_all: bool = False
    # For a rollback that helps: the good value of each setting that may be the cause, as in
    # `fingerprint`, and empty text for one that was absent. Other changes since are innocent.
    suspects: dict[str, str] | None = None
    # The title and the risk of its edits to the spec, for someone who makes them in Git.
    in_source: tuple[str, str] = ("", "")

    def as_json(self) -> dict[str, object]:
        return {k: v for k, v in asdict(self).items() if k not in _INTERNAL}

    @property
    def only_inspects(self) -> bool:
        return self.kinds == [RemedyKind.INSPECT]
