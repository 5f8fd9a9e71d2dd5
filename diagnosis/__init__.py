"""Why a pod is Pending. Pure: a snapshot, a target and the time go in, and a report comes out.

This package is internal to whypending. Other programs should use `whypending explain -o json`.
"""

from diagnosis.engine import diagnose
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.report import Report
from diagnosis.situation import Options

__all__ = ["Options", "Ref", "Report", "Snapshot", "diagnose"]
