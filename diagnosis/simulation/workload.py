"""One workload's pods during a run: creating them, giving them nodes and deleting them."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from msgspec.structs import replace

from diagnosis.model.doubts import Doubt
from diagnosis.model.pod import Pod
from diagnosis.model.workload import Workload
from diagnosis.scheduling.admission.new_claims import ephemeral_claims, stateful_claims
from diagnosis.scheduling.admission.refusals import AdmissionFault, admission_faults
from diagnosis.scheduling.eviction import Hold
from diagnosis.scheduling.preemption import Preemption
from diagnosis.simulation import claims, devices
from diagnosis.simulation.budget import POD_WORK
from diagnosis.simulation.cluster import SimulatedCluster
from diagnosis.simulation.edited import EditedWorkload
from diagnosis.workloads.state import WorkloadState

# Filters ask whether a pod is being deleted, and never since when.
_SOME_TIME = datetime.fromtimestamp(0, UTC)


class NodeNameSet(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "its nodeName bypasses the scheduler"


class CannotTerminate(Doubt, frozen=True):
    pod: str
    node: str

    @property
    def message(self) -> str:
        return f"{self.pod} cannot terminate while {self.node} is unreachable"


@dataclass
class Replica:
    pod: Pod
    revision: str
    ready: bool = False
    # It was refused for a reason whose end the scheduler does not watch for.
    overlooked: bool = False

    @property
    def node(self) -> str:
        return self.pod.spec.node_name


class SimulatedWorkload:
    """A pod that gets a node becomes ready."""

    def __init__(self, state: WorkloadState, cluster: SimulatedCluster) -> None:
        self.state, self.cluster = state, cluster
        self.edited = EditedWorkload(state)
        history = state.history
        self.templates = {each.label: each.template for each in history.revisions}
        self.templates[self.revision] = self.current.spec.template
        self.replicas = {
            pod.name: Replica(pod, found.label if (found := history.of(pod)) else "", pod.ready)
            for pod in state.pods
            if pod.live
        }
        # How many replicas each revision has on each node.
        self.on_node = Counter((each.revision, each.node) for each in self.replicas.values())
        self.terminating: list[Replica] = []
        # The last pod of the current revision that admission refused, and why.
        self.refused: tuple[Pod, list[AdmissionFault]] | None = None
        # How many pods have been created, by revision.
        self.created: Counter[str] = Counter()
        self.doubts: dict[Doubt, None] = {}
        self.preemptions: list[Preemption] = []
        # The budgets that keep a pod of its on a node that is being drained.
        self.held_by: list[Hold] = []
        # Whether a drain left it with no ready pod for a while.
        self.went_dark = False
        self._numbers = count()
        self._overlaps = state.adapter.overlaps_pods and state.rolling
        for pod in state.pods:
            if pod.deleting:
                self._remove(pod)

    @property
    def current(self) -> Workload:
        return self.edited.workload

    @property
    def revision(self) -> str:
        """The label of the revision that it is rolling out."""
        return self.edited.revision

    def doubt(self, doubt: Doubt | None) -> None:
        if doubt:
            self.doubts[doubt] = None

    def update(self, edited: EditedWorkload) -> None:
        self.edited = edited
        self.templates[self.revision] = self.current.spec.template
        if edited.edits_template and self.state.adapter.fixed_template:
            # No controller replaces these pods: they are patched, or someone recreates them.
            for replica in self.replicas.values():
                if not replica.node:
                    replica.pod, replica.revision = edited.remake(replica.pod), self.revision

    def create(self, revision: str, name: str = "", node: str = "") -> bool:
        """Make a pod of a revision, unless admission refuses it."""
        if self.state.bare_pod:
            return False
        cluster, namespace = self.cluster, self.state.namespace
        cluster.budget.spend(POD_WORK)
        names = (f"{self.current.name}-new-{number}" for number in self._numbers)
        name = name or next(
            each for each in names if not self.state.snapshot.get(Pod, namespace, each)
        )
        pod, doubt = self.edited.make(self.templates[revision], name, revision, node)
        snapshot, quotas = cluster.snapshot, cluster.quotas[namespace]
        needed = stateful_claims(pod, self.current, snapshot) + ephemeral_claims(pod, snapshot)
        faults = admission_faults(pod.spec, namespace, snapshot, quotas)
        faults += quotas.claim_refusals(needed)
        if revision == self.revision:
            self.refused = (pod, faults) if faults else None
        cluster.is_tight |= bool(faults)
        if faults or _exceeds_its_limits(pod):
            return False
        self.doubt(doubt)
        if revision == self.revision and not self.created[revision]:
            self.doubts |= dict.fromkeys(self.edited.factory.admission_doubts(pod))
        cluster.count_pods(1)
        self.created[revision] += 1
        quotas.charge(pod.spec, 1)
        quotas.charge_claims(needed)
        self.doubt(claims.create(needed, snapshot))
        replica = self.replicas[pod.name] = Replica(pod, revision)
        if pod.spec.node_name:
            self.doubt(NodeNameSet())
            self.bind(replica, pod.spec.node_name)
        return True

    def bind(self, replica: Replica, node: str) -> None:
        cluster = self.cluster
        cluster.budget.spend(POD_WORK)
        replica.pod, replica.ready = replica.pod.on(node), True
        self.on_node[replica.revision, node] += 1
        self.doubt(claims.bind_for(replica.pod, cluster.snapshot))
        self.doubt(devices.reserve(replica.pod, cluster.snapshot))
        cluster.put(replica.pod)

    def delete(self, replica: Replica) -> None:
        pod = self._take_out(replica.pod)
        if replica.node and self.cluster.order.eager and self._overlaps:
            self.cluster.budget.spend(POD_WORK)
            metadata = replace(pod.metadata, deletion_timestamp=_SOME_TIME)
            self.cluster.put(replace(pod, metadata=metadata))
            self.terminating.append(replica)
        else:
            self._remove(pod)

    def has(self, pod: Pod) -> bool:
        return pod.namespace == self.state.namespace and pod.name in self.replicas

    def evict(self, pod: Pod) -> None:
        if self.state.bare_pod and pod.controller:
            self.requeue(self.replicas[pod.name])
        else:
            self._remove(self._take_out(pod))

    def requeue(self, replica: Replica) -> None:
        """Let an evicted pod come back as it was, for an owner that is not simulated."""
        self.cluster.vacate(replica.pod)
        self.on_node[replica.revision, replica.node] -= 1
        self.replicas[replica.pod.name] = Replica(replica.pod.on(""), replica.revision)

    def finish_terminations(self) -> bool:
        """Let the terminating pods go, and return whether there were any."""
        gone, self.terminating = self.terminating, []
        for replica in gone:
            self._remove(replica.pod)
        return bool(gone)

    def _take_out(self, pod: Pod) -> Pod:
        replica = self.replicas.pop(pod.name)
        self.cluster.count_pods(-1)
        self.on_node[replica.revision, replica.node] -= 1
        return replica.pod

    def _remove(self, pod: Pod) -> None:
        waits_for_it = self.state.history.current and not self._overlaps
        if not self.cluster.remove(pod) and waits_for_it:
            self.doubt(CannotTerminate(pod.name, pod.spec.node_name))


def _exceeds_its_limits(pod: Pod) -> bool:
    return any(
        name in container.resources.limits and value.milli > container.resources.limits[name].milli
        for container in pod.spec.all_containers
        for name, value in container.resources.requests.items()
    )
