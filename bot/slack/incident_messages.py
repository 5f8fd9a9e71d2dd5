"""An incident's first message, and the replies that explain it."""

import dataclasses
import json
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from bot.cluster.identity import asking
from bot.incidents.chat import Findings
from bot.incidents.record import Incident, Subject
from bot.incidents.thread_state import UpdateKind
from bot.slack import answer, blocks, history, overview, people, remedies, shared, updates
from bot.slack.blocks import Block, Message, code
from bot.slack.buttons import OfferBlocks, kept
from bot.slack.delivery import Delivery
from diagnosis import Report


class Replies(NamedTuple):
    pages: list[Message]
    # The identities of the fixes that they show.
    advised: tuple[str, ...] = ()
    # The page that has the rollback button, and as JSON what else it shows.
    button_page: int | None = None
    beside_button: str = ""


def head(incident: Incident, findings: Findings, delivery: Delivery, tag: str) -> Message:
    told = people.told(findings.referrals, delivery)
    more = blocks.sections("\n".join(filter(None, (told, _for_victims(incident, findings)))))
    if findings.past:
        more += blocks.context(history.repeat(findings.past, incident.thread_channel, delivery))
    more += people.responses(incident, findings.context.now, tag)
    return blocks.extended(_state(incident, _in_the_channel(findings), tag), more)


def _state(incident: Incident, findings: Findings, tag: str) -> Message:
    stuck, context = findings.stuck, findings.context
    if incident.storm:
        left = len(incident.subjects) - len(stuck)
        backlog = incident.origin == "backlog" and not incident.grown_at
        return overview.head({tag: stuck}, context, recovered=left, backlog=backlog)
    if incident.is_about_one:
        return answer.head(findings.examples[0], context, since=incident.since)
    return shared.head(incident, findings)


def has_new_fix(incident: Incident, findings: Findings) -> bool:
    told, examples = incident.state.advised, _in_the_channel(findings).examples
    fixes = (
        examples[0].remedies if incident.is_about_one else [r for _, r in shared.fixes(examples)]
    )
    changes = [each for each in fixes[:1] if each.commands and not each.only_inspects]
    return any(remedies.is_news(each, told) for each in changes)


def about_many(incident: Incident, findings: Findings, command: str, tag: str) -> Replies:
    state, stuck = incident.state, findings.stuck
    told = state.advised if state.update in ("spread", "fix") else ()
    if state.update == "spread":
        new = set(incident.subjects[state.listed :])
        if not (stuck := [each for each in stuck if Subject.of(each) in new]):
            return Replies([], told)
    if incident.storm:
        before = updates.preface(state.update)
        pages = overview.details({tag: stuck}, before=before, after_head=not before)
        return Replies(pages)
    what = incident.headline_of(stuck) if state.update in ("cause", "wider", "relapse") else ""
    fixes = shared.what_to_do(incident, findings.examples, told)
    body, who, hint = updates.preface(state.update, what), [], []
    if state.update != "fix":
        listed = dataclasses.replace(findings, stuck=stuck)
        who = shared.affected(incident, listed, with_teams=not state.update)
    named = [each for each in findings.examples if incident.may_name(each.subject_uid)]
    if named and not told and state.update != "spread":
        who += shared.example(named[0])
        ask = code(f"{command} {asking(answer.label(named[0].subject), tag)}")
        hint = blocks.context(
            f"For one workload's own fixes, mention me here with its name, or type {ask} in the"
            " channel."
        )
    if state.update in ("spread", "fix"):
        pages = blocks.paginate("What has changed", body + blocks.divided(*fixes, who) + hint)
    else:
        pages = blocks.paginate("What to do", body + blocks.divided(*fixes[:1]))
        pages += blocks.paginate("Who is affected", blocks.divided(who, *fixes[1:]) + hint)
    advised = tuple(each.identity for _, each in shared.fixes(findings.examples))
    return Replies(pages, advised)


def about_one(
    report: Report,
    findings: Findings,
    update: UpdateKind | None,
    offer: OfferBlocks,
    under: Mapping[int, list[Block]],
) -> Replies:
    """`under` has what goes under a fix, by its index."""
    only_fix = update == "fix"
    first = updates.preface(update, "" if only_fix else report.headline)
    if findings.is_handed_over and any(each.tradeoff for each in report.remedies[:1]):
        first += blocks.sections("*Only if you cannot wait for them:*")
    first += [*answer.to_act_on(report, by_button=offer.has_button), *under.get(0, ())]
    rest = [] if only_fix else answer.the_rest(report, findings.context, under)
    advised = tuple(each.identity for each in report.remedies[: 1 if only_fix else None])
    if not offer.has_button:
        pages = answer.first_pages(report, [*first, *offer.blocks]) + rest
        return Replies(pages, advised)
    beside = kept(first)
    pages = answer.first_pages(report, [*beside, *offer.blocks])
    if len(pages) > 1:
        pages, beside = [*answer.first_pages(report, first), offered(report, offer)], []
    return Replies(pages + rest, advised, len(pages) - 1, json.dumps(beside, ensure_ascii=False))


def _in_the_channel(findings: Findings) -> Findings:
    """While others mend the culprit, nobody should be led to give something up."""
    if not findings.is_handed_over:
        return findings
    examples = [
        replace(report, remedies=[each for each in report.remedies[:1] if not each.tradeoff])
        for report in findings.examples
    ]
    return dataclasses.replace(findings, examples=examples)


def _for_victims(incident: Incident, findings: Findings) -> str:
    """Return mrkdwn that says what this team can do, where no fix does."""
    has_a_fix = any(each.remedies for each in _in_the_channel(findings).examples)
    if not findings.is_handed_over or incident.storm or has_a_fix:
        return ""
    if incident.is_about_one and findings.examples[0].remedies:
        return "*For you:* wait for them. If you cannot, the thread has a trade-off."
    if incident.is_about_one:
        return "*For you:* wait for them. I found no fix in your own workload."
    return "*For you:* wait for them. If you cannot, ask me about one workload."


def offered(report: Report, offer: OfferBlocks, beside: str = "") -> Message:
    body = [*json.loads(beside or "[]"), *offer.blocks]
    return blocks.message(f"Rollback of {answer.label(report.subject)}", body)
