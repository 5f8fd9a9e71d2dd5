import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kubernetes.config import incluster_config

from bot.kube import client, errors
from bot.kube.client import ApiClient
from tests.cache.mock_api import api_server, certificate, kubeconfig
from tests.cache.rights import account
from tests.lab import free_port, pod, resource

MAPS = "/api/v1/namespaces/default/configmaps"


def config_map(name):
    return resource("v1", "ConfigMap", name, metadata={"labels": {"mine": "yes"}})


@pytest.fixture
def cluster(lab):
    return ApiClient.connect(str(lab.kubeconfig))


def test_writes_are_compare_and_swap(cluster):
    first = cluster.create(MAPS, config_map("a"))
    with pytest.raises(errors.Conflict):
        cluster.create(MAPS, config_map("a"))
    cluster.replace(f"{MAPS}/a", first | {"data": {"n": "1"}})
    with pytest.raises(errors.Conflict):
        cluster.replace(f"{MAPS}/a", first | {"data": {"n": "2"}})
    with pytest.raises(errors.Conflict):
        cluster.delete(f"{MAPS}/a", resource_version=first["metadata"]["resourceVersion"])
    cluster.delete(f"{MAPS}/a", uid=first["metadata"]["uid"])
    with pytest.raises(errors.NotFound):
        cluster.get(f"{MAPS}/a")


@pytest.mark.parametrize("root", ["/apis/no.example/v1", "/apis/apps/v1"])
def test_a_kind_that_is_not_served_is_not_a_missing_object(cluster, root):
    with pytest.raises(errors.NotServed):
        cluster.get(f"{root}/namespaces/default/things/a")


def test_patches(cluster):
    cluster.create(MAPS, config_map("a"))
    cluster.patch(f"{MAPS}/a", {"data": {"a": "1"}}, field_manager="someone")
    cluster.patch(f"{MAPS}/a", {"data": {"b": "2"}}, "strategic")
    cluster.patch(f"{MAPS}/a", [{"op": "add", "path": "/data/c", "value": "3"}], "json")
    assert "d" in cluster.patch(f"{MAPS}/a", {"data": {"d": "4"}}, dry_run=True)["data"]
    stored = cluster.get(f"{MAPS}/a")
    assert stored["data"] == {"a": "1", "b": "2", "c": "3"}
    assert {f["manager"] for f in stored["metadata"]["managedFields"]} == {"someone", "whypending"}


def test_a_list_follows_its_pages(cluster, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    for name in "abcde":
        cluster.create(MAPS, config_map(name))
    assert len(list(cluster.pages(MAPS, labels="mine"))) >= 3
    assert [m["metadata"]["name"] for m in cluster.list(MAPS, labels="mine")] == list("abcde")


def test_a_rejection_names_the_field_and_not_its_value(cluster):
    invalid = pod("a", container={"env": [{"name": "hunter2=", "value": "x"}]})
    with pytest.raises(errors.Rejected, match=r"env\[0\].name") as raised:
        cluster.create("/api/v1/namespaces/default/pods", invalid)
    assert "hunter2" not in str(raised.value)


def test_refusals_are_told_apart(lab):
    with pytest.raises(errors.Unauthorized):
        ApiClient.connect(str(lab.kubeconfig_for("wrong"))).list(MAPS)
    with pytest.raises(errors.Forbidden, match="configmaps"):
        ApiClient.connect(str(account(lab, ["pods"])[0])).list(MAPS)


def test_a_server_that_is_down(tmp_path):
    config = kubeconfig(tmp_path / "config", f"https://127.0.0.1:{free_port()}")
    with pytest.raises(errors.Unreachable, match="connection refused"):
        ApiClient.connect(config).version()


def test_in_a_pod_the_bot_uses_its_account_and_the_cli_prefers_a_kubeconfig(
    lab, tmp_path, monkeypatch
):
    (tmp_path / "token").write_text(f"{lab.token}\n")
    (tmp_path / "namespace").write_text("bots")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(lab.authority))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(lab.port))
    monkeypatch.setenv("KUBECONFIG", kubeconfig(tmp_path / "config", "https://other.invalid"))
    cluster = ApiClient.connect()
    assert cluster.namespace == "bots"
    assert cluster.get("/api/v1/namespaces/default")["kind"] == "Namespace"
    assert ApiClient.connect(like_kubectl=True).server == "https://other.invalid"


def test_in_a_pod_with_an_ipv6_service_and_a_uid_that_has_no_home(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("own")
    authority = certificate(tmp_path, "authority")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(authority[0]))
    monkeypatch.setattr(os, "getuid", lambda: 1_000_660_000)
    for name in ("HOME", "KUBECONFIG"):
        monkeypatch.delenv(name, raising=False)
    with api_server("::1", certificate(tmp_path, "api", authority)) as api:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.port))
        assert (ApiClient.connect().version(), api.seen) == ("v1", ["bearer own"])


def test_merged_kubeconfigs_choose_the_context_that_kubectl_would(tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    files = [kubeconfig(tmp_path / name, f"https://{name}.invalid", name=name) for name in "ab"]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([str(tmp_path / "empty"), *files]))
    current = ApiClient.connect(like_kubectl=True)
    assert (current.server, current.namespace) == ("https://a.invalid", "a")
    assert ApiClient.connect(context="b").server == "https://b.invalid"
    with pytest.raises(errors.BadConfig, match=r"no context named c\. It has: a, b"):
        ApiClient.connect(context="c")


@pytest.mark.parametrize(
    "text",
    [
        "users:\n- token: hunter2: [",
        "hunter2",
        "current-context: a\ncontexts: [{name: a, context: {user: hunter2}}]",
        "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\n"
        "clusters: [{name: a, cluster: {proxy-url: hunter2}}]",
    ],
)
def test_a_broken_kubeconfig_is_named_and_never_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(errors.BadConfig) as raised:
        ApiClient.connect(str(tmp_path / "config"))
    assert "hunter2" not in str(raised.value)


@contextmanager
def scripted(tmp_path, *answers):
    """Yield a cluster that gives these (status, body) answers, and the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers[len(requests)]
            requests.append(self.headers)
            if status is None:
                self.rfile.read(1)  # Until the client gives up.
                return
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield ApiClient.connect(kubeconfig(tmp_path / "config", address)), requests
        server.shutdown()


def test_a_timeout_is_not_multiplied_by_retries(tmp_path):
    with (
        scripted(tmp_path, (None, b""), (200, b"{}")) as (cluster, requests),
        pytest.raises(errors.Slow, match=r"no answer in 0\.5 s"),
    ):
        cluster.get("/version", timeout=0.5)
    assert len(requests) == 1


def test_throttling_is_waited_out(tmp_path):
    with scripted(tmp_path, (429, b""), (200, b'{"gitVersion": "v1"}')) as (cluster, requests):
        assert cluster.version() == "v1"
    assert requests[0]["Accept-Encoding"] == "gzip"


@pytest.mark.parametrize(("status", "said"), [(502, "HTTP 502"), (200, "not a Kubernetes API")])
def test_a_page_from_a_proxy(tmp_path, status, said):
    with (
        scripted(tmp_path, (status, b"<html>")) as (cluster, _),
        pytest.raises(errors.Unreachable, match=said),
    ):
        cluster.version()
