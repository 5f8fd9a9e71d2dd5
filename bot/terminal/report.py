"""A report, and the list of all that is stuck, as text."""

from collections import defaultdict
from datetime import datetime

from bot.terminal.page import Page, Styled
from diagnosis import NodeGroup, Quote, Remedy, Report, spelled
from diagnosis.wording import count, duration

_MOST_GROUPS = 15
_BAR = 10


def show_report(report: Report, now: datetime) -> None:
    page = Page()
    page.line(*_headline(report, now))
    if report.health.serving:
        page.paragraph(report.health.serving)
    page.line()
    page.paragraph(report.summary)
    if report.pod and report.target != f"pod/{report.pod}":
        page.paragraph(f"Examined pod {report.pod}.", style="dim")
    causes = [cause.message for cause in report.causes]
    if any(cause not in report.summary for cause in causes):
        page.section("Why", causes)
    page.section("What changed", report.changes)
    if report.groups:
        _show_nodes(page, report.groups)
    page.section("The cluster says", _quotes(report, now))
    page.section("Also", report.notes)
    page.section("Not checked", report.unchecked)
    if report.remedies:
        page.section("What to do, best first")
    for number, remedy in enumerate(report.remedies, 1):
        _show_remedy(page, number, remedy)


def show_stuck(reports: list[Report], now: datetime, scope: str, footnotes: list[str]) -> None:
    """List the workloads under their first causes, the most widespread cause first."""
    page = Page()
    by_cause = defaultdict(list)
    for report in reports:
        first = report.causes[0] if report.causes else None
        by_cause[f"{first.code} {first.topic}".strip() if first else report.stage].append(report)
    if reports:
        page.line((f"{count(len(reports), 'workload')} stuck {scope}", "bold"))
    else:
        page.line(("✔ ", "green"), f"Nothing is stuck {scope}.")
    for cause, alike in sorted(by_cause.items(), key=lambda item: (-len(item[1]), item[0])):
        page.section(f"{cause} ({count(len(alike), 'workload')})")
        for report in alike:
            page.line("  ", *_headline(report, now))
            why = report.causes[0].message if report.causes else report.summary
            page.paragraph(why, lead="    ")
    if reports:
        example = spelled(reports[0].subject)
        footnotes = [*footnotes, f"For evidence and fixes, add a target, such as {example}"]
    if footnotes:
        page.line()
    for footnote in footnotes:
        page.paragraph(footnote, style="dim")


def _headline(report: Report, now: datetime) -> list[Styled]:
    health = report.health
    age = f" for {duration(now - health.since)}" if health.since and report.stuck else ""
    mark = ("✖ ", "bold red") if report.stuck else ("✔ ", "bold green")
    name = (f"{report.namespace}/{report.target}", "bold")
    return [mark, name, f": {health.headline}{age}", (f" ({report.stage})", "dim")]


def _show_nodes(page: Page, groups: list[NodeGroup]) -> None:
    shown, rest = groups[:_MOST_GROUPS], groups[_MOST_GROUPS:]
    room = groups[0].room
    wanted = f", with the most {room.resource} free of {room.wanted} wanted" if room else ""
    page.section(f"Nodes, nearest to fitting first{wanted}")
    names = [_group_name(group) for group in shown]
    name_width = max(map(len, names))
    free_width = max(len(group.room.free) if group.room else 0 for group in shown)
    for name, group in zip(names, shown, strict=True):
        parts: list[Styled] = [f"  {name:<{name_width}}  "]
        if group.room:
            # Only a node with enough gets a full bar.
            filled = (
                _BAR if group.room.share >= 1 else min(round(group.room.share * _BAR), _BAR - 1)
            )
            parts += [("█" * filled, "green" if filled == _BAR else "yellow")]
            parts += [("░" * (_BAR - filled), "dim"), f" {group.room.free:<{free_width}}  "]
        page.line(*parts, ("fits", "green") if group.fits else "; ".join(group.blockers))
    if rest:
        hidden = count(sum(len(group.nodes) for group in rest), "more node")
        page.line((f"  and {hidden}, further from fitting; -o json has them all", "dim"))


def _group_name(group: NodeGroup) -> str:
    first, *others = group.nodes
    return f"{first} and {len(others)} like it" if len(others) > 1 else ", ".join(group.nodes)


def _quotes(report: Report, now: datetime) -> list[str]:
    quotes = list(report.events)
    said = report.scheduler_message
    if said and all(said != quote.message for quote in quotes):
        quotes.insert(0, Quote("PodScheduled", "", said))
    lines = []
    for quote in quotes:
        facts = [
            quote.source,
            f"{quote.count} times" if quote.count > 1 else "",
            f"{duration(now - quote.at)} ago" if quote.at else "",
        ]
        aside = f" ({', '.join(filter(None, facts))})" if any(facts) else ""
        lines.append(f"{quote.reason}{aside}: {quote.message}")
    return lines


def _show_remedy(page: Page, number: int, remedy: Remedy) -> None:
    indent = " " * 5
    if number > 1:
        page.line()
    page.paragraph(remedy.title, lead=f"  {number}. ", style="bold")
    if remedy.verified:
        page.line(indent, ("✔ fits in simulation", "green"))
    elif remedy.unproved:
        page.paragraph(f"Not proved: {remedy.unproved}", lead=indent, style="yellow")
    if remedy.risk:
        only_looks = remedy.kinds == ["inspect"]
        page.paragraph(remedy.risk if only_looks else f"Risk: {remedy.risk}", lead=indent)
    for command in remedy.commands:
        page.line(indent, (command, "cyan"))
