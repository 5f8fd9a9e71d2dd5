"""The kubectl commands for edits."""

import json
import re
import shlex
from collections.abc import Sequence

from diagnosis.causes.cause import Command, in_cluster, in_namespace
from diagnosis.causes.situation import Situation
from diagnosis.simulation.edited import EditedWorkload
from diagnosis.simulation.edits import (
    WHOLE_POD,
    DeletePods,
    Edit,
    NodeEdit,
    Scale,
    SetResources,
    UndoRollout,
)

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def kubectl(command: Command, situation: Situation) -> str:
    """Render one line for bash, in which whatever the cluster called a thing stays one word."""
    options = situation.options
    line = ["kubectl", *command.words]
    line += ["-n", situation.namespace] if command.namespaced else []
    line += ["--context", options.context] if options.context else []
    line += ["--kubeconfig", options.kubeconfig] if options.kubeconfig else []
    return " ".join(map(_shell_word, line))


def _shell_word(word: str) -> str:
    if not _CONTROL.search(word):
        return shlex.quote(word)
    escaped = word.replace("\\", "\\\\").replace("'", "\\'")
    return "$'" + _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", escaped) + "'"


def command_for(edits: Sequence[Edit], edited: EditedWorkload) -> Command:
    """`edits` is one of the groups that `by_command` returns."""
    target = str(edited.state.ref)
    match edits:
        case [NodeEdit() as edit]:
            return in_cluster(*edit.words())
        case [UndoRollout(_, revision)]:
            return in_namespace("rollout", "undo", target, f"--to-revision={revision.number}")
        case [DeletePods(_, pods)]:
            # The controller may delete it first, and kubectl can hang on a name that returns.
            return in_namespace("delete", "pod", *pods, "--ignore-not-found", "--wait=false")
        case [Scale(_, replicas)]:
            return in_namespace("scale", target, f"--replicas={replicas}")
    return _set_resources(edits, target) or _patch(edited, target)


def _set_resources(edits: Sequence[Edit], target: str) -> Command | None:
    """This is easier to read than a patch, and can change the resources of one container."""
    sizes = [edit for edit in edits if isinstance(edit, SetResources)]
    containers = {name for edit in sizes for name, _ in edit.values}
    if len(sizes) != len(edits) or len(containers) != 1 or WHOLE_POD in containers:
        return None
    stated = {
        side: ",".join(
            f"{e.resource}={v}" for e in sizes for (_, s), v in e.values.items() if s == side
        )
        for side in ("requests", "limits")
    }
    flags = [f"--{side}={values}" for side, values in stated.items() if values]
    return in_namespace("set", "resources", target, "-c", containers.pop(), *flags)


def _patch(edited: EditedWorkload, target: str) -> Command:
    ops = edited.ops
    if edited.state.bare_pod:
        ops = [op._replace(path=op.path[2:]) for op in ops]
    patch = json.dumps([op.as_json() for op in ops], separators=(",", ":"))
    return in_namespace("patch", target, "--type=json", "-p", patch)
