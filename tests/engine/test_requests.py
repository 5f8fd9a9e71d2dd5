import pytest

from diagnosis.model.kinds import from_builtins
from diagnosis.model.pod import PodSpec
from diagnosis.model.requests import requests_of


def asking(cpu, sidecar=False):
    policy = {"restartPolicy": "Always"} if sidecar else {}
    return {"name": f"c{cpu}", "resources": {"requests": {"cpu": cpu}}, **policy}


CASES = {
    "containers add up": ({"containers": [asking(1), asking(2)]}, 3000),
    "an init container competes": (
        {"containers": [asking(1)], "initContainers": [asking(2)]},
        2000,
    ),
    "a sidecar adds": ({"containers": [asking(1)], "initContainers": [asking(2, True)]}, 3000),
    "an init container runs beside earlier sidecars": (
        {"containers": [asking(1)], "initContainers": [asking(2, True), asking(4)]},
        6000,
    ),
    "but not beside later ones": (
        {"containers": [asking(1)], "initContainers": [asking(4), asking(2, True)]},
        4000,
    ),
    "the pod level replaces, and overhead adds": (
        {
            "containers": [asking(1)],
            "resources": {"requests": {"cpu": 2}},
            "overhead": {"cpu": "250m"},
        },
        2250,
    ),
}


@pytest.mark.parametrize(("spec", "millicores"), CASES.values(), ids=CASES)
def test_effective_request(spec, millicores):
    assert requests_of(from_builtins(spec, PodSpec)) == {"cpu": millicores}


def test_only_the_total_is_rounded_up_to_whole_bytes():
    container = {"name": "c", "resources": {"requests": {"memory": "400m"}}}
    assert requests_of(from_builtins({"containers": [container] * 2}, PodSpec)) == {"memory": 1000}
