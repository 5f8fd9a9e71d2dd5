"""An incident's life, as timelines on a clock that the test sets."""

from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from bot.alerts.dispatcher import is_due
from bot.alerts.queue import QueuedAlert, QueueRecord
from bot.cluster.grace import GracePeriod
from bot.incidents.record import End, Incident, ThreadState
from bot.incidents.steps import ENDED, Observation, Step, facts_of, next_step, status_of, update_for
from bot.incidents.storms import split_storm
from bot.state.lease import seconds_until_free
from diagnosis import Outlook
from diagnosis.model.meta import Ref
from tests.bot.staging import NOON, report

STARTING = report(code=None, stage="schedulable", outlook=Outlook(True, "It fits now."))
NEW = Incident.about([report()], "C1", NOON)
POSTED = ThreadState(
    channel_id="C1", thread_ts="1.1", status="stuck", status_at=NOON, causes=("cause a",)
)
OPEN = replace(NEW, state=POSTED)
OVER = replace(
    NEW, end=End(NOON, "running"), state=replace(POSTED, status=ENDED, end_announced=True)
)


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def stuck(since=0, status="stuck", blocked=True, stale=False):
    return Observation([report()], None, status, at(since), at(since) if blocked else None, stale)


def running(since=0, stale=False):
    return Observation([], End(at(since), "running"), "fine", at(since), None, stale)


def with_state(incident, **changes):
    return replace(incident, state=replace(incident.state, **changes))


def failed(offers):
    return with_state(OPEN, offered_at=NOON, failed_offers=offers)


@pytest.mark.parametrize(
    ("incident", "observed", "second", "step"),
    [
        pytest.param(NEW, stuck(), 0, Step.OPEN_THREAD, id="new"),
        pytest.param(with_state(NEW, claimed_until=at(8)), stuck(), 7, None, id="claimed"),
        pytest.param(
            with_state(NEW, claimed_until=at(8)), stuck(), 8, Step.OPEN_THREAD, id="orphaned"
        ),
        pytest.param(with_state(OPEN, causes=None), stuck(), 0, Step.EXPLAIN, id="details owed"),
        pytest.param(OPEN, stuck(), 900, None, id="nothing new"),
        pytest.param(OPEN, stuck(9, "other"), 10, None, id="a change that may not last"),
        pytest.param(OPEN, stuck(9, "other"), 11, Step.REFRESH, id="a change that lasts"),
        pytest.param(OPEN, stuck(30, "other"), 30, Step.REFRESH, id="never still"),
        pytest.param(OPEN, running(9), 9.5, None, id="between two pods"),
        pytest.param(OPEN, running(9), 10, Step.CLOSE, id="recovered"),
        pytest.param(OPEN, running(9, stale=True), 60, None, id="recovered in a stale cache"),
        pytest.param(
            with_state(OVER, button_ts="2.2"), running(), 1, Step.REMOVE_BUTTON, id="button"
        ),
        pytest.param(with_state(OVER, status="stuck"), running(), 1, Step.SHOW_END, id="head"),
        pytest.param(
            with_state(OVER, end_announced=False), running(), 1, Step.ANNOUNCE_END, id="reply"
        ),
        pytest.param(
            replace(OVER, state=ThreadState()), running(), 1, Step.OPEN_THREAD, id="never told"
        ),
        pytest.param(OVER, stuck(60), 61, None, id="a pod Pending for a moment"),
        pytest.param(OVER, stuck(60, blocked=False), 99, None, id="a normal rollout"),
        pytest.param(OVER, stuck(60), 64, Step.REOPEN, id="relapse"),
        pytest.param(replace(OVER, reported_at=at(60)), stuck(60), 60, Step.REOPEN, id="reported"),
        pytest.param(OVER, stuck(1000), 1100, None, id="too late for a relapse"),
        pytest.param(failed(1), stuck(), 4, None, id="an offer has just failed"),
        pytest.param(failed(1), stuck(), 5, Step.OFFER_AGAIN, id="an offer is tried again"),
        pytest.param(failed(5), stuck(), 900, None, id="an offer always fails"),
        pytest.param(OVER, running(), 3600, Step.FORGET, id="expired"),
        pytest.param(
            replace(with_state(OPEN, offered_at=NOON), reported_at=at(5)),
            stuck(),
            5,
            Step.OFFER_AGAIN,
            id="asked again",
        ),
    ],
)
def test_next_step(incident, observed, second, step):
    assert next_step(incident, observed, at(second)) is step


def test_changing_numbers_get_no_reply_and_another_resource_does():
    before, drifted, other = report(), report(summary="3.2 free"), report(topic="memory")
    assert status_of([before], at(5)) == status_of([drifted], at(50))
    assert status_of([before], at(5)) != status_of([before], at(65))
    explained = tuple(fact.key for fact in facts_of(NEW, [before]))
    assert explained == ("cause insufficient-resource:cpu",)
    assert update_for(facts_of(NEW, [drifted]), explained) is None
    assert update_for(facts_of(NEW, [other]), explained) == "cause"
    assert update_for(facts_of(NEW, [STARTING]), explained) is None


def test_a_refusal_is_believed_only_when_it_goes_on():
    grace = GracePeriod()
    assert [grace.is_over("a", at(second)) for second in (0, 10, 19, 20)] == [False] * 3 + [True]
    assert not grace.is_over("b", at(20))
    assert not grace.is_over("a", at(600))


def test_alerts_wait_for_a_pause_but_not_for_long():
    entries = [QueuedAlert("C1", NEW.subject, at(second)) for second in (0, 1, 2, 2.9)]
    assert not is_due(entries[:2], at(2))
    assert is_due(entries[:2], at(2.5))
    assert is_due(entries, at(3))


def test_storms():
    many, odd = [report(f"app-{n}") for n in range(10)], report("odd", code="taint")
    assert split_storm(many[:9], [], NOON) == ([], many[:9])
    assert split_storm([*many[:9], odd], [], NOON) == ([*many[:9], odd], [])

    trickled = [Incident.about([each], "C1", NOON) for each in many[:9]]
    assert split_storm([many[9], odd], trickled, at(60)) == ([many[9]], [odd])
    assert split_storm([many[9]], trickled, at(300)) == ([], [many[9]])

    storm = Incident.about(many, "C1", NOON).added_to(None)
    assert split_storm([report(), odd], [storm], at(300)) == ([report()], [odd])
    assert split_storm([report()], [storm], at(900)) == ([], [report()])


@pytest.mark.parametrize(
    ("holder", "renewed", "unchanged_for", "wait"),
    [
        pytest.param("", 0, 0, 0, id="released"),
        pytest.param("other", -1, 1, 9, id="live"),
        pytest.param("other", -4, 0, 6, id="first seen after a restart"),
        pytest.param("other", -600, 1, 2, id="the holder's clock may be behind"),
        pytest.param("other", 600, 10, 0, id="the holder's clock is ahead"),
    ],
)
def test_when_a_lease_is_free(holder, renewed, unchanged_for, wait):
    spec = {"holderIdentity": holder, "renewTime": at(renewed).isoformat()}
    assert seconds_until_free(spec, unchanged_for, NOON) == wait


# Stored by version 1. Never edit these: every later release must still read them.
INCIDENT_V1 = """{"version":1,"channel":"#ops","channel_name":"","storm":false,"pod":null,
"subjects":[[["Deployment","shop","web"],"uid-web"]],"opened_at":"2026-01-01T12:00:00Z",
"grown_at":null,"stuck_since":"2026-01-01T11:45:00Z","summary":"Too big.",
"codes":["insufficient-resource"],"end":{"at":"2026-01-01T12:00:00Z","how":"running"},
"reported_at":null,"told":{"attempted_at":"2026-01-01T12:00:00Z","channel_id":"C1",
"thread_ts":"1.1","button_ts":"2.2","offered_at":"2026-01-01T12:00:00Z","status":"0123456789ab",
"status_at":"2026-01-01T12:00:00Z","causes":["cause insufficient-resource:cpu","revision 7"]}}"""
ALERTS_V1 = '{"version":1,"entries":[["C1",["Pod","shop","web-0"],"2026-01-01T12:00:00Z"]]}'


def test_records_of_version_1_still_open():
    incident = msgspec.json.decode(INCIDENT_V1, type=Incident)
    assert incident.covers(report(), at(1)) and incident.is_in("C1") and incident.is_in("ops")
    assert next_step(incident, running(), at(1)) is Step.REMOVE_BUTTON
    waiting = msgspec.json.decode(ALERTS_V1, type=QueueRecord)
    assert waiting.entries == (QueuedAlert("C1", Ref("Pod", "shop", "web-0"), NOON),)


def test_renamed_fields_keep_their_stored_keys():
    incident = replace(NEW, state=ThreadState(update="relapse", end_announced=True))
    stored = msgspec.json.decode(msgspec.json.encode(incident))
    assert stored["told"] == {"news": "relapse", "ending": True}
