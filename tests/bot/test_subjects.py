import msgspec
import pytest

from bot.alerts.subjects import workload_of
from bot.alerts.webhook import ANYTHING, Webhook, subjects
from bot.settings import Settings
from diagnosis import KINDS, Ref, from_builtins
from diagnosis.model.snapshot import Snapshot
from tests.bot.process import alert
from tests.lab import workload

SETTINGS = Settings.model_construct(cluster="prod", namespaces=("shop",))
EXPORTER = {"pod": "kube-state-metrics-5f-x", "container": "kube-state-metrics", "job": "ksm"}
WEB = Ref("Deployment", "shop", "web")
LONG = "a" * 52


def found(*alerts, **fields):
    webhook = msgspec.convert({"alerts": alerts, **fields}, Webhook)
    return [subject for _, subject in subjects(webhook, SETTINGS)]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"pod": "web-0"}, Ref("Pod", "shop", "web-0")),
        ({"deployment": "web", **EXPORTER}, WEB),
        ({"job_name": "load", **EXPORTER}, Ref("Job", "shop", "load")),
        (
            {"namespace": "mon", "exported_namespace": "shop", "exported_pod": "db-0", **EXPORTER},
            Ref("Pod", "shop", "db-0"),
        ),
        ({"deployment": "ksm", "exported_deployment": "web"}, WEB),
        ({"deployment": "web", "cluster": "prod"}, WEB),
        ({"deployment": "web", "cluster": "staging"}, "other_cluster"),
        ({"deployment": "web", "namespace": "payroll"}, "namespace_not_allowed"),
        ({"job": "ksm"}, "no_subject"),
        ({"pod": "../secrets/x"}, "no_subject"),
    ],
)
def test_an_alerts_subject(labels, expected):
    assert found(alert(**{"namespace": "shop"} | labels)) == [expected]


def test_each_alert_has_its_own_status():
    web = {"namespace": "shop", "deployment": "web"}
    assert found(alert("resolved", **web), alert(**web), status="resolved") == ["resolved", WEB]


def test_what_was_cut_from_a_group_is_bounded_by_the_groups_labels_alone():
    cut = {"truncatedAlerts": 5, "commonLabels": {"namespace": "shop", "deployment": "web"}}
    assert found(**cut, groupLabels={"namespace": "shop"}) == [Ref(ANYTHING, "shop", "")]
    assert found(**cut, groupLabels={}) == [Ref(ANYTHING, "", "")]
    assert found(**cut, groupLabels={"cluster": "staging"}) == ["other_cluster"]


@pytest.mark.parametrize(
    ("gone", "kind", "name"),
    [
        ("web-56d7f444f7-9gjx5", "Deployment", "web"),
        ("web-db-0", "StatefulSet", "web-db"),
        ("agent-x7k2p", "DaemonSet", "agent"),
        ("load-3-x7k2p", "Job", "load"),
        (f"{LONG}-56d7f9gjx5", "Deployment", LONG),
        ("other-56d7f444f7-9gjx5", None, None),
    ],
)
def test_a_replaced_pod_leads_to_its_workload(gone, kind, name):
    names = [("Deployment", "web"), ("StatefulSet", "web-db"), ("DaemonSet", "agent")]
    names += [("Job", "load"), ("Deployment", LONG)]
    snapshot = Snapshot.of(
        from_builtins(workload(k, name=n, namespace="shop"), KINDS[k].type) for k, n in names
    )
    assert workload_of(snapshot, Ref("Pod", "shop", gone)) == (kind and Ref(kind, "shop", name))
