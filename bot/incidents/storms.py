"""Which newly stuck workloads share one thread, because there are too many for one each."""

from collections import Counter
from datetime import datetime, timedelta

from bot.incidents.record import Incident
from diagnosis import Report, group_by_cause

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
    earlier: Counter[str] = Counter()
    for incident in incidents:
        if is_growing(incident, now) or (
            not incident.end and now - incident.opened_at < _BUILDS_OVER
        ):
            earlier.update(dict.fromkeys(incident.codes, STORM_SIZE if incident.storm else 1))
    groups = group_by_cause(new, by_topic=False)
    codes = {each.code for each in groups if len(each.reports) + earlier[each.code] >= STORM_SIZE}
    return [r for r in new if r.code in codes], [r for r in new if r.code not in codes]


def is_growing(incident: Incident, now: datetime) -> bool:
    recent = now - (incident.grown_at or incident.opened_at) < _GROWS_FOR
    return incident.storm and not incident.end and recent
