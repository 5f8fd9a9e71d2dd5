"""Culprits and the new kinds of target, through the command line on a real control plane."""

import pytest

from tests.cli.program import run
from tests.lab import namespace, node, pod, workload
from tests.scheduler.staging import lose


@pytest.fixture(scope="module")
def lab(session_lab):
    """A neighbour in another namespace has grown, and a node with the only disk is lost."""
    with session_lab.scratch() as lab:
        for name in ("shop", "perf", "node"):
            lab.create(namespace(name))
        lab.create(node("a"))
        lab.create(node("b", labels={"disk": "ssd"}, taints=["db:NoSchedule"]))
        on_disk = {
            "nodeSelector": {"disk": "ssd"},
            "tolerations": [{"operator": "Exists", "key": "db"}],
        }
        lab.create(workload(name="db", namespace="shop", spec=on_disk))
        lab.create(workload(name="load", namespace="perf", replicas=2, requests={"cpu": "500m"}))
        lab.create(pod("agent", "node"))
        lab.settle(quiet=3)
        lab.shell("kubectl -n perf scale deployment/load --replicas=8")
        lab.settle()
        lab.create(workload(name="web", namespace="shop", requests={"cpu": 1}))
        lose(lab, ["b"])
        lab.settle()
        yield lab


def explain(lab, *arguments, **options):
    return run("explain", *arguments, "-o", "json", env=lab.env, **options).json()


def test_a_neighbour_in_another_namespace_is_read_and_is_in_the_snapshot(lab):
    live = explain(lab, "shop/web")
    recorded = run("snapshot", "shop/web", env=lab.env).ok().encode()

    assert live["culprit"] == {"kind": "Deployment", "namespace": "perf", "name": "load"}
    assert "grew from 2 to 8 pods" in live["summary"]
    assert live["remedies"][0]["commands"] == ["kubectl scale deployment/load --replicas=6 -n perf"]
    assert explain(lab, "shop/web", "-f", "-", stdin=recorded)["remedies"] == live["remedies"]


def test_a_node_is_a_target_and_a_namespace_of_that_name_still_works(lab):
    of_node = explain(lab, "node/b")
    assert (of_node["target"], of_node["subject"]) == ("node/b", ["Deployment", "shop", "db"])
    assert explain(lab, "node/agent")["target"] == "pod/agent"
    assert "no Node named zz" in run("explain", "nodes/zz", env=lab.env).error(2)
    assert "no namespace shoq" in run("explain", "shoq/web", env=lab.env).error(2)


def test_a_list_is_grouped_by_culprit(lab):
    incidents = explain(lab, "-A")["incidents"]
    assert {each["culprit"]["name"]: each["targets"] for each in incidents} == {
        "b": ["shop/deployment/db"],
        "load": ["shop/deployment/web"],
    }
