"""Many culprits at once, the worst first: the bare command, a storm, and a backlog."""

from collections.abc import Sequence

from bot.cluster.context import ReportContext
from bot.slack import blocks, shared
from bot.slack.answer import caveat, label
from bot.slack.blocks import IN_CHANNEL, Block, Message, bold, escape
from bot.slack.prose import fitted, shortened
from diagnosis import CulpritGroup, Ref, Report, group_by_culprit, spelled
from diagnosis.wording import agree, count, joined, listing

# The start of each button's action ID. Its value is a workload, and perhaps a namespace to stay in.
DETAILS = "details"
_IN_HEAD = 2
# Further culprits are only named.
_MOST_WITH_BUTTONS = 40
_LONGEST_ENTRY, _LONGEST_LIST = 400, 100


def head(
    reports: Sequence[Report],
    context: ReportContext,
    *,
    namespace: str = "",
    recovered: int = 0,
    down: Sequence[Ref] = (),
    backlog: bool = False,
) -> Message:
    """`down` are the workloads that are not stuck, and serve nothing all the same."""
    run = agree(len(down), "runs, but has", "run, but have")
    names = blocks.clip(listing(map(label, down), 2), _LONGEST_LIST)
    unready = f"{names} {run} no ready pod." if down else ""
    where = "".join(f" in {place}" for place in (namespace, context.cluster) if place)
    if not reports:
        text = f"🟢 Nothing{' that I can see' * bool(context.caveat)} is stuck{where}."
        text = f"🔴 No pod is Pending{where}. {unready}" if down else text
        return blocks.message(text, blocks.sections(escape(text)) + caveat(context))
    groups, number = group_by_culprit(reports), len(reports)
    headline = f"{count(number, 'workload')} {agree(number, 'is', 'are')} stuck{where}."
    idle = sum(report.serves_nothing for report in reports)
    facts = joined(
        "This began before I started." * backlog,
        f"{idle} {agree(idle, 'serves', 'serve')} nothing." * bool(idle and number > 1),
        f"{recovered} more {agree(recovered, 'has', 'have')} left this list." * bool(recovered),
        f"Also, {unready}" * bool(down),
    )
    first = joined(f"🔴 {bold(headline, _LONGEST_LIST)}", escape(facts, 2 * _LONGEST_LIST))
    more = len(groups) - _IN_HEAD
    footer = f"{count(more, 'more culprit')} in the thread." * (more > 0)
    room = (IN_CHANNEL - len(first) - len(footer)) // len(groups[:_IN_HEAD]) - len(" Details ") - 1
    entries = [_entry(group, number, room) for number, group in enumerate(groups[:_IN_HEAD])]
    body = blocks.sections(first) + entries + caveat(context) + blocks.context(footer)
    return blocks.message(joined(f"🔴 {headline}", facts, groups[0].summary), body)


def details(
    reports: Sequence[Report], *, before: Sequence[Block] = (), after_head: bool = True
) -> list[Message]:
    """Return replies for the culprits that the head has no room for, or else for all."""
    groups = group_by_culprit(reports)[_IN_HEAD * after_head :]
    shown, rest = groups[:_MOST_WITH_BUTTONS], groups[_MOST_WITH_BUTTONS:]
    body = [*before, *(_entry(group, n, _LONGEST_ENTRY) for n, group in enumerate(shown))]
    if others := [report for group in rest for report in group.reports]:
        names = escape(shared.names_of(others, 2 * shared.NAMES_BUDGET))
        body += blocks.sections(f"*And {count(len(others), 'more workload')}:* {names}")
    return blocks.paginate(f"{count(len(reports), 'stuck workload')}, by culprit", body)


def _entry(group: CulpritGroup, number: int, room: int) -> Block:
    first, names = group.reports[0], group.reports[0].focus.short_names
    value = spelled(first.subject)
    if len(group.reports) == 1:
        idle = ", serving nothing" * first.serves_nothing
        state = escape(f"{first.health.headline}{idle}.", room // 3)
        who = f"{bold(label(first.subject), room // 3)}: {state}"
        why, _ = fitted(shortened(first.summary, names), "", room - len(who) - 1)
        text = f"{who}\n{why}"
    else:
        text = shared.entry(group.reports, room)
        if all(each.namespace == first.namespace for each in group.reports):
            value += f" {first.namespace}"
    return blocks.beside(text, blocks.button("Details", f"{DETAILS}-{number}", value))
