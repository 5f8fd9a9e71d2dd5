"""The stored record of an incident: one thread, about one workload or about a storm."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from diagnosis import Ref, Report

# A fix that fails within this time is still the same incident to the people in its thread.
RELAPSE_WINDOW = timedelta(minutes=15)
# These two keep a record well under a ConfigMap's limit of 1 MiB.
MOST_SUBJECTS = 2000
LONGEST_SUMMARY = 600

Ending = Literal["running", "finished", "deleted", "scaled-down", "storm-over"]
UpdateKind = Literal["cause", "revision", "spread", "relapse"]


class Subject(NamedTuple):
    ref: Ref
    uid: str

    @classmethod
    def of(cls, report: Report) -> "Subject":
        return cls(report.subject, report.subject_uid)


class End(Struct, frozen=True):
    at: datetime
    how: Ending
    remark: str = ""


class ThreadState(Struct, frozen=True, omit_defaults=True):
    """What Slack has been sent so far. Whoever holds the Lease continues from here."""

    # A replica that is answering a command has the thread to itself until then.
    claimed_until: datetime | None = None
    # Set before the first message is sent: after a crash, it may be in the channel already.
    attempted_at: datetime | None = None
    channel_id: str = ""
    thread_ts: str = ""
    button_ts: str = ""
    offered_at: datetime | None = None
    # How many offers in a row could not be made, because the cluster or Argo CD failed.
    failed_offers: int = 0
    # A digest of what the first message shows.
    status: str = ""
    status_at: datetime | None = None
    # What the thread has explained. None while the details are still to be posted.
    causes: tuple[str, ...] | None = None
    pages: int = 0
    update: UpdateKind | None = field(default=None, name="news")
    end_announced: bool = field(default=False, name="ending")


class Incident(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    # As it was given: an ID, or a name.
    channel: str
    channel_name: str = ""
    subjects: tuple[Subject, ...]
    storm: bool = False
    # The pod that a command asked about, which may be stuck for its own reason.
    pod: str | None = None
    opened_at: datetime
    grown_at: datetime | None = None
    stuck_since: datetime
    summary: str
    # The first cause of each subject when it joined, by which a storm is recognised.
    codes: tuple[str, ...] = ()
    end: End | None = None
    # When it was last seen stuck by an alert or a person, if that needs an action.
    reported_at: datetime | None = None
    state: ThreadState = field(default=ThreadState(), name="told")

    @classmethod
    def about(cls, reports: list[Report], channel: str, now: datetime) -> "Incident":
        return cls(
            channel=channel,
            subjects=tuple(map(Subject.of, reports)),
            opened_at=now,
            stuck_since=min(report.health.since or now for report in reports),
            summary=reports[0].summary[:LONGEST_SUMMARY],
            codes=tuple(sorted({report.code for report in reports})),
        )

    def added_to(self, storm: "Incident | None") -> "Incident":
        """Return the storm with this incident's subjects in it too."""
        if not storm:
            return replace(self, storm=True)
        return replace(
            storm,
            subjects=tuple(dict.fromkeys(storm.subjects + self.subjects)),
            codes=tuple(sorted({*storm.codes, *self.codes})),
            grown_at=self.opened_at,
            reported_at=self.opened_at,
        )

    @property
    def subject(self) -> Ref:
        return self.subjects[0].ref

    def reported_since(self, moment: datetime | None) -> bool:
        return bool(self.reported_at and moment and self.reported_at > moment)

    def is_in(self, channel: str) -> bool:
        known = (self.channel.removeprefix("#"), self.channel_name, self.state.channel_id)
        return channel.removeprefix("#") in known

    def is_live(self, now: datetime) -> bool:
        """Whether it is open, or ended so recently that its thread can be opened again."""
        return not self.end or (self.end.how != "deleted" and now - self.end.at < RELAPSE_WINDOW)

    def covers(self, report: Report, now: datetime) -> bool:
        return self.is_live(now) and Subject.of(report) in self.subjects
