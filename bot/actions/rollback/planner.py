"""Chooses how a workload is rolled back, by who manages it."""

from dataclasses import dataclass

from bot.actions.rollback import argocd, flux, native, policy
from bot.actions.rollback.plan import GitOpsControl, RollbackPlan
from bot.actions.rollback.record import ArgoApp, Attempt, FluxObject
from bot.actions.rollback.target import RollbackTarget
from bot.cluster.client import ApiClient
from bot.gitops.argocd.api import ArgoCD
from bot.gitops.argocd.ownership import find_owner
from bot.gitops.errors import ArgoError
from bot.settings import Settings
from diagnosis import Manager, Ref


@dataclass(frozen=True)
class Planner:
    settings: Settings
    api: ApiClient
    argo: ArgoCD | None

    async def plan(self, target: RollbackTarget, manager: Manager | None) -> RollbackPlan:
        # Argo CD first: what it renders from a chart carries Helm's labels too.
        application = await find_owner(self.argo, target.workload, manager)
        if application and self.argo:
            visible = self.settings.visible
            return await argocd.plan(self.api, self.argo, target, application, visible)
        if not manager:
            return native.plan(self.api, target)
        if manager.tool == "flux":
            owner = Ref(manager.kind, manager.namespace, manager.name)
            return await flux.plan(self.api, target, owner)
        raise policy.leave_to(manager, target.workload.ref.namespace)

    def control(self, attempt: Attempt) -> GitOpsControl | None:
        """Return None for a workload that nothing manages."""
        if isinstance(attempt.via, FluxObject):
            return flux.FluxControl(self.api, attempt, attempt.via)
        if not isinstance(attempt.via, ArgoApp):
            return None
        if not self.argo:
            raise ArgoError("I am no longer connected to Argo CD (WHYPENDING_ARGOCD_URL).")
        return argocd.ArgoControl(self.argo, attempt, attempt.via)
