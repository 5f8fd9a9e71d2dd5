"""What the thread is told about a rollback."""

from datetime import datetime

from bot.actions.notices import Notice, Paragraph, say
from bot.actions.rollback.record import Attempt
from diagnosis.wording import duration


def begun(attempt: Attempt) -> Notice:
    through = f" ({attempt.owner})" if attempt.owner else ""
    text = (
        f"is rolling back {attempt.subject} from revision {attempt.from_revision} to revision "
        f"{attempt.to_revision}{through}. I will say how it ends."
    )
    parts = [Paragraph(text), attempt.lasting_fix]
    if paused := attempt.policy is not None:
        parts.append(
            Paragraph(f"{attempt.owner} is paused. Fix the change in Git, then press Resume.")
        )
    return Notice(tuple(parts), attempt.click.user, resume_button=paused, undo_button=True)


def failed(attempt: Attempt, why: str) -> Notice:
    text = f"tried to roll back {attempt.subject}, and it failed. {why}"
    if attempt.policy is not None:
        text += f" The sync policy of {attempt.owner} is the same as before."
    return say(text, attempt.click.user)


def outcome(attempt: Attempt, text: str) -> Notice:
    paused = f" {attempt.owner} is still paused." if attempt.policy is not None else ""
    return say(text + paused)


def reminder(attempt: Attempt, now: datetime) -> Notice:
    text = (
        f"Reminder: {attempt.owner} has been paused for {duration(now - attempt.started_at)}, "
        f"since the rollback of {attempt.subject}. It deploys nothing until it is resumed."
    )
    return Notice((Paragraph(text),), resume_button=True)


def resumed(attempt: Attempt) -> Notice:
    return say(f"resumed {attempt.owner}, with the policy that it had before.", attempt.resumed_by)
