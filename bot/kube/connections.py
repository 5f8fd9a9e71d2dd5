"""Connections to an API server, with the TLS rules and the proxy that kubectl would use."""

import ssl
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies

import urllib3
from kubernetes.client.rest import should_bypass_proxies
from urllib3.contrib.socks import SOCKSProxyManager
from urllib3.util import create_urllib3_context, make_headers, parse_url

from bot.kube.errors import BadConfig

# Enough for the watches and a burst of questions, without new TLS handshakes.
_IDLE_CONNECTIONS = 64


class _HttpProxy(urllib3.ProxyManager):
    def _set_proxy_headers(
        self, url: str, headers: Mapping[str, str] | None = None
    ) -> Mapping[str, str]:
        """For a server without TLS, urllib3 would join repeated headers: two groups become one."""
        return headers or {}


@dataclass(frozen=True)
class Route:
    """How to reach a server, and how each end proves who it is. Certificates are in PEM."""

    server: str
    # Empty means the system's authorities.
    authority: bytes = b""
    verify: bool = True
    server_name: str | None = None
    proxy: str = field(default="", repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)

    def pool(self) -> urllib3.PoolManager:
        """Raises BadConfig. No connection is made yet."""
        tls = self._tls()
        settings: dict[str, Any] = {
            "ssl_context": tls,
            "cert_reqs": tls.verify_mode,
            "server_hostname": self.server_name,
            "maxsize": _IDLE_CONNECTIONS,
            "retries": False,  # They would multiply every timeout by four.
        }
        if not (address := self.proxy or _proxy_from_environment(self.server)):
            return urllib3.PoolManager(**settings)
        try:
            proxy = parse_url(address if "://" in address else f"http://{address}")
            if proxy.scheme == "socks5":
                # kubectl lets the proxy look up the name, which often only the proxy can.
                proxy = proxy._replace(scheme="socks5h")
            if str(proxy.scheme).startswith("socks"):
                return SOCKSProxyManager(proxy.url, **settings)
            login = make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
            return _HttpProxy(proxy.url, proxy_headers=login, proxy_ssl_context=tls, **settings)
        except ValueError:  # Its message may quote a password.
            raise BadConfig("The proxy's address is not an http, https or socks5 URL.") from None

    def _tls(self) -> ssl.SSLContext:
        tls = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if self.verify else ssl.CERT_NONE)
        # Since Python 3.13 the default is stricter than Go, and refuses older clusters' authorities
        # for an extension that they lack. The chain, the dates and the name are still checked.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        # urllib3 sets this again for each connection. That frees memory which another thread may be
        # copying into its own, and the server then refuses the handshake.
        tls.set_alpn_protocols(["http/1.1"])
        vars(tls)["set_alpn_protocols"] = lambda _: None
        if not self.verify:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        try:
            if self.authority:
                tls.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
            else:
                tls.load_default_certs()
            if self.certificate:
                # Python reads a key only from a file.
                with tempfile.TemporaryDirectory() as folder:
                    both = Path(folder, "client.pem")
                    both.write_bytes(self.certificate + b"\n" + self.key)
                    tls.load_cert_chain(both)
        except (OSError, ValueError) as error:
            raise BadConfig(f"The cluster's certificates cannot be used: {error}") from None
        return tls


def _proxy_from_environment(server: str) -> str:
    proxies = getproxies()
    if should_bypass_proxies(server, proxies.get("no", "")):
        return ""
    return proxies.get(server.partition(":")[0]) or proxies.get("all", "")
