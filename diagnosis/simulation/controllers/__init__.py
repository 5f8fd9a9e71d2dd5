"""The workload controllers, as far as they decide which pods exist."""

from diagnosis.simulation.controllers.base import Controller
from diagnosis.simulation.controllers.daemon_set import DaemonSetController
from diagnosis.simulation.controllers.deployment import DeploymentController
from diagnosis.simulation.controllers.stateful_set import StatefulSetController
from diagnosis.simulation.workload import SimulatedWorkload
from diagnosis.workloads.adapters.base import WorkloadAdapter
from diagnosis.workloads.adapters.daemon_set import DaemonSetAdapter
from diagnosis.workloads.adapters.deployment import DeploymentAdapter
from diagnosis.workloads.adapters.stateful_set import StatefulSetAdapter

# Only a kind that replaces its pods needs a controller of its own.
_CONTROLLERS: dict[type[WorkloadAdapter], type[Controller]] = {
    DeploymentAdapter: DeploymentController,
    StatefulSetAdapter: StatefulSetController,
    DaemonSetAdapter: DaemonSetController,
}


def controller_for(workload: SimulatedWorkload) -> Controller:
    return _CONTROLLERS.get(type(workload.state.adapter), Controller)(workload)
