"""One line of `whypending doctor`."""

from dataclasses import dataclass
from typing import Literal

Area = Literal["Settings", "Cluster", "RBAC", "Records", "Slack", "Argo CD", "Git"]


@dataclass(frozen=True)
class CheckResult:
    level: Literal["ok", "note", "FAIL"]
    area: Area
    text: str
    fix: str = ""
