"""What happens to an incident next. Pure: the record, what is seen and the time decide."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from bot.incidents.record import End, Incident, ThreadState, UpdateKind
from diagnosis import Report

# An ended incident's record stays this long, in case Slack cannot be told at once.
KEPT_FOR = timedelta(hours=1)
ENDED = "ended"
# Pods come and go in a rollout, so a new state must last before it is announced.
_ENDS_AFTER = timedelta(seconds=1)
_CHANGES_AFTER = timedelta(seconds=2)
_RELAPSES_AFTER = timedelta(seconds=4)
# A state that keeps changing is still shown, this often.
_REFRESH_ANYWAY = timedelta(seconds=30)
# The pauses before a failed offer is made again. Together they are longer than a restart.
_OFFER_RETRIES = [timedelta(seconds=seconds) for seconds in (5, 15, 60, 180)]
# The age is edited each minute at first, and then more rarely: (from this age, every), in minutes.
_AGE_STEPS = ((120, 60), (15, 5), (0, 1))
# Seconds between refreshes of a pod that does not start.
_EVENTS_EVERY = 30
# Records hold digests and topics of these lengths, so they cannot change.
_DIGEST_LENGTH, _LONGEST_TOPIC = 12, 200


class Step(Enum):
    OPEN_THREAD = auto()
    EXPLAIN = auto()
    OFFER_AGAIN = auto()
    REFRESH = auto()
    CLOSE = auto()
    REMOVE_BUTTON = auto()
    SHOW_END = auto()
    ANNOUNCE_END = auto()
    REOPEN = auto()
    FORGET = auto()


@dataclass(frozen=True)
class Observation:
    """An incident's subjects, as the cache has them."""

    stuck: Sequence[Report]
    end: End | None
    status: str
    since: datetime
    """When `status` was first seen."""
    blocked_since: datetime | None
    stale: bool = False


def next_step(incident: Incident, observed: Observation, now: datetime) -> Step | None:
    state = incident.state
    if state.claimed_until and now < state.claimed_until:
        return None
    if incident.end:
        return _after_the_end(incident, incident.end.at, observed, now)
    steady = now - observed.since
    if observed.end:
        return Step.CLOSE if steady >= _ENDS_AFTER and not observed.stale else None
    if not state.thread_ts:
        return Step.OPEN_THREAD
    if state.causes is None:
        return Step.REMOVE_BUTTON if state.button_ts else Step.EXPLAIN
    if incident.reported_since(state.offered_at) or _offer_is_due_again(state, now):
        return Step.OFFER_AGAIN
    if observed.status == state.status or observed.stale:
        return None
    shown_for = now - (state.status_at or incident.opened_at)
    due = state.status == ENDED or steady >= _CHANGES_AFTER or shown_for >= _REFRESH_ANYWAY
    return Step.REFRESH if due else None


def _offer_is_due_again(state: ThreadState, now: datetime) -> bool:
    if not (state.offered_at and 0 < state.failed_offers <= len(_OFFER_RETRIES)):
        return False
    return now - state.offered_at >= _OFFER_RETRIES[state.failed_offers - 1]


def _after_the_end(
    incident: Incident, end: datetime, observed: Observation, now: datetime
) -> Step | None:
    state = incident.state
    if incident.is_live(now) and observed.stuck and not observed.stale:
        lasting = observed.blocked_since and now - observed.blocked_since >= _RELAPSES_AFTER
        if lasting or incident.reported_since(end):
            return Step.REOPEN
    if now - end >= KEPT_FOR:
        return Step.FORGET
    if not state.thread_ts:
        return Step.OPEN_THREAD
    if state.button_ts:
        return Step.REMOVE_BUTTON
    if state.status != ENDED:
        return Step.SHOW_END
    return None if state.end_announced else Step.ANNOUNCE_END


def is_blocked(report: Report) -> bool:
    """Whether something is in the way, and its pods are not simply about to start."""
    return (report.stuck or report.down) and not report.settling


def status_of(stuck: Sequence[Report], now: datetime) -> str:
    """Digest what the first message shows, without numbers that keep changing."""
    facts: object = sorted(Counter(_cause(report) for report in stuck).items())
    if len(stuck) == 1:
        (report,) = stuck
        minutes = int((now - (report.health.since or now)).total_seconds() // 60)
        every = next((step for start, step in _AGE_STEPS if minutes >= start), 1)
        age = minutes - minutes % every
        if report.stage == "not-started":
            # Its cause may be in events, which the cache lacks: only a refresh reads them.
            age = int(now.timestamp() // _EVENTS_EVERY)
        clears = report.outlook and report.outlook.clears
        facts = (facts, report.health.headline, report.health.serving, report.changes, clears, age)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:_DIGEST_LENGTH]


class NotableFact(NamedTuple):
    """Something that needs a reply when the thread has not yet been told of it."""

    kind: UpdateKind
    detail: str

    @property
    def key(self) -> str:
        """How a record stores it."""
        return f"{self.kind} {self.detail}"


def facts_of(incident: Incident, stuck: Sequence[Report]) -> list[NotableFact]:
    """List the notable facts, the most important first."""
    blocked = [report for report in stuck if is_blocked(report)]
    if incident.storm:
        causes = [NotableFact("cause", code) for code in sorted({r.code for r in blocked})]
        return [NotableFact("spread", str(len(incident.subjects))), *causes]
    revisions = [str(report.rollback.from_revision) for report in blocked if report.rollback]
    return [
        *(NotableFact("cause", _cause(report)) for report in blocked),
        *(NotableFact("revision", revision) for revision in revisions),
    ]


def update_for(facts: Sequence[NotableFact], explained: tuple[str, ...]) -> UpdateKind | None:
    return next((fact.kind for fact in facts if fact.key not in explained), None)


def _cause(report: Report) -> str:
    if not report.causes:
        return report.stage
    return f"{report.causes[0].code}:{report.causes[0].topic[:_LONGEST_TOPIC]}"
