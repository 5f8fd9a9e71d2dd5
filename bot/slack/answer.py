"""A report as Slack messages: a short one for the channel, and the details for its thread."""

from collections.abc import Sequence
from datetime import datetime

from bot.cluster.context import ReportContext
from bot.slack import blocks
from bot.slack.blocks import Block, Message, bold, clip, code, escape
from diagnosis import NodeGroup, Ref, Remedy, Report
from diagnosis.wording import count, duration, listing, quoted

# These limits keep a thread readable on a phone. `whypending explain` prints everything.
_MOST_GROUPS = 8
_MOST_LINES = 6
_LONGEST_LINE = 900
_LONGEST_SUMMARY = 1800
_LONGEST_CODE_LINE = 200
_MOST_BULLETS = 20
_MOST_EVENTS = 3
_MOST_NODE_NAMES = 3
_BAR = 10


def label(ref: Ref) -> str:
    return f"{ref.namespace}/{ref.name}" if ref.namespace else str(ref)


def title(ref: Ref, cluster: str | None) -> str:
    return bold(label(ref)) + (f" in {escape(cluster)}" if cluster else "")


def caveat(context: ReportContext) -> list[Block]:
    return blocks.sections(f"⚠️ {escape(context.caveat, _LONGEST_LINE)}") if context.caveat else []


def status(report: Report, now: datetime) -> str:
    """Say what is stuck, for how long, and whether the workload still serves."""
    health = report.health
    age = f" for {duration(now - health.since)}" if health.since and report.stuck else ""
    return f"{health.headline}{age}. {health.serving}".strip()


def head(report: Report, context: ReportContext, footer: str = "") -> Message:
    """Return the channel's message. `footer` is mrkdwn, and says where the details are."""
    state = status(report, context.now)
    # A healthy pod does not mean that its workload is healthy.
    asked = report.subject._replace(name=report.target.partition("/")[2])
    about = report.subject if report.stuck or report.target.startswith("node/") else asked
    name = f"{_light(report)} {title(about, context.cluster)}"
    lines = [f"{name}: {escape(state, _LONGEST_LINE)}", escape(report.summary, _LONGEST_SUMMARY)]
    if report.remedies:
        lines.append(_best(report.remedies[0]))
    small = [escape(report.subject.kind + f" {report.subject.name}" * (about != report.subject))]
    if report.pod and report.pod != about.name:
        small.append(f"pod {code(report.pod)}")
    if footer:
        small.append(footer)
    # With nothing Pending there may be no thread, so the one command goes here.
    step = report.remedies[0] if report.remedies and not report.stuck else None
    commands = (
        [b for c in step.commands for b in blocks.command(c)] if step and step.only_inspects else []
    )
    body = (
        blocks.sections("\n".join(lines))
        + commands
        + caveat(context)
        + blocks.context(" · ".join(small))
    )
    return blocks.message(f"{_light(report)} {label(about)}: {state} {report.summary}", body)


def thread_head(report: Report, context: ReportContext) -> Message:
    return head(report, context, "Evidence and commands are in the thread." * report.stuck)


def details(
    report: Report, now: datetime, *, before: Sequence[Block] = (), after: Sequence[Block] = ()
) -> list[Message]:
    """Return the thread's replies: the evidence, then each remedy. None if all is well."""
    if not (report.stuck or report.causes):
        return []
    evidence = [
        *_bullets("Why", [cause.message for cause in report.causes]),
        *_nodes(report),
        *_bullets("What changed", report.changes),
        *_bullets("Notes", report.notes),
        *_bullets("Not checked", report.unchecked),
        *_quotes(report, now),
    ]
    remedies = [
        block
        for number, remedy in enumerate(report.remedies, start=1)
        for block in _remedy(number, remedy)
    ]
    body = [*before]
    for part in (evidence, remedies, after):
        if part:
            body += [blocks.divider(), *part] if body else part
    return blocks.paginate(f"Evidence and fixes for {label(report.subject)}", body)


def _light(report: Report) -> str:
    if report.healthy:
        return "🟢"
    clears = report.outlook.clears if report.outlook else None
    about_to_start = report.stage == "schedulable" and clears is not False
    still_serves = not (report.stuck or report.down)
    return "🟡" if clears or about_to_start or still_serves else "🔴"


def _proof(remedy: Remedy) -> str:
    if remedy.verified:
        return " ✔ fits in simulation"
    return "" if remedy.only_inspects else " (not verified)"


def _best(remedy: Remedy) -> str:
    heading = "Trade-off" if remedy.tradeoff else "Best fix" if remedy.verified else "Next step"
    return f"*{heading}:* {escape(remedy.title, _LONGEST_LINE)}{_proof(remedy)}"


def _remedy(number: int, remedy: Remedy) -> list[Block]:
    # The risk comes first: it must be read before the command is copied.
    name = f"{number}. {'Trade-off: ' * remedy.tradeoff}{remedy.title}"
    lines = [f"{bold(name, _LONGEST_LINE)}{_proof(remedy)}"]
    if remedy.risk:
        lines.append(("" if remedy.only_inspects else "Risk: ") + escape(remedy.risk))
    if remedy.unproved:
        lines.append(escape(remedy.unproved))
    commands = [block for line in remedy.commands for block in blocks.command(line)]
    return blocks.sections("\n".join(lines)) + commands


def _bullets(heading: str, items: Sequence[str]) -> list[Block]:
    lines = [f"• {escape(item, _LONGEST_LINE)}" for item in items[:_MOST_BULLETS]]
    if len(items) > _MOST_BULLETS:
        lines.append(f"• and {len(items) - _MOST_BULLETS} more, which `whypending explain` lists")
    return blocks.sections("\n".join([f"*{heading}*", *lines])) if lines else []


def _nodes(report: Report) -> list[Block]:
    """Group similar nodes. A wide table would wrap on a phone, so each fact has a line."""
    if not report.groups:
        return []
    shown, rest = report.groups[:_MOST_GROUPS], report.groups[_MOST_GROUPS:]
    lines = [line for group in shown for line in _group(group)]
    if rest:
        others = sum(len(group.nodes) for group in rest)
        reasons = listing((blocker for group in rest for blocker in group.blockers), _MOST_LINES)
        lines.append(count(others, "other node"))
        lines.append(clip(f"  ✗ mixed reasons: {reasons or 'not enough room'}", _LONGEST_LINE))
    total = sum(len(group.nodes) for group in report.groups)
    heading = bold(count(total, "node")) + (", the nearest to fitting first" * (len(shown) > 1))
    return blocks.sections(heading) + blocks.preformatted(lines)


def _group(group: NodeGroup) -> list[str]:
    first, *others = group.nodes
    lines = [
        f"{first} and {len(others)} like it"
        if len(others) >= _MOST_NODE_NAMES
        else ", ".join(group.nodes)
    ]
    if room := group.room:
        # Only a node with enough gets a full bar.
        filled = _BAR if room.share >= 1 else min(_BAR - 1, round(room.share * _BAR))
        bar = "█" * filled + "░" * (_BAR - filled)
        free = f"{'up to ' * bool(others)}{room.free} {room.resource} free"
        lines.append(f"  {bar} {free}, {room.wanted} wanted")
    lines += [
        f"  ✗ {clip(blocker, _LONGEST_CODE_LINE)}" for blocker in group.blockers[:_MOST_LINES]
    ]
    if len(group.blockers) > _MOST_LINES:
        lines.append(f"  ✗ and {len(group.blockers) - _MOST_LINES} more")
    return [*lines, "  ✔ fits"] if group.fits else lines


def _quotes(report: Report, now: datetime) -> list[Block]:
    lines = []
    for event in report.events[:_MOST_EVENTS]:
        facts = [event.source, f"{event.count} times" * (event.count > 1)]
        facts.append(f"{duration(now - event.at)} ago" if event.at else "")
        source = ", ".join(filter(None, facts))
        origin = clip(f"{event.reason} ({source})" if source else event.reason, _LONGEST_CODE_LINE)
        lines.append(f"{origin}: {quoted(event.message, _LONGEST_LINE)}")
    said = report.scheduler_message
    if said and all(event.message != said for event in report.events[:_MOST_EVENTS]):
        lines.append(f"PodScheduled: {quoted(said, _LONGEST_LINE)}")
    return blocks.sections("*Kubernetes says*") + blocks.preformatted(lines) if lines else []
