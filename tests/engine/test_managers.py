import pytest

from tests.engine.scenes import deployment, explain
from tests.lab import node, resource

HERE, ELSEWHERE = {"name": "in-cluster"}, {"server": "https://spoke.example"}


def app(name, destination):
    listed = {"resources": [{"kind": "Deployment", "namespace": "default", "name": "web"}]}
    spec = {"destination": destination}
    return resource("argoproj.io/v1alpha1", "Application", name, "argocd", spec=spec, status=listed)


@pytest.mark.parametrize(
    ("apps", "label", "expected"),
    [
        ([app("a", ELSEWHERE)], "", None),
        ([app("a", ELSEWHERE), app("b", HERE)], "", "b"),
        ([app("a", ELSEWHERE), app("b", ELSEWHERE)], "b", "b"),
    ],
)
def test_a_hubs_app_for_another_cluster_does_not_claim_a_namesake(apps, label, expected):
    web = deployment({"requests": {"cpu": 50}, "on": [None]})
    web[0]["metadata"]["labels"] = {"argocd.argoproj.io/instance": label}

    manager = explain("Deployment/web", node("a"), web, *apps).manager

    assert (manager and manager.name) == expected
