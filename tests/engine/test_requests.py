import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagnosis.model.kinds import from_builtins
from diagnosis.model.pod import Pod, PodSpec
from diagnosis.model.requests import requests_of
from tests.engine.scenes import running, snapshot_of
from tests.lab.builders import node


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


amounts = st.dictionaries(st.sampled_from(["cpu", "memory", "a.io/gpu"]), st.sampled_from("012"))
placements = st.dictionaries(st.sampled_from("pqr"), st.tuples(st.sampled_from("ab"), amounts))


@given(st.lists(placements, max_size=4))
def test_free_room_after_changes_is_that_of_a_new_snapshot(steps):
    snapshot = snapshot_of(node("a"), node("b"))
    for step in steps:
        pods = [running(name, home, requests=asked) for name, (home, asked) in step.items()]
        fresh = snapshot_of(node("a"), node("b"), pods)
        snapshot = snapshot.updated(fresh.all(Pod), [each.ref for each in snapshot.all(Pod)])
        assert [n.free for n in snapshot.nodes.values()] == [n.free for n in fresh.nodes.values()]
