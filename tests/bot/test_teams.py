import pytest

from bot.incidents.teams import Team, team_of
from bot.settings import Settings
from diagnosis import Ref
from tests.engine.scenes import snapshot_of
from tests.lab import resource, workload


def team(own, of_namespace=None, routes=("C1", "C2")):
    def annotations(values):
        return {"annotations": {f"whypending/{k}": v for k, v in (values or {}).items()}}

    web = workload(name="web")
    web["metadata"] |= annotations(own)
    snapshot = snapshot_of(
        web, resource("v1", "Namespace", "default", metadata=annotations(of_namespace))
    )
    settings = Settings.model_construct(route_channels=routes)
    return team_of(snapshot, Ref("Deployment", "default", "web"), settings)


def test_each_annotation_comes_from_the_workload_or_else_its_namespace():
    own = {"channel": " C1\n", "ignore": "false"}
    found = team(own, {"channel": "C2", "owner": "U9", "ignore": "True"})
    assert found == Team(channel="C1", owner="U9")
    assert team({"channel": "C3"}, {"channel": "C2"}).channel == "C2"


@pytest.mark.parametrize(("routes", "channel"), [((), ""), (("*",), "C7"), (("C77",), "")])
def test_a_channel_must_be_allowed(routes, channel):
    assert team({"channel": "C7"}, routes=routes).channel == channel


@pytest.mark.parametrize(
    "own",
    [
        {"channel": "#general"},
        {"channel": "U123"},
        {"owner": "@here"},
        {"owner": "U1><!channel"},
        {"runbook": "http://wiki.example.com"},
        {"runbook": "javascript:alert(1)"},
        {"runbook": "https://wiki.example.com@evil.example/"},
        {"runbook": "https://wiki.example.com/a|b"},
        {"runbook": "https://wiki.example.com/a\nb"},
    ],
)
def test_anything_but_an_id_or_an_https_address_is_dropped(own):
    assert team(own, routes=("*",)) == Team()
