"""A hub's Applications are not in the cluster that they deploy to, so its API is asked."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from bot.cluster.client import ApiClient
from bot.cluster.decoding import convert
from bot.cluster.errors import ClusterError
from bot.cluster.workloads import KINDS_WITH_REVISIONS, LiveWorkload
from bot.errors import Refused
from bot.gitops.argocd.api import ArgoCD
from bot.gitops.argocd.ownership import find_owner, written_by_argo
from bot.gitops.errors import ArgoError
from diagnosis import KINDS, Application, Manager, Object, Ref, Snapshot, manager_of, subject_of

log = logging.getLogger(__name__)

# A person is waiting for the diagnosis.
_PATIENCE = 2.0
# A workload seldom changes hands, and a click asks again.
_REMEMBER_SECONDS = 60.0
_UNCONFIRMED = (
    "Argo CD wrote this workload, and may undo a change by hand. I could not find its app."
)


@dataclass
class Hub:
    api: ApiClient
    argo: ArgoCD
    # By the workload's UID, with the time at which it is forgotten.
    _owners: dict[str, tuple[float, Application]] = field(default_factory=dict)

    async def completed(self, snapshot: Snapshot, ref: Ref) -> tuple[Snapshot, str]:
        """Return the snapshot with the Application that deploys the target, or else a caveat."""
        subject = snapshot.lookup(subject_of(snapshot, ref)) if snapshot.lookup(ref) else None
        if subject is None or subject.kind not in KINDS_WITH_REVISIONS:
            return snapshot, ""
        manager = manager_of(snapshot, subject)
        # What Argo CD renders from a chart may look like a Helm release.
        if manager and (manager.repositories or manager.tool not in ("argocd", "helm")):
            return snapshot, ""
        self._owners = {k: v for k, v in self._owners.items() if v[0] > time.monotonic()}
        caveat, uid = "", subject.metadata.uid
        if uid not in self._owners:
            caveat = await self._ask(subject, manager)
        return snapshot.updated([self._owners[uid][1]]) if uid in self._owners else snapshot, caveat

    async def _ask(self, subject: Object, manager: Manager | None) -> str:
        workload = None
        try:
            async with asyncio.timeout(_PATIENCE):
                workload = await LiveWorkload.read(self.api, subject.ref, subject.metadata.uid)
                found = workload and await find_owner(self.argo, workload, manager)
        except (Refused, ArgoError, ClusterError, TimeoutError) as error:
            log.info("cannot find a workload's Argo CD app", extra={"error": str(error)})
            is_said = manager is not None and manager.tool == "argocd"
            return _UNCONFIRMED * bool(
                workload and written_by_argo(workload.manifest) and not is_said
            )
        if workload and found:
            # The workload's UID has proved where it deploys, whatever Argo CD calls that place.
            here = found | {"spec": found["spec"] | {"destination": {}}}
            if isinstance(app := convert(KINDS["Application"], here), Application):
                self._owners[workload.uid] = time.monotonic() + _REMEMBER_SECONDS, app
        return ""
