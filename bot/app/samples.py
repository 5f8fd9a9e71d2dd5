"""One of each kind of Slack message, made by the real formatters from the demo's incidents."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property

from msgspec.structs import replace

from bot.actions.buttons import ButtonSigner, Click
from bot.actions.notices import Notice
from bot.actions.pulls import notices as pull_notices
from bot.actions.pulls.offer import UNDO, PullOffer
from bot.actions.pulls.record import Proposal
from bot.actions.rollback import notices
from bot.actions.rollback.lasting_fix import lasting_fix
from bot.actions.rollback.offer import Offer
from bot.actions.rollback.plan import RollbackPlan
from bot.actions.rollback.record import Attempt, Native
from bot.actions.rollback.target import RollbackTarget
from bot.app.demo import EXAMPLES, recorded
from bot.cluster.context import ReportContext
from bot.cluster.identity import ClusterId
from bot.cluster.workloads import LiveWorkload
from bot.errors import Refused
from bot.incidents.alarms import Alarm
from bot.incidents.chat import Findings, Posted, Referral
from bot.incidents.record import End, Incident, Moment
from bot.incidents.review import review_of
from bot.incidents.snoozes import Scope, Snooze
from bot.incidents.spells import WEEK, Spell, past_of
from bot.slack import (
    answer,
    blocks,
    forecast,
    hints,
    history,
    incident_messages,
    overview,
    private_messages,
    pull_messages,
    rollback_messages,
    sample,
    updates,
)
from bot.slack.blocks import Message
from bot.slack.buttons import OfferBlocks
from bot.slack.delivery import Delivery
from bot.slack.parsing import ShowHistory
from bot.slack.responding import snooze_notice
from diagnosis import (
    ChangedBy,
    Manager,
    Options,
    Ref,
    Scenario,
    UnknownTarget,
    check,
    diagnose,
    stuck_subjects,
    to_manifest,
)

Kinds = dict[str, Sequence[Message]]

_USER, _GROUP, _CHANNEL, _TS = "U012AB3CD", "S012AB3CD", "C012AB3CD", "1700000000.000100"
_CLUSTER, _LINK = "prod", "https://example.com/shop"
_ARGO = Manager(tool="argocd", kind="Application", namespace="argocd", name="shop")
# Its key is not the bot's, so no bot would accept its buttons.
_SIGNER = ButtonSigner(sample.SAMPLE, ClusterId())
# Someone may run a sample's command, so it must match no real workload.
_NAMESPACE = "whypending-sample"
_HOUR = timedelta(hours=1)


class _Scene:
    """One of the demo's incidents, as its thread would first see it."""

    def __init__(self, name: str) -> None:
        example = next(each for each in EXAMPLES if each.name == name)
        self.snapshot, self.now = recorded(example, _NAMESPACE)
        stuck = stuck_subjects(self.snapshot)
        reports = [diagnose(self.snapshot, ref, self.now, Options()) for ref in stuck]
        self.findings = Findings(reports, reports[:1], ReportContext(self.now))
        self.incident = Incident.about(reports, _CHANNEL, self.now)


class Samples:
    """`delivery` only gives the address of a thread: nothing is sent."""

    def __init__(self, delivery: Delivery, command: str) -> None:
        self._delivery, self._command = delivery, command
        self._rollout, self._zone = _Scene("missing-m"), _Scene("lost-zone")
        self._report, self._now = self._rollout.findings.examples[0], self._rollout.now
        self._offer = self._rollback()

    @cached_property
    def thread(self) -> list[Message]:
        """A first message and its replies. They mention nobody."""
        incident, findings = self._rollout.incident, self._rollout.findings
        button = rollback_messages.offer(self._offer, _SIGNER.sign(self._offer.button))
        offer = OfferBlocks(button, has_button=True)
        replies = incident_messages.about_one(self._report, findings, None, offer, {}).pages
        return [incident_messages.head(incident, findings, self._delivery, ""), *replies]

    def of_each_kind(self) -> Kinds:
        return self._incidents() | self._updates() | self._answers() | self._actions()

    def _incidents(self) -> Kinds:
        head, first, *evidence = self.thread
        zone, delivery, command = self._zone, self._delivery, self._command
        snooze = Snooze(_USER, zone.now, zone.now + _HOUR)
        taken = replace(zone.incident, taken_by=_USER, snoozed=snooze)
        referred = Findings(
            zone.findings.stuck,
            zone.findings.examples,
            ReportContext(zone.now, _CLUSTER, "The cluster is slow to answer.", is_stale=True),
            [Referral(_CHANNEL, True, Posted(_CHANNEL, _TS), _USER)],
            past=past_of(self._spells(), self._now.timestamp()),
        )
        return {
            "first message": [head],
            "first reply, with the rollback button and its dialog": [first],
            "other fixes and evidence": evidence,
            "shared culprit": [
                incident_messages.head(zone.incident, zone.findings, delivery, ""),
                *incident_messages.about_many(zone.incident, zone.findings, command, "").pages,
            ],
            "taken, snoozed and referred": [incident_messages.head(taken, referred, delivery, "")],
            "cluster's name in a fleet": [blocks.stamped(first, _CLUSTER)],
        }

    def _updates(self) -> Kinds:
        incident, findings, report = self._rollout.incident, self._rollout.findings, self._report
        moment = Moment(self._now, "rollback", _USER, report.subject, report.revision or 0)
        ended = replace(incident.with_moment(moment), end=End(self._now, "running"))
        commit = ChangedBy(commit="4f2a9c1", subject="Ask for more cpu", url=_LINK, at=self._now)
        blamed = replace(report, changed_by=commit)
        update = incident_messages.about_one(blamed, findings, "fix", OfferBlocks(), {})
        return {
            "update": update.pages,
            "owners and runbook": [updates.introduction([_USER, _GROUP], [_LINK])],
            "alarm": [updates.alarm(incident, Alarm("relapse", [report], [_GROUP]), None)],
            "held alerts": [updates.alerts_held([report.subject], None, "It did not answer.")],
            "ending and timeline": [updates.ended_head(ended, None), updates.timeline(ended, None)],
        }

    def _answers(self) -> Kinds:
        command, subject, context = self._command, self._report.subject, ReportContext(self._now)
        stuck = {"eu": [self._report], "us": self._zone.findings.stuck}
        snapshot = self._rollout.snapshot
        drain = check(snapshot, Scenario(drain=[min(snapshot.nodes)]), self._now, Options())
        forecast_head, forecast_replies = forecast.thread(drain, context)
        review = review_of({"": self._spells()}, 0)
        reader = history.Reader(_CHANNEL, lambda _: True, self._delivery)
        history_head, latest = history.thread(review, ShowHistory(WEEK, "", None), "", reader)
        snooze = Snooze(_USER, self._now, self._now + _HOUR, Scope(subject))
        unknown = private_messages.no_such_target(UnknownTarget("No match.", [subject]), command)
        return {
            "answer without a thread": answer.details(self._report, context),
            "listing": [overview.head(stuck, context), *overview.details(stuck, after_head=False)],
            "forecast": [forecast_head, *forecast_replies],
            "history": [history_head, *latest],
            "snooze": [snooze_notice(snooze, ClusterId(), command)],
            "help": [private_messages.usage(command)],
            "choice": [private_messages.with_flag_hint(unknown, _CLUSTER)],
            "hint": [*filter(None, [hints.hint_for("ack", command)])],
            "error": [private_messages.problem("The cluster did not answer.")],
            "sample": [sample.as_sample(self.thread[0])],
        }

    def _actions(self) -> Kinds:
        attempt, button = self._attempt(), self._offer.button
        value = _SIGNER.sign(button)
        undo = PullOffer(button, "pull request", provable=True)
        buttons = [
            *pull_messages.button(undo, _SIGNER),
            *rollback_messages.resume_button(attempt, value),
        ]
        anyway = rollback_messages.resume_anyway(value, "")
        refused = Refused("Its manager would undo it.", self._report.remedies[0].commands[0])
        none = [*rollback_messages.no_button(str(refused)), *pull_messages.no_button(refused)]
        return {
            "rollback notice, with Resume and a pull request button": [
                rollback_messages.notice(notices.begun(attempt), buttons)
            ],
            # Only such a command is shown as rich text.
            "refused press": [rollback_messages.refusal("Resume refused.", "echo `date`", anyway)],
            "no button": [incident_messages.offered(self._report, OfferBlocks(none))],
            "removed button": [updates.button_removed([], ended=True)],
            "pull request": [rollback_messages.notice(self._opened(attempt))],
        }

    def _rollback(self) -> Offer:
        def manifest(ref: Ref) -> dict[str, object]:
            found = self._rollout.snapshot.lookup(ref)
            assert found
            return to_manifest(found)

        async def act(_: Attempt) -> None:
            raise Refused("A sample changes nothing.")

        subject, verdict = self._report.subject, self._report.rollback
        assert verdict, "the demo's rollout can be rolled back"
        live = LiveWorkload(subject, manifest(subject))
        target = RollbackTarget(live, verdict, manifest(verdict.source))
        plan = RollbackPlan(
            via=Native(), lock=(), changes=target.changes, good_template="", act=act
        )
        return Offer(target, plan, self._now + _HOUR)

    def _attempt(self) -> Attempt:
        """One that has paused GitOps, which has the most to say."""
        verdict = self._offer.target.rollback
        return Attempt(
            version=1, id=sample.SAMPLE, click=Click(_USER, _CHANNEL, _TS),
            workload=self._report.subject, uid=self._report.subject_uid,
            from_revision=verdict.from_revision, to_revision=verdict.to_revision,
            bad_template="", good_template="", via=Native(), owner=_ARGO.label, policy={},
            lasting_fix=lasting_fix(self._offer, self._report),
            started_at=self._now, since=self._now,
        )  # fmt: skip

    def _opened(self, attempt: Attempt) -> Notice:
        proposal = Proposal(
            version=1, click=attempt.click, workload=attempt.workload, uid=attempt.uid,
            manager=_ARGO, detail=UNDO, title="", cause="", change=(), template="",
            since=self._now, label="Pull request #7", link=_LINK,
        )  # fmt: skip
        return pull_notices.opened(proposal, None)

    def _spells(self) -> list[Spell]:
        """The same trouble, on each of two earlier days."""
        starts = (int((self._now - timedelta(days=days)).timestamp()) for days in (2, 1))
        subject, cause = self._report.subject, self._report.code
        return [Spell(subject, at, at + 600, cause, threads=((_CHANNEL, _TS),)) for at in starts]
