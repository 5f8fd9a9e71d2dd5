"""A real Argo CD (API server, repo server, controller) syncing a local Git repository into a lab.

conda-forge's `argocd-cli` is Argo CD's one multi-call binary; ARGOCD_BINARY_NAME picks its role.
All ports and traffic stay on loopback.
"""

import base64
import json
import os
import re
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import yaml

from tests.lab.api import plain_client
from tests.lab.builders import namespace, resource
from tests.lab.programs import install, patched
from tests.lab.servers import Servers
from tests.lab.waiting import free_port, wait_for

GROUP = "argoproj.io"
POLICY = Path(__file__).parents[2] / "deploy" / "argocd-policy.yaml"
PART_OF = {"labels": {"app.kubernetes.io/part-of": "argocd"}}
SELF_HEALING = {"automated": {"selfHeal": True}}
# The controller will not start without a metrics port, and has no flag for its address. So our copy
# has another format for it. That must be of the same length, which 127.0.0.1 would not allow.
METRICS_ON_LOOPBACK = b"0.0.0.0:%d", b"[::1]:%05d"


def argo_object(kind, name, **fields):
    return resource(f"{GROUP}/v1alpha1", kind, name, "argocd", **fields)


def open_crd(kind, group=GROUP, version="v1alpha1"):
    """Return a CRD that accepts any fields, which is all that Argo CD needs in order to run."""
    plural = re.sub("y$", "ie", kind.lower()) + "s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    name = f"{plural}.{group}"
    return resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


class ArgoCD:
    """Runs inside `with`. `token` has just the rights of the policy that the project ships."""

    def __init__(self, lab, version="3.4.3", renderers=()):
        """`renderers` are the packages of the programs that it may run, such as kustomize."""
        self.lab = lab
        self._path = [*(str(install(each)) for each in renderers), lab.env["PATH"]]
        self.bin = install(f"argocd-cli={version}", "redis-server")
        self._program = patched(self.bin / "argocd", *METRICS_ON_LOOPBACK)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.destination = str(lab.api.base_url).rstrip("/")

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self.lab.scratch())
            self.servers = Servers()
            stack.callback(self.servers.close)
            self.api = stack.enter_context(plain_client(base_url=f"{self.url}/api/v1", timeout=60))
            self.repo = self.servers.dir / "repo"
            self.repo.mkdir()
            self.git("init", "-b", "main")
            self._configure()
            self._start()
            self.api.headers["Authorization"] = f"Bearer {wait_for('Argo CD', self._log_in, 180)}"
            issued = self.api.post("/account/whypending/token", json={})
            self.token = issued.raise_for_status().json()["token"]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _configure(self):
        lab = self.lab
        for kind in ("Application", "AppProject", "ApplicationSet"):
            lab.create(open_crd(kind))
        lab.create(namespace("argocd"))
        settings, policy = yaml.safe_load_all(POLICY.read_text())
        # The lab is registered by its loopback address, so nothing looks for an in-cluster one.
        settings["data"]["cluster.inClusterEnabled"] = "false"
        for config in (settings, policy, resource("v1", "Secret", "argocd-secret", "argocd")):
            config["metadata"] |= PART_OF
            lab.create(config)
        self.register(lab, "lab")
        anywhere = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
        # The shipped policy covers the project `shop` alone.
        lab.create(argo_object("AppProject", "default", spec=anywhere))
        self.project = lab.create(argo_object("AppProject", "shop", spec=anywhere))

    def register(self, lab, name):
        """Let it deploy to a cluster, and return that destination."""
        authority = base64.b64encode(lab.authority.read_bytes()).decode()
        access = {"bearerToken": lab.token, "tlsClientConfig": {"caData": authority}}
        server = str(lab.api.base_url).rstrip("/")
        cluster = {"name": name, "server": server, "config": json.dumps(access)}
        marked = {"labels": {f"argocd.{GROUP}/secret-type": "cluster"}}
        secret = resource("v1", "Secret", name, "argocd", metadata=marked, stringData=cluster)
        self.lab.create(secret)
        return server

    def _start(self):
        redis, repo, scratch = free_port(), free_port(), str(self.servers.dir)
        command = [self.bin / "redis-server", "--bind", "127.0.0.1", "--port", str(redis)]
        self.servers.spawn("redis", [*command, "--save", ""], self.lab.env)
        loopback = ("--address=127.0.0.1", "--metrics-address=127.0.0.1")
        client = ("-n", "argocd", f"--repo-server=127.0.0.1:{repo}", "--repo-server-plaintext")
        roles = {
            "argocd-repo-server": (*loopback, f"--port={repo}", "--disable-tls"),
            "argocd-application-controller": (*client, "--commit-server=127.0.0.1:1"),
            "argocd-server": (
                *loopback, *client, f"--port={self.port}", "--insecure", "--dex-server=127.0.0.1:1",
            ),
        }  # fmt: skip
        env = self.lab.env | {
            "PATH": os.pathsep.join([str(self.bin), *self._path]),
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_PLUGINSOCKFILEPATH": scratch,
            "ARGOCD_ASK_PASS_SOCK": f"{scratch}/ask-pass.sock",
            "TMPDIR": scratch,
        }
        for role, flags in roles.items():
            shared = (f"--redis=127.0.0.1:{redis}", f"--metrics-port={free_port()}")
            command = [self._program, *flags, *shared]
            self.servers.spawn(role, command, env | {"ARGOCD_BINARY_NAME": role})

    def _log_in(self):
        for name in self.servers.processes:
            self.servers.require_running(name)
        secret = resource("v1", "Secret", "argocd-initial-admin-secret", "argocd")
        if not self.lab.exists(secret):
            return None
        if secret not in self.lab.created:
            self.lab.created.append(secret)
        password = base64.b64decode(self.lab.get(secret)["data"]["password"]).decode()
        try:
            login = {"username": "admin", "password": password}
            return self.api.post("/session", json=login).json().get("token")
        except httpx.TransportError:
            return None

    def git(self, *arguments):
        identity = ("-c", "user.name=lab", "-c", "user.email=lab@invalid")
        command = ["git", "-C", self.repo, *identity, "-c", "commit.gpgsign=false", *arguments]
        return subprocess.check_output(command, text=True).strip()

    def commit(self, folder, *manifests):
        """Commit the manifests as the whole of a folder; return the commit's hash."""
        (self.repo / folder).mkdir(exist_ok=True)
        (self.repo / folder / "app.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
        self.git("add", ".")
        self.git("commit", "-m", f"Change {folder}")
        return self.git("rev-parse", "HEAD")

    def source(self, folder):
        return {"repoURL": f"file://{self.repo}", "path": folder, "targetRevision": "main"}

    def application(self, name, namespace="default", **spec):
        """Build a self-healing Application for the folder of the same name."""
        defaults = {
            "project": "shop",
            "destination": {"server": self.destination, "namespace": namespace},
            "syncPolicy": SELF_HEALING,
        }
        if "sources" not in spec:
            defaults["source"] = self.source(name)
        return argo_object("Application", name, spec=defaults | spec)

    def refresh(self, application):
        path = f"/applications/{application['metadata']['name']}"

        def refreshed():
            # Now and then Argo CD never answers this request.
            with suppress(httpx.ReadTimeout):
                return self.api.get(path, params={"refresh": "normal"}, timeout=10).is_success

        try:
            wait_for("a refresh", refreshed, 60)
        except TimeoutError:
            log = (self.servers.dir / "argocd-application-controller.log").read_text()
            raise TimeoutError(
                f"no refresh of {self.lab.get(application)}: {log[-4000:]}"
            ) from None

    def wait_until_deployed(self, application, commit):
        self.refresh(application)

        def deployed():
            last = self.lab.get(application).get("status", {}).get("history", [{}])[-1]
            return commit in last.get("revisions", [last.get("revision")])

        wait_for(f"the sync of {commit[:7]}", deployed)

    def stop_syncing(self, application):
        """Return once the controller knows. Until then, it may still undo a change by hand."""
        self.lab.patch(application, {"spec": {"syncPolicy": {"automated": None}}})
        self.refresh(application)

        def is_idle():
            app = self.lab.get(application)
            return "operation" not in app and app["status"]["operationState"].get("finishedAt")

        wait_for("the end of its last sync", is_idle)
