"""Accounts with limited rights."""

import secrets

from tests.lab import resource, wait_for

RBAC = "rbac.authorization.k8s.io/v1"


def reading(*resources):
    return [{"apiGroups": ["*"], "resources": list(resources), "verbs": ["get", "list", "watch"]}]


def account(lab, resources, namespace=None):
    """Return the kubeconfig and the role of a user who may read these, in a namespace or in all."""
    name, home = f"limited-{secrets.token_hex(3)}", namespace or "default"
    kind = "Role" if namespace else "ClusterRole"
    lab.create(resource("v1", "ServiceAccount", name, home))
    role = lab.create(resource(RBAC, kind, name, namespace, rules=reading(*resources)))
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": home}]
    link = {"kind": kind, "name": name}
    lab.create(resource(RBAC, f"{kind}Binding", name, namespace, subjects=subjects, roleRef=link))
    review = {
        "user": f"system:serviceaccount:{home}:{name}",
        "resourceAttributes": {"verb": "list", "resource": resources[0], "namespace": home},
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    wait_for("RBAC", lambda: lab.api.post(path, json={"spec": review}).json()["status"]["allowed"])
    return lab.account_kubeconfig(name, home), role
