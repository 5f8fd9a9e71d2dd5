"""Why no scheduler has taken a pod up: a gate, a device claim, or nobody to schedule it."""

from datetime import timedelta

from diagnosis.causes.explanation import Explanation, NextStep, Scene
from diagnosis.causes.peers import describe_pod
from diagnosis.causes.situation import Situation
from diagnosis.model.devices import ResourceClaim
from diagnosis.model.pod import DEFAULT_SCHEDULER, Pod
from diagnosis.scheduling.blockers import DeviceProblem
from diagnosis.wording import agree, listing, lookalike, quoted

# A running scheduler answers within milliseconds, unless its queue is long.
SCHEDULER_PATIENCE = timedelta(seconds=5)


def holds_back(problem: DeviceProblem) -> bool:
    """Whether it keeps the pod out of the scheduler's queue altogether."""
    return problem.why not in ("no-class", "elsewhere")


def explain_gates(situation: Situation, pod: Pod) -> Explanation:
    gates = [gate.name for gate in pod.spec.scheduling_gates]
    lead = (
        f"The scheduling {agree(len(gates), 'gate', 'gates')} {listing(gates)}"
        f" {agree(len(gates), 'holds', 'hold')} it back, so the scheduler has not tried it."
    )
    advice = (
        "The controller that set a gate is the one to lift it. Lifting it by hand skips that"
        " controller's check."
    )
    step = describe_pod(situation, pod.name, advice)
    more = []
    if any(gate.startswith("kueue.x-k8s.io/") for gate in gates):
        queue = pod.labels.get("kueue.x-k8s.io/queue-name")
        more.append(f"Kueue lifts it once {f'queue {queue}' if queue else 'its queue'} has quota.")
        step = NextStep(
            "See why Kueue waits", situation.kubectl("describe", "workloads.kueue.x-k8s.io"), advice
        )
    return Explanation("scheduling-gate", gates[0], lead, more, step)


def other_schedulers(situation: Situation) -> set[str]:
    """Name the schedulers that are known to work, because their pods have nodes."""
    placed = (pod for node in situation.snapshot.nodes.values() for pod in node.pods)
    return {DEFAULT_SCHEDULER, *(pod.spec.scheduler_name for pod in placed)}


def explain_no_scheduler(situation: Situation, pod: Pod) -> Explanation:
    name = pod.spec.scheduler_name
    command = situation.kubectl("get", "leases", "-n", "kube-system", namespaced=False)
    step = NextStep(
        "See which schedulers are running", command, "A running scheduler keeps renewing its Lease."
    )
    if name == DEFAULT_SCHEDULER:
        lead = (
            "No scheduler has looked at it, although it fits: kube-scheduler may be down or far"
            " behind."
        )
        return Explanation("no-scheduler", name, lead, step=step)
    known = other_schedulers(situation)
    lead = f"Its schedulerName is {name}, and no scheduler of that name has looked at it."
    if name in known:
        lead += " That scheduler has placed other pods, so it may be down or queueing this one."
    elif near := lookalike(name, known):
        lead += f" Was {near} meant?"
    return Explanation(
        "no-scheduler",
        name,
        lead,
        ["kube-scheduler ignores pods that name another scheduler."],
        step,
    )


def explain_devices(scene: Scene) -> Explanation:
    return explain_device_problems(scene.situation, scene.pod, list(scene.hits(DeviceProblem)))


def explain_device_problems(
    situation: Situation, pod: Pod, problems: list[DeviceProblem]
) -> Explanation:
    told = [_device_problem(situation, pod, problem) for problem in problems]
    step = NextStep(
        "See the namespace's device claims",
        situation.kubectl("get", "resourceclaims,resourceclaimtemplates"),
    )
    return Explanation("device-claim", problems[0].claim, told[0], told[1:3], step)


def _device_problem(situation: Situation, pod: Pod, problem: DeviceProblem) -> str:
    claim = f"Its ResourceClaim {problem.claim}"
    match problem.why:
        case "absent":
            return f"{claim} does not exist."
        case "deleting":
            return f"{claim} is being deleted."
        case "foreign":
            return f"{claim} was made for another pod."
        case "no-class":
            return f"{claim} asks for DeviceClass {problem.device_class}, which does not exist."
        case "not-generated":
            failures = situation.events(pod, "FailedResourceClaimCreation")
            words = f": {quoted(failures[0].message)}" if failures else ""
            return f"No ResourceClaim has been made for it from template {problem.claim}{words}."
    found = situation.snapshot.get(ResourceClaim, pod.namespace, problem.claim)
    assert found and found.status.allocation
    return f"{claim} is already allocated, on nodes with {found.status.allocation.node_selector}."
