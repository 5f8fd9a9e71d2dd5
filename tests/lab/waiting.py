"""Waiting on conditions."""

import socket
import time

_ports_given = set()


def free_port():
    """Return a loopback port that is free now, and that no earlier call has returned."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_for(what, condition, seconds=120):
    """Return the condition's first true result.

    It asks less often the longer it has waited, and the longer an answer takes. Otherwise, on a
    busy machine, the asking would slow down what it waits for.
    """
    deadline, pause = time.monotonic() + seconds, 0.01
    while True:
        asked = time.monotonic()
        if result := condition():
            return result
        if asked > deadline:
            raise TimeoutError(f"{what}: not within {seconds} s")
        time.sleep(max(pause, min(5 * (time.monotonic() - asked), 0.5)))
        pause = min(pause * 1.5, 0.2)


def scheduling_message(pod):
    """Return the scheduler's refusal as recorded on the pod, or None."""
    for condition in pod.get("status", {}).get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return condition.get("message", "")
    return None
