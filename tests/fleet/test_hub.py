"""A real Argo CD in one cluster deploys the same names to itself and to another."""

import pytest

from tests.fleet.fleet import two_clusters
from tests.lab import resource
from tests.lab.argocd import ArgoCD
from tests.lab.gitea import OWNER, Gitea
from tests.pulls.incidents import Incident, changed_lines, manifest
from tests.rollback.stage import BAD, GOOD, shop_workload


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as running:
        yield running


@pytest.fixture(scope="module")
def argo(session_lab):
    with ArgoCD(session_lab) as running:
        yield running


@pytest.fixture(scope="module")
def members(session_lab, argo, gitea):
    settings = {
        "WHYPENDING_ARGOCD_URL": argo.url,
        "WHYPENDING_ARGOCD_TOKEN": argo.token,
        "WHYPENDING_GIT_KIND": "gitea",
        "WHYPENDING_GIT_URL": gitea.url,
        "WHYPENDING_GIT_TOKEN": gitea.token,
        "WHYPENDING_GIT_REPOS": f"{OWNER}/web-*",
    }
    with two_clusters(session_lab, **settings) as (eu, us), eu.bot():
        us.destination = {"server": argo.register(us.lab, "spoke"), "namespace": "shop"}
        eu.add_node()
        us.add_node()
        yield eu, us


@pytest.fixture(params=["annotation", "label"])
def tracking(request, argo):
    """The label's key is not the default one, as Argo CD's own chart sets it."""
    settings = {
        "application.resourceTrackingMethod": request.param,
        "application.instanceLabelKey": "argocd.argoproj.io/instance",
    }
    argo.lab.patch(resource("v1", "ConfigMap", "argocd-cm", "argocd"), {"data": settings})
    return request.param


def test_a_spoke_is_rolled_back_and_fixed_in_git_through_the_hub(members, argo, gitea, tracking):
    (eu, us), name = members, f"web-{tracking}"
    web = Incident(us, argo, gitea, name)
    web.commit({f"{place}/web.yaml": manifest(name, GOOD) for place in ("eu", "us")})
    web.add_app(f"{name}-us", source=web.source("us"), destination=us.destination)
    web.add_app(f"{name}-eu", source=web.source("eu"))
    for each in members:
        each.wait_until_running(web.workload)
    web.deploy({f"{place}/web.yaml": manifest(name, BAD) for place in ("eu", "us")})
    argo.refresh(web.apps[1])
    eu.wait_until_stuck(web.workload)

    thread = web.ask()

    assert f"{name}-us" in thread.text and f"{name}-eu" not in thread.text
    assert f"{name}-us" not in eu.ask(web.workload).text
    web.click()
    pull = web.opened()
    assert "in us" in pull["title"] and "eu/web.yaml" not in pull["diff"]
    assert len(changed_lines(pull)) == 2
    thread.click()
    thread.wait_for("The rollback worked")
    assert (us.cpu(web.workload), eu.cpu(web.workload)) == (GOOD, BAD)
    policies = [eu.lab.get(app)["spec"].get("syncPolicy", {}) for app in web.apps]
    assert [each.get("automated", {}).get("enabled", "automated" in each) for each in policies] == [
        False,
        True,
    ]


def test_a_namesake_in_the_hub_is_not_taken_for_a_spokes_workload(members, argo):
    eu, us = members
    argo.commit("remote", workload := shop_workload("remote", GOOD))
    eu.lab.create(argo.application("remote", destination=us.destination))
    us.wait_until_running(workload)

    namesake = eu.broken("remote", metadata={"labels": {"app.kubernetes.io/instance": "remote"}})

    thread = eu.ask(namesake)
    assert thread.offer and "Argo CD" not in thread.text
