"""A rollback that a button can offer, or the reason that there is none."""

from dataclasses import dataclass
from datetime import datetime

from bot.actions.buttons import ButtonValue
from bot.actions.rollback.plan import RollbackPlan
from bot.actions.rollback.target import RollbackTarget
from bot.cluster.plain import digest


@dataclass(frozen=True)
class Offer:
    target: RollbackTarget
    plan: RollbackPlan
    closes_at: datetime

    @property
    def button(self) -> ButtonValue:
        plan, deleted = self.plan, len(self.target.rollback.delete_pods)
        return self._button(plan.changes, plan.annotation_changes, deleted, plan.policy is not None)

    def matches(self, button: ButtonValue) -> bool:
        """Whether the button with this value listed what would change now."""
        # Release 0.1.0 put less in the digest, and its buttons must keep working.
        return button in (self.button, self._button())

    def _button(self, *more: object) -> ButtonValue:
        workload, rollback = self.target.workload, self.target.rollback
        shown = [rollback.to_revision, self.plan.lock, self.plan.objects, *more]
        return ButtonValue(workload.ref, workload.uid, rollback.from_revision, digest(shown))


@dataclass(frozen=True)
class NoOffer:
    reason: str
    # What to run instead.
    command: str = ""
    # The cluster or Argo CD failed, so a later try may give a button.
    temporary: bool = False
