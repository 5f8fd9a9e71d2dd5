"""A plan as the reader gets it: a title, the commands that were simulated, and their risk."""

import json

from diagnosis.model.pod import Pod
from diagnosis.remedies.edits import (
    WHOLE_POD,
    DeletePods,
    NodeEdit,
    Scale,
    SetResources,
    UndoRollout,
    WorkloadEdit,
)
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.remedy import Remedy
from diagnosis.wording import continued, sentence
from diagnosis.workloads.managers import Manager


def rendered(plan: Plan, doubts: list[str]) -> Remedy:
    edits = [
        *plan.of(NodeEdit),
        *plan.of(WorkloadEdit),
        *plan.of(UndoRollout),
        *plan.of(DeletePods),
    ]
    titles = [edit.title for edit in edits]
    risks = [edit.risk for edit in edits]
    commands = _commands(plan)
    if plan.must_recreate:
        kind = "pod" if isinstance(plan.situation.subject, Pod) else "Job"
        first = len(plan.of(NodeEdit))
        titles[first] = f"Recreate the {kind} with this change: {continued(titles[first])}"
        doubts = [f"the API does not accept this change to an existing {kind}", *doubts]
        commands = _node_commands(plan)
    elif (
        plan.edits_template and plan.situation.rolling and any(p.ready for p in plan.situation.pods)
    ):
        risks.append("This starts a rollout, which replaces the running pods too.")
    if plan.situation.manager and any((plan.ops, plan.of(UndoRollout))):
        risks.append(_at_the_source(plan.situation.manager, undo=bool(plan.of(UndoRollout))))
    kinds = list(dict.fromkeys(edit.kind for edit in edits))
    risk = " ".join(dict.fromkeys(filter(None, risks)))
    title = "; ".join([titles[0], *map(continued, titles[1:])])
    return Remedy(title, kinds, commands, not doubts, risk, sentence(doubts[0]) if doubts else "")


def _node_commands(plan: Plan) -> list[str]:
    return [plan.situation.kubectl(*edit.words(), namespaced=False) for edit in plan.of(NodeEdit)]


def _commands(plan: Plan) -> list[str]:
    kubectl, target = plan.situation.kubectl, str(plan.situation.subject.ref)
    commands = _node_commands(plan)
    # One command for all the workload's edits: two would start two rollouts.
    commands += [kubectl(*_workload_words(plan, target))] if plan.ops else []
    for undo in plan.of(UndoRollout):
        commands.append(kubectl("rollout", "undo", target, f"--to-revision={undo.revision.number}"))
    # The controller may get there first, and kubectl can wait for ever on a name that comes back.
    flags = ("--ignore-not-found", "--wait=false")
    return commands + [kubectl("delete", "pod", *e.pods, *flags) for e in plan.of(DeletePods)]


def _workload_words(plan: Plan, target: str) -> list[str]:
    edits, sizes = plan.of(WorkloadEdit), plan.of(SetResources)
    if len(edits) == 1 and isinstance(edits[0], Scale):
        return ["scale", target, f"--replicas={edits[0].replicas}"]
    containers = {name for edit in sizes for name, _ in edit.values}
    if len(sizes) == len(edits) and len(containers) == 1 and WHOLE_POD not in containers:
        stated = {
            side: ",".join(
                f"{e.topic}={v}" for e in sizes for (_, s), v in e.values.items() if s == side
            )
            for side in ("requests", "limits")
        }
        flags = [f"--{side}={values}" for side, values in stated.items() if values]
        return ["set", "resources", target, "-c", containers.pop(), *flags]
    ops = plan.ops
    if isinstance(plan.situation.subject, Pod):
        ops = [op._replace(path=op.path[2:]) for op in ops]
    patch = json.dumps([op.as_json() for op in ops], separators=(",", ":"))
    return ["patch", target, "--type=json", "-p", patch]


def _at_the_source(manager: Manager, *, undo: bool) -> str:
    change = "revert the commit that caused this" if undo else "make this change"
    place = " ".join(filter(None, (manager.repository, manager.path and f"at {manager.path}")))
    name = manager.name
    match manager.tool:
        case "argocd":
            return (
                f"Argo CD app {name} owns this workload, and the command will be reverted at its"
                f" next sync or self-heal: {change} in {place or 'its Git repository'}."
            )
        case "flux":
            source = place or (
                "the release's values" if manager.kind == "HelmRelease" else "its source"
            )
            return (
                f"Flux {manager.kind} {manager.namespace}/{name} owns this workload, and the"
                f" command will be reverted when it next applies it: {change} in {source}."
            )
        case "helm":
            how = "use helm rollback" if undo else "make this change in its values"
            return (
                f"Helm release {name} owns this workload, and the command will be reverted by its"
                f" next upgrade: {how}."
            )
    return (
        f"{manager.kind} {name} owns this workload, and the command will be reverted: make the"
        f" change in that {manager.kind}."
    )
