"""What a thread is told as its incident goes on, and ends."""

from bot.incidents.record import Incident, UpdateKind
from bot.slack import blocks
from bot.slack.answer import label, title
from bot.slack.blocks import Block, Message, bold, escape
from diagnosis.wording import count, duration

_PREFACES = {
    "cause": "🔄 *The cause has changed.*",
    "revision": "🔄 *Another revision was rolled out, and it is stuck too.*",
    "spread": "🔄 *More workloads are stuck.*",
    "relapse": "🔴 *Stuck again.*",
}
_ENDINGS = {
    "running": ("✅", "recovered after {}. Its pods are running."),
    "finished": ("⚪", "is no longer Pending, after {}."),
    "deleted": ("⚪", "was deleted after {}. Nothing is Pending any more."),
    "scaled-down": ("⚪", "was scaled to zero after {}. Nothing is Pending, and nothing runs."),
    "storm-over": ("✅", "recovered or were deleted, after {}. None is Pending any more."),
}


def preface(update: UpdateKind | None, summary: str) -> list[Block]:
    return blocks.sections(f"{_PREFACES[update]} {escape(summary)}".strip()) if update else []


def ended(incident: Incident, cluster: str | None, *, with_cause: bool) -> Message:
    assert incident.end
    light, wording = _ENDINGS[incident.end.how]
    outcome = wording.format(duration(incident.end.at - incident.stuck_since))
    outcome = f"{outcome} {incident.end.remark}".strip()
    if incident.storm:
        name = f"All {count(len(incident.subjects), 'workload')}"
        heading = bold(name) + (f" in {escape(cluster)}" if cluster else "")
    else:
        name, heading = label(incident.subject), title(incident.subject, cluster)
    body = blocks.sections(f"{light} {heading} {escape(outcome)}")
    if with_cause:
        body += blocks.context(f"At the start: {escape(incident.summary)}")
    return blocks.message(f"{light} {name} {outcome}", body)


def button_removed(*, ended: bool) -> Message:
    why = "this incident is over" if ended else "things have changed since"
    text = f"The rollback button was removed: {why}."
    return blocks.message(text, blocks.context(text))
