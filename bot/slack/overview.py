"""Many stuck workloads at once, grouped by shared cause: the bare command, and storms."""

from collections import Counter
from collections.abc import Sequence

from bot.cluster.context import ReportContext
from bot.slack import blocks
from bot.slack.answer import caveat, label, status
from bot.slack.blocks import Block, Message, bold, code, escape
from diagnosis import Ref, Report, StuckGroup, group_by_cause
from diagnosis.wording import agree, count, listing

# These limits keep the channel's message on about one screen of a phone.
_IN_CHANNEL = 4
_MOST_CAUSES = 12
_FEW = 3
_LONGEST_WHY = 500
# Characters of names in a thread. Past this they are counted by namespace.
_NAMES_BUDGET = 12_000
# Even the smallest group has room for a few names.
_SMALLEST_BUDGET = 300
# The most that "1000 in NAMESPACE, " can take.
_NAMESPACE_ENTRY = 75


def head(
    reports: Sequence[Report],
    context: ReportContext,
    command: str,
    *,
    namespace: str = "",
    recovered: int = 0,
    down: Sequence[Ref] = (),
) -> Message:
    """`down` are the workloads that are not stuck, and serve nothing all the same."""
    run = agree(len(down), "runs, but has", "run, but have")
    unready = f"{listing(map(label, down), _FEW)} {run} no ready pod." if down else ""
    where = "".join(f" in {place}" for place in (namespace, context.cluster) if place)
    if not reports:
        text = f"🟢 Nothing{' that I can see' * bool(context.caveat)} is stuck{where}."
        text = f"🔴 No pod is Pending{where}. {unready}" if down else text
        return blocks.message(text, blocks.sections(escape(text)) + caveat(context))
    headline = f"{count(len(reports), 'workload')} {agree(len(reports), 'is', 'are')} stuck{where}."
    facts = []
    if idle := sum(report.health.ready == 0 for report in reports):
        facts.append(f"{idle} {agree(idle, 'has', 'have')} no ready pod.")
    if recovered:
        facts.append(f"{recovered} more {agree(recovered, 'is', 'are')} no longer stuck.")
    body = blocks.sections(" ".join([f"🔴 {bold(headline)}", *facts]))
    body += blocks.sections(f"Also, {escape(unready)}") if down else []
    groups = _by_cause(reports)
    for _, _, group in groups[:_IN_CHANNEL]:
        body += _group(group, context, listing((label(r.subject) for r in group), _FEW))
    if rest := groups[_IN_CHANNEL:]:
        others = count(sum(len(each.reports) for each in rest), "other")
        body += blocks.sections(escape(f"And {others}: {listing(g.code for g in rest)}."))
    example = code(f"{command} {label(groups[0].reports[0].subject)}")
    footer = f"For one workload's evidence and fixes: {example}"
    if not _all_in_head(groups):
        footer = f"All are listed below. {footer}"
    text = " ".join([f"🔴 {headline}", *facts, _why(groups[0].reports[0])])
    return blocks.message(text, body + caveat(context) + blocks.context(footer))


def details(
    reports: Sequence[Report], context: ReportContext, *, before: Sequence[Block] = ()
) -> list[Message]:
    """Return replies that cover every workload. None if the head names them all."""
    groups = _by_cause(reports)
    if _all_in_head(groups) and not before:
        return []
    body = list(before)
    for _, _, group in groups:
        budget = max(_SMALLEST_BUDGET, _NAMES_BUDGET * len(group) // len(reports))
        body += _group(group, context, _names(group, budget))
    return blocks.paginate(f"{count(len(reports), 'stuck workload')}, by cause", body)


def _why(report: Report) -> str:
    return report.causes[0].message if report.causes else report.summary


def _by_cause(reports: Sequence[Report]) -> list[StuckGroup]:
    groups = group_by_cause(reports)
    return groups if len(groups) <= _MOST_CAUSES else group_by_cause(reports, by_topic=False)


def _all_in_head(groups: list[StuckGroup]) -> bool:
    return len(groups) <= _IN_CHANNEL and all(len(each.reports) <= _FEW + 1 for each in groups)


def _group(group: list[Report], context: ReportContext, names: str) -> list[Block]:
    first = group[0]
    why = escape(_why(first), _LONGEST_WHY)
    if len(group) == 1:
        state = escape(status(first, context.now))
        return blocks.sections(f"{bold(label(first.subject))}: {state}\n{why}")
    if any(_why(report) != _why(first) for report in group):
        why = f"For {escape(label(first.subject))}: {why}"
    heading = f"{bold(count(len(group), 'workload'))}, {code(first.code)}"
    return blocks.sections(f"{heading}\n{why}\n{escape(names)}")


def _names(group: list[Report], budget: int) -> str:
    names = ", ".join(label(report.subject) for report in group)
    if len(names) <= budget:
        return names
    namespaces = Counter(report.subject.namespace for report in group).most_common()
    shown = namespaces[: budget // _NAMESPACE_ENTRY]
    parts = [f"{number} in {namespace}" for namespace, number in shown]
    if rest := namespaces[len(shown) :]:
        parts.append(f"{sum(n for _, n in rest)} in {count(len(rest), 'other namespace')}")
    return ", ".join(parts)
