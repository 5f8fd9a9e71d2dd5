"""A plan as the reader gets it: a title, the commands that were simulated, and their risk."""

from diagnosis.causes.cause import NextStep
from diagnosis.causes.situation import Situation
from diagnosis.model.doubts import Doubt
from diagnosis.remedies.commands import command_for, kubectl
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.remedy import Remedy
from diagnosis.simulation.edits import RemedyKind, UndoRollout, by_command
from diagnosis.wording import continued, count, joined, sentence
from diagnosis.workloads.changes import Field, changes
from diagnosis.workloads.managers import Manager


class EditRefused(Doubt, frozen=True):
    kind: str

    @property
    def message(self) -> str:
        return f"the API does not accept this change to an existing {self.kind}"


def rendered(plan: Plan, doubts: list[Doubt]) -> Remedy:
    situation, edited, commands = plan.situation, plan.edited, by_command(plan.edits)
    edits = tuple(edit for command in commands for edit in command)
    proposals = sorted(plan.proposals, key=lambda proposal: edits.index(proposal.edit))
    titles, risks = [each.title for each in proposals], [each.risk for each in proposals]
    if edited.must_recreate:
        kind, first = "pod" if situation.bare_pod else situation.ref.kind, len(plan.node_edits)
        titles[first] = f"Recreate the {kind} with this change: {continued(titles[first])}"
        doubts, commands = [EditRefused(kind), *doubts], commands[:first]
    elif stopped := stopped_at_once(plan):
        risks.append(recreate_warning(stopped))
    elif edited.edits_template and situation.rolling and any(p.ready for p in situation.pods):
        risks.append("This starts a rollout, which replaces the running pods too.")
    if situation.manager and _seems_to_undo_only_a_restart(plan):
        risks.append(
            "If the restart is the only change, the source needs no change. If not, revert the"
            " other change there too."
        )
    elif situation.manager and (edited.ops or plan.of(UndoRollout)):
        risks.append(_at_the_source(situation.manager, undo=bool(plan.of(UndoRollout))))
    return Remedy(
        title="; ".join([titles[0], *map(continued, titles[1:])]),
        kinds=list(dict.fromkeys(edit.kind for edit in edits)),
        commands=[kubectl(command_for(command, edited), situation) for command in commands],
        verified=not doubts,
        risk=joined(*dict.fromkeys(risks)),
        unproved=sentence(doubts[0].message) if doubts else "",
        edits=edits,
    )


def stopped_at_once(plan: Plan) -> int:
    """Count the serving pods that the Recreate strategy would stop before any new one exists."""
    situation = plan.situation
    if not (situation.recreates and (plan.edited.edits_template or plan.of(UndoRollout))):
        return 0
    return sum(pod.ready for pod in situation.pods)


def recreate_warning(pods: int) -> str:
    return (
        f"Its strategy is Recreate, so this first stops its {count(pods, 'serving pod')}. Nothing"
        " serves until a new pod is ready."
    )


def inspection(step: NextStep, situation: Situation) -> Remedy:
    command = kubectl(step.command, situation)
    return Remedy(step.title, [RemedyKind.INSPECT], [command], False, step.advice)


def _seems_to_undo_only_a_restart(plan: Plan) -> bool:
    """Not certain, because env values, commands and args are not read."""
    before, after = (each.workload.spec.template for each in (plan.situation, plan.edited))
    return [each.field for each in changes(before, after)] == [Field.RESTART]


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
