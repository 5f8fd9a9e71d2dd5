"""etcd, kube-apiserver, kube-scheduler and kube-controller-manager, on loopback.

Nodes are plain API objects, and a stand-in marks bound pods Ready. `RealNode` adds a real kubelet.
"""

import json
import os
import secrets
import signal
import ssl
import subprocess
from contextlib import ExitStack, contextmanager

import httpx

from tests.lab.api import Objects
from tests.lab.builders import resource
from tests.lab.etcd import Etcd
from tests.lab.kubelet import Kubelet
from tests.lab.oracle import Oracle
from tests.lab.programs import install
from tests.lab.proxy import SlowProxy
from tests.lab.servers import Servers
from tests.lab.settling import settle
from tests.lab.sweep import sweep
from tests.lab.waiting import free_port, wait_for

DEFAULT_VERSION = "1.34.3"
API_SERVER, SCHEDULER, CONTROLLERS = "kube-apiserver", "kube-scheduler", "kube-controller-manager"
START_SECONDS = 180


class Lab(Objects):
    """Runs inside `with`. Without `controllers`, objects stay just as they are written.

    Without `async_preemption`, a pod is nominated only once all its victims have been deleted.
    """

    def __init__(self, version=DEFAULT_VERSION, *, controllers=True, async_preemption=True):
        self.version, minor = version, int(version.split(".")[1])
        self.has_devices = minor >= 34
        self.bin = install(f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd")
        self.port, self.token = free_port(), secrets.token_hex(16)
        self._controllers = controllers
        self._scheduler_flags = []
        if minor >= 33 and not async_preemption:
            self._scheduler_flags.append("--feature-gates=SchedulerAsyncPreemption=false")

    def __enter__(self):
        with ExitStack() as stack:
            self.servers = Servers()
            stack.callback(self.servers.close)
            self.dir = self.servers.dir
            self.authority = self.dir / "apiserver.crt"
            self.kubeconfig = self.kubeconfig_for(self.token)
            self.env = os.environ | {
                "KUBECONFIG": str(self.kubeconfig),
                "KUBECACHEDIR": str(self.dir / "kubectl-cache"),
                "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
            }
            self._start_api_server()
            self._oracle = Oracle(self)
            stack.callback(self._oracle.server_close)
            stack.callback(self._oracle.shutdown)
            self._start_scheduler()
            if self._controllers:
                self._start_controllers()
                self.kubelet = Kubelet(self.api, self.version)
                self.kubelet.start()
                stack.callback(self.kubelet.stop)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def spawn(self, name, *flags, program=None, **env):
        """Run a server until the lab closes, logging to NAME.log in the lab's folder."""
        return self.servers.spawn(name, [program or self.bin / name, *flags], self.env | env)

    def _start_api_server(self):
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.etcd = Etcd(etcd)
        self.spawn(
            "etcd", f"--data-dir={self.dir}/etcd", "--unsafe-no-fsync",
            f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}", "--quota-backend-bytes=8000000000",
        )  # fmt: skip
        (self.dir / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        # Without the controllers nothing would create service accounts or lift finalizers.
        disabled = "TaintNodesByCondition"
        if not self._controllers:
            disabled += ",ServiceAccount,StorageObjectInUseProtection"
        # The server makes its own TLS key first thing, and that one can sign tokens too.
        key = self.dir / "apiserver.key"
        self.spawn(
            API_SERVER, f"--etcd-servers={etcd}", f"--cert-dir={self.dir}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}", "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24", "--authorization-mode=RBAC",
            f"--token-auth-file={self.dir}/tokens.csv", f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://lab.invalid", "--allow-privileged",
            f"--disable-admission-plugins={disabled}",
        )  # fmt: skip
        wait_for("the API server's key", lambda: self._alive() and key.exists(), START_SECONDS)
        super().__init__(httpx.Client(
            base_url=f"https://127.0.0.1:{self.port}", timeout=120, trust_env=False,
            headers={"Authorization": f"Bearer {self.token}", "Accept-Encoding": "identity"},
            verify=ssl.create_default_context(cafile=self.authority),
        ))  # fmt: skip
        wait_for("the API server", self._ready, START_SECONDS)

    def _alive(self):
        for name in ("etcd", API_SERVER):
            self.servers.require_running(name)
        return True

    def _ready(self):
        try:
            return self._alive() and self.api.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def _start_scheduler(self):
        (self.dir / "scheduler.json").write_text(json.dumps({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 2000, "burst": 2000},
            "leaderElection": {"leaderElect": False}, "podMaxBackoffSeconds": 1,
            **self._oracle.scheduler_settings(),
        }))  # fmt: skip
        port = free_port()
        self.scheduler_metrics_url = f"https://127.0.0.1:{port}/metrics"
        self.spawn(
            SCHEDULER, f"--config={self.dir}/scheduler.json", "--bind-address=127.0.0.1",
            f"--secure-port={port}", "--authorization-always-allow-paths=/metrics",
            f"--tls-cert-file={self.authority}", f"--tls-private-key-file={self.dir}/apiserver.key",
            *self._scheduler_flags,
        )  # fmt: skip

    def _start_controllers(self):
        # These three would taint the nodes for their missing heartbeats and remove their pods.
        names = ("node-lifecycle", "taint-eviction", "pod-garbage-collector")
        off = ",".join(f"-{name}-controller" for name in names)
        self.spawn(
            CONTROLLERS, f"--kubeconfig={self.kubeconfig}", "--secure-port=0",
            "--leader-elect=false", f"--controllers=*,{off}", "--pvclaimbinder-sync-period=1s",
            "--kube-api-qps=500", "--kube-api-burst=500", f"--root-ca-file={self.authority}",
        )  # fmt: skip
        self._wait_for_account("default")

    def _wait_for_account(self, namespace):
        account = resource("v1", "ServiceAccount", "default", namespace)
        wait_for(f"{namespace}'s service account", lambda: self.exists(account), START_SECONDS)

    def create(self, obj):
        """Create an object with its `status`. A namespace left by an earlier test is taken over."""
        if obj["kind"] != "Namespace":
            return super().create(obj)
        if self.exists(obj):
            self.created.append(obj)
            return self.patch(obj, obj)
        created = super().create(obj)
        if self._controllers:
            self._wait_for_account(obj["metadata"]["name"])
        return created

    def create_with_uid(self, obj, uid):
        """Create a namespaced object of a built-in kind, as a restore from a backup would.

        The API server never takes a UID from a client, so this writes to etcd.
        """
        collection = self.path(obj).rpartition("/")[0]
        admitted = self.api.post(collection, json=obj, params={"dryRun": "All"})
        stored = admitted.raise_for_status().json()
        stored["metadata"]["uid"] = uid
        key = "/registry/{}/{namespace}/{name}".format(
            collection.rpartition("/")[2], **stored["metadata"]
        )
        self.etcd.put(key, json.dumps(stored))
        self.created.append(stored)
        return self.get(stored)

    def oracle(self, pod):
        """Return the nodes that each filter, and "all" of them, lets this pod onto.

        The scheduler's cache trails the API server a little, and the probes count against a quota.
        """
        return self._oracle.ask(pod)

    def define(self, api, kind, scope="Namespaced"):
        """Serve an add-on's kind, with any fields, until the lab is swept."""
        (group, version), plural = api.split("/"), f"{kind.lower()}s"
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
        spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}}
        spec["versions"] = [served | {"schema": {"openAPIV3Schema": anything}}]
        name = f"{plural}.{group}"
        self.create(
            resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
        )
        wait_for(f"the kind {kind}", lambda: f'"{kind}"' in self.api.get(f"/apis/{api}").text)

    def shell(self, script):
        """Run a bash script with the lab's kubectl and return its output."""
        done = subprocess.run(
            ["bash", "-ec", script], env=self.env, capture_output=True, text=True, timeout=120,
            stdin=subprocess.DEVNULL, process_group=self.servers.group,
        )  # fmt: skip
        if done.returncode:
            raise ValueError(f"`{script.strip()[:400]}` failed: {done.stderr.strip()[-400:]}")
        return done.stdout

    def settle(self, quiet=0.4):
        settle(self, quiet)

    @contextmanager
    def scratch(self):
        """Leave the lab empty afterwards, but for what lasting fixtures had installed before."""
        first = len(self.created)
        try:
            yield self
        finally:
            sweep(self, self.created[first:])
            del self.created[first:]

    def kubeconfig_for(self, token, *, port=None, namespace="default"):
        """Write a kubeconfig that presents this token, and return its path."""
        server = f"https://127.0.0.1:{port or self.port}"
        cluster = {"server": server, "certificate-authority": str(self.authority)}
        context = {"cluster": "lab", "user": "lab", "namespace": namespace}
        path = self.dir / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": context}],
        }))  # fmt: skip
        return path

    def account_kubeconfig(self, name, namespace="default"):
        """Write a kubeconfig with the rights of an existing ServiceAccount, and no others."""
        path = self.path(resource("v1", "ServiceAccount", name, namespace))
        request = {"spec": {"expirationSeconds": 86400}}
        issued = self.api.post(f"{path}/token", json=request).raise_for_status().json()
        return self.kubeconfig_for(issued["status"]["token"], namespace=namespace)

    @contextmanager
    def slow_api(self, delay=0.0):
        """Yield a proxy whose `kubeconfig` reaches the API server `delay` seconds late."""
        with SlowProxy(self.port, delay) as proxy:
            proxy.kubeconfig = self.kubeconfig_for(self.token, port=proxy.port)
            yield proxy

    @contextmanager
    def api_stalled(self):
        """Freeze the API server: connections are accepted, and never answered."""
        process = self.servers.processes[API_SERVER]
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)

    @contextmanager
    def api_stopped(self):
        """Kill the API server; afterwards restart it on the same port, with the same objects."""
        # Its clients restart too, or they would back off for up to a minute.
        clients = [name for name in (SCHEDULER, CONTROLLERS) if name in self.servers.processes]
        for name in (*clients, API_SERVER):
            self.servers.stop(name)
        try:
            yield
        finally:
            self.servers.start(API_SERVER)
            wait_for("the API server", self._ready, START_SECONDS)
            for name in clients:
                self.servers.start(name)
