"""Chooses how a workload is rolled back, by who manages it."""

from dataclasses import dataclass

from bot.cluster.client import Cluster
from bot.rollback import flux, native, policy
from bot.rollback.argocd import rollback as argocd
from bot.rollback.argocd.api import ArgoCD
from bot.rollback.argocd.ownership import find_owner
from bot.rollback.errors import ArgoError
from bot.rollback.manager import Aftercare, Plan
from bot.rollback.record import ArgoApp, Attempt, FluxObject
from bot.rollback.workload import Undo
from bot.settings import Settings
from diagnosis import Manager, Ref


@dataclass(frozen=True)
class Managers:
    settings: Settings
    cluster: Cluster
    argo: ArgoCD | None

    async def plan(self, undo: Undo, manager: Manager | None) -> Plan:
        # Argo CD first: what it renders from a chart carries Helm's labels too.
        application = await find_owner(self.argo, undo.workload, manager)
        if application and self.argo:
            visible = self.settings.visible
            return await argocd.plan(self.cluster, self.argo, undo, application, visible)
        if not manager:
            return native.plan(self.cluster, undo)
        if manager.tool == "flux":
            owner = Ref(manager.kind, manager.namespace, manager.name)
            return await flux.plan(self.cluster, undo, owner)
        raise policy.leave_to(manager, undo.workload.ref.namespace)

    def aftercare(self, attempt: Attempt) -> Aftercare | None:
        """Return None for a workload that nothing manages."""
        if isinstance(attempt.via, FluxObject):
            return flux.FluxAftercare(self.cluster, attempt, attempt.via)
        if not isinstance(attempt.via, ArgoApp):
            return None
        if not self.argo:
            raise ArgoError("I am no longer connected to Argo CD (WHYPENDING_ARGOCD_URL).")
        return argocd.ArgoAftercare(self.argo, attempt, attempt.via)
