"""Renders the Helm chart, and installs it in a lab."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.lab import install, namespace

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
NAMESPACE = "whypending"
RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


def helm(verb, values, *flags, env=None):
    command = [install("kubernetes-helm") / "helm", verb, "whypending", DEPLOY / "chart"]
    return subprocess.run(
        [*command, "-n", NAMESPACE, "-f", "-", *flags],
        input=json.dumps(values), env=env, capture_output=True, text=True, timeout=120,
    )  # fmt: skip


def render(**values):
    done = helm("template", values, "--kube-version=1.34.0")
    if done.returncode:
        raise ValueError(done.stderr)
    return [obj for obj in yaml.load_all(done.stdout, yaml.CSafeLoader) if obj]


def pod_spec(objects):
    (deployment,) = (obj for obj in objects if obj["kind"] == "Deployment")
    return deployment["spec"]["template"]["spec"]


def settings_of(objects):
    """Return the plain environment variables that the chart gives the bot."""
    (container,) = pod_spec(objects)["containers"]
    return {each["name"]: each["value"] for each in container["env"] if "value" in each}


@contextmanager
def account(lab, **values):
    """Apply the chart's RBAC; yield the bot's settings, with the ServiceAccount's KUBECONFIG."""
    objects = render(**values)
    with lab.scratch():
        for name in {obj["metadata"].get("namespace", NAMESPACE) for obj in objects}:
            lab.create(namespace(name))
        for obj in objects:
            if obj["kind"].endswith(("ServiceAccount", "Role", "RoleBinding")):
                lab.create(obj)
        kubeconfig = lab.account_kubeconfig("whypending", NAMESPACE)
        # Where to listen is the test's choice.
        settings = {} if values.get("rbacOnly") else settings_of(objects)
        settings["KUBECONFIG"] = str(kubeconfig)
        yield {k: v for k, v in settings.items() if k not in ("WHYPENDING_HOST", "WHYPENDING_PORT")}
