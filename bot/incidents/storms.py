"""Which newly stuck workloads share one thread, because there are too many for one each."""

from collections import defaultdict
from datetime import datetime, timedelta

from bot.incidents.record import Incident, report_code
from diagnosis import Report

# More threads than this at once would push each other off the screen.
STORM_SIZE = 10
# Workloads with one cause count together if their alerts come within this time.
_BUILDS_OVER = timedelta(minutes=2)
# A storm that has not grown for this long takes no more workloads.
_GROWS_FOR = timedelta(minutes=10)


def split_storm(
    new: list[Report], incidents: list[Incident], now: datetime
) -> tuple[list[Report], list[Report]]:
    """Return those of a channel's newly stuck workloads that are part of a storm, and the rest."""
    if len(new) >= STORM_SIZE:
        return new, []
    alike: defaultdict[str, int] = defaultdict(int)
    for report in new:
        alike[report_code(report)] += 1
    for incident in incidents:
        if is_growing(incident, now) or (
            not incident.end and now - incident.opened_at < _BUILDS_OVER
        ):
            for code in incident.codes:
                alike[code] += STORM_SIZE if incident.storm else 1
    storm = [report for report in new if alike[report_code(report)] >= STORM_SIZE]
    return storm, [report for report in new if alike[report_code(report)] < STORM_SIZE]


def is_growing(incident: Incident, now: datetime) -> bool:
    recent = now - (incident.grown_at or incident.opened_at) < _GROWS_FOR
    return incident.storm and not incident.end and recent
