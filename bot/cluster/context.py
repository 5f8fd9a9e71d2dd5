"""When a report was made, about which cluster, and how far it can be trusted."""

from dataclasses import dataclass, replace
from datetime import datetime


@dataclass(frozen=True)
class ReportContext:
    """What a message needs to know besides the report."""

    now: datetime
    cluster: str | None = None
    caveat: str = ""
    """Why the answer may be out of date, or incomplete."""
    is_stale: bool = False
    """Whether a cluster did not answer, so that good news may be wrong."""

    def with_caveat(self, *sentences: str) -> "ReportContext":
        return replace(self, caveat=" ".join(filter(None, (self.caveat, *sentences))))
