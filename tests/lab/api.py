"""Reads and writes plain JSON objects, with none of the product's code."""

import ssl
from typing import Any

import httpx

from tests.lab.waiting import wait_for

Object = dict[str, Any]
MERGE = {"Content-Type": "application/merge-patch+json"}


def plain_client(**options):
    """Return a client for `http://`. It trusts no authority, as loading them all is slow."""
    return httpx.Client(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), trust_env=False, **options)


def _root(api_version):
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


def _body(response, kind):
    if response.is_error:
        raise ValueError(f"{kind}: {response.json()['message']}")
    return response.json()


class Objects:
    def __init__(self, api):
        self.api = api
        self.created = []
        self._resources = {}

    def _discover(self, api_version, kind):
        listed = self.api.get(_root(api_version))
        resources = listed.json()["resources"] if listed.is_success else []
        self._resources |= {(api_version, r["kind"]): r for r in resources if "/" not in r["name"]}
        return self._resources.get((api_version, kind))

    def collection(self, api_version, kind, namespace=None):
        # A new CRD takes a moment to be served.
        resource = self._resources.get((api_version, kind)) or wait_for(
            f"the kind {kind}", lambda: self._discover(api_version, kind)
        )
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{_root(api_version)}{scope}/{resource['name']}"

    def _home(self, obj):
        namespace = obj["metadata"].get("namespace", "default")
        return self.collection(obj["apiVersion"], obj["kind"], namespace)

    def path(self, obj):
        return f"{self._home(obj)}/{obj['metadata']['name']}"

    def create(self, obj):
        """Create an object, and write its `status` too, as its kubelet or controller would."""
        created = _body(self.api.post(self._home(obj), json=obj), obj["kind"])
        self.created.append(created)
        if "status" in obj and obj["kind"] != "Node":
            return self.patch(created, {"status": obj["status"]}, "/status")
        return created

    def get(self, obj):
        return self.api.get(self.path(obj)).raise_for_status().json()

    def exists(self, obj):
        return self.api.get(self.path(obj)).is_success

    def patch(self, obj, change, subresource=""):
        response = self.api.patch(self.path(obj) + subresource, json=change, headers=MERGE)
        return _body(response, obj["kind"])

    def delete(self, obj):
        """Delete at once. It is no error if the object has already gone."""
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        return self.api.delete(self.path(obj), params=options)

    def list(self, api_version, kind, namespace=None, **query):
        response = self.api.get(self.collection(api_version, kind, namespace), params=query)
        items = _body(response, kind)["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def pods(self, namespace="default"):
        return self.list("v1", "Pod", namespace)
