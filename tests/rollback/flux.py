"""Flux's real CRDs in the real API server. Its controllers do not run: tests write the status."""

import subprocess
from contextlib import contextmanager

import yaml

from tests.lab import install, resource

COMMIT, REVERT = "a" * 40, "b" * 40
KUSTOMIZE, HELM, SOURCE = (f"{part}.toolkit.fluxcd.io" for part in ("kustomize", "helm", "source"))


@contextmanager
def flux_crds(lab):
    components = "--components=source-controller,kustomize-controller,helm-controller"
    command = [install("flux=2.8.8") / "flux", "install", "--export", components]
    printed = subprocess.check_output(command, timeout=60)
    with lab.scratch():
        for obj in yaml.load_all(printed, yaml.CSafeLoader):
            if obj and obj["kind"] == "CustomResourceDefinition":
                lab.create(obj)
        yield


def artifact(revision):
    stamp, digest = "2026-01-01T00:00:00Z", f"sha256:{'0' * 64}"
    fields = {"path": "p", "url": "u", "lastUpdateTime": stamp, "digest": digest}
    return {"artifact": fields | {"revision": revision}}


def flux_object(group, kind, name, spec, status):
    version = "v2" if kind == "HelmRelease" else "v1"
    spec = {"interval": "1m", **spec}
    return resource(f"{group}/{version}", kind, name, "flux-system", spec=spec, status=status)


def labels(group, name):
    return {"labels": {f"{group}/name": name, f"{group}/namespace": "flux-system"}}


def kustomization(stage, name, git=None, **spec):
    """Return a Kustomization and its source."""
    revision = f"main@sha1:{COMMIT}"
    git = git or {"url": "https://git.example/shop"}
    source = stage.lab.create(flux_object(SOURCE, "GitRepository", name, git, artifact(revision)))
    spec |= {"prune": True, "sourceRef": {"kind": "GitRepository", "name": name}}
    inventory = {"entries": [{"id": f"shop_{name}_apps_Deployment", "v": "v1"}]}
    status = {"lastAppliedRevision": revision, "inventory": inventory}
    return stage.lab.create(flux_object(KUSTOMIZE, "Kustomization", name, spec, status)), source
