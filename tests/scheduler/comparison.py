"""Compares the engine's blockers for one pod with the real scheduler's verdicts."""

import time

from tests.lab import FILTERS

DEVICES = "DynamicResources"
UNUSABLE_CLAIM = {"pvc-missing", "pvc-unbound"}
# The scheduler's cache trails the API server, so a difference counts only if it lasts.
PAUSES = (0, 0.3, 1.5)


def aborted_by_devices(passed):
    return DEVICES in passed.errors.get("all", "")


def _differences(passed, blockers):
    codes = {code for on_node in blockers.values() for _, code in on_node}
    # Alone, this filter may fail on a node that an earlier one keeps it from. Then it has no
    # verdicts of its own, and is judged by those of all the filters together.
    unjudged = {DEVICES} if DEVICES in passed.errors and not aborted_by_devices(passed) else set()
    for node, on_node in blockers.items():
        real = {name for name in FILTERS if node not in passed[name]}
        said = {name for name, _ in on_node}
        # Such a claim stops several volume filters before they see a node. Naming one is enough.
        if codes & UNUSABLE_CLAIM:
            real, said = ({"Volume" if "Volume" in f else f for f in s} for s in (real, said))
        if (real ^ said) - unjudged:
            yield (
                f"{node}: only the scheduler refuses by {sorted(real - said)}, "
                f"only the engine by {sorted(said - real)}"
            )
        elif (node in passed["all"]) != (not said):
            yield f"{node}: the filters together disagree with each alone, {sorted(said)}"


def compare(lab, pod, blockers):
    """Return the scheduler's verdicts, and a line for each node where `blockers` differ.

    `blockers` holds each node's pairs of filter and cause code.
    """
    for pause in PAUSES:
        time.sleep(pause)
        passed = lab.oracle(pod)
        if not (differences := list(_differences(passed, blockers))):
            break
    return passed, differences
