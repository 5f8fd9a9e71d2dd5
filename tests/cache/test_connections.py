"""TLS, proxies and addresses. These also run on the newest Python, whose TLS is stricter."""

import ssl
from base64 import b64encode

import httpx
import pytest

from bot.kube import errors
from bot.kube.client import ApiClient
from tests.cache.mock_api import NAME, api_server, certificate, kubeconfig, proxy_server
from tests.lab import free_port


@pytest.fixture
def authority(tmp_path):
    return certificate(tmp_path, "authority")


@pytest.fixture
def identity(tmp_path, authority):
    return certificate(tmp_path, "server", authority)


@pytest.fixture
def version(tmp_path):
    def version(server, user=None, **cluster):
        cluster = {"certificate-authority": "authority.crt"} | cluster
        return ApiClient.connect(kubeconfig(tmp_path / "config", server, user, **cluster)).version()

    return version


def test_an_authority_that_strict_x509_refuses_is_trusted(tmp_path, version):
    old = certificate(tmp_path, "authority", old=True)
    strict = ssl.create_default_context(cafile=old[0])
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with api_server(identity=certificate(tmp_path, "server", old, old=True)) as api:
        url = f"https://127.0.0.1:{api.port}"
        with pytest.raises(httpx.ConnectError, match="Key Identifier"):
            httpx.get(url, verify=strict, trust_env=False)
        assert version(url) == "v1"


def test_a_connection_does_not_rewrite_the_settings_that_threads_share(
    tmp_path, identity, monkeypatch
):
    with api_server(identity=identity) as api:
        trust = {"certificate-authority": "authority.crt"}
        config = kubeconfig(tmp_path / "config", f"https://127.0.0.1:{api.port}", None, **trust)
        client, rewritten = ApiClient.connect(config), []
        client.log_in()
        monkeypatch.setattr(ssl.SSLContext, "set_alpn_protocols", lambda *_: rewritten.append(1))
        assert client.version() == "v1" and not rewritten


def test_the_authority_and_the_name_are_still_verified(tmp_path, version, identity):
    certificate(tmp_path, "other")
    with api_server(identity=identity) as api:
        url = f"https://127.0.0.1:{api.port}"
        for wrong in (
            {"certificate-authority": "other.crt"},
            {"certificate-authority": ""},
            {"tls-server-name": "other.invalid"},
        ):
            with pytest.raises(errors.Unreachable, match="over TLS"):
                version(url, **wrong)
        assert api.seen == []
        assert version(url, **{"tls-server-name": NAME}) == "v1"
        assert version(url, **{"certificate-authority": "", "insecure-skip-tls-verify": True})


def test_a_client_certificate(tmp_path, version, authority, identity):
    crt, key = certificate(tmp_path, "client", authority)
    user = {"client-certificate": crt.name, "client-key-data": b64encode(key.read_bytes()).decode()}
    with api_server(identity=identity, clients=authority[0]) as api:
        with pytest.raises(errors.Unreachable):
            version(f"https://127.0.0.1:{api.port}")
        assert version(f"https://127.0.0.1:{api.port}", user) == "v1"


def test_an_ipv6_address(version, identity):
    with api_server("::1", identity) as api:
        assert version(f"https://[::1]:{api.port}") == "v1"


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_a_proxy_gets_its_password_and_looks_up_the_name(version, identity, scheme, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")  # It does not apply to proxy-url.
    with api_server(identity=identity) as api, proxy_server(scheme) as proxy:

        def through(password, port):
            address = f"{scheme}://ada:{password}@127.0.0.1:{port}"
            return version(f"https://{NAME}:{api.port}", **{"proxy-url": address})

        assert through("p%40ss", proxy.port) == "v1"
        assert proxy.seen == [("ada", NAME)]
        for port, cause in ((proxy.port, "authentication"), (free_port(), "connection refused")):
            with pytest.raises(errors.Unreachable, match=f"through the proxy: .*{cause}") as raised:
                through("hunter2", port)
            assert "hunter2" not in str(raised.value)


def test_the_environments_proxy_and_its_exceptions(version, identity, monkeypatch):
    with api_server(identity=identity) as api, proxy_server("http") as proxy:
        monkeypatch.setenv("https_proxy", f"http://ada:p%40ss@127.0.0.1:{proxy.port}")
        for exceptions in ("other.invalid", "127.0.0.0/8"):
            monkeypatch.setenv("no_proxy", exceptions)
            assert version(f"https://127.0.0.1:{api.port}") == "v1"
        assert proxy.seen == [("ada", "127.0.0.1")]


@pytest.mark.parametrize(
    ("cluster", "said"),
    [
        ({"proxy-url": "ftp://ada:hunter2@127.0.0.1"}, "not an http, https or socks5 URL"),
        ({"certificate-authority": "absent.crt"}, "absent.crt"),
        ({"certificate-authority": "authority.key"}, "certificates cannot be used"),
    ],
)
def test_unusable_settings_are_named(version, authority, cluster, said):
    with pytest.raises(errors.BadConfig, match=said):
        version(f"https://127.0.0.1:{free_port()}", **cluster)
