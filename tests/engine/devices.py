"""Builders of the objects of dynamic resource allocation."""

from tests.lab import resource

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
LARGE = f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'


def _selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", **spec):
    spec = {"selectors": _selectors([f'device.driver == "{DRIVER}"'])} | spec
    return resource(API, "DeviceClass", name, spec=spec)


def device(name, memory="16Gi", more=None, **attributes):
    types = {str: "string", int: "int", bool: "bool"}
    typed = {k: v if isinstance(v, dict) else {types[type(v)]: v} for k, v in attributes.items()}
    capacity = {"memory": {"value": memory}}
    return {"name": name, "attributes": typed, "capacity": capacity, **(more or {})}


def devices_on(node, *devices, name="", generation=1, slices=1):
    pool = {"name": node or "shared", "generation": generation, "resourceSliceCount": slices}
    reach = {"nodeName": node} if node else {"allNodes": True}
    spec = {"driver": DRIVER, "pool": pool, "devices": list(devices), **reach}
    return resource(API, "ResourceSlice", name or pool["name"], spec=spec)


def choice(*expressions, **fields):
    return {"deviceClassName": "gpu", "selectors": _selectors(expressions), **fields}


def _spec(choices, constraints):
    requests = [
        {"name": f"r{n}", "firstAvailable": [{"name": f"c{i}"} | c for i, c in enumerate(each)]}
        if isinstance(each, list)
        else {"name": f"r{n}", "exactly": each}
        for n, each in enumerate(choices or [choice()])
    ]
    return {"devices": {"requests": requests, "constraints": list(constraints)}}


def claim(*choices, name="card", constraints=()):
    """Each argument is one request. A list is a request's alternatives."""
    return resource(API, "ResourceClaim", name, "default", spec=_spec(choices, constraints))


def claim_template(*choices):
    spec = {"spec": _spec(choices, ())}
    return resource(API, "ResourceClaimTemplate", "card", "default", spec=spec)


def held(node, *names, by="holder", namespace="default", **result):
    results = [{"driver": DRIVER, "pool": node, "device": each, **result} for each in names]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"name": by}]}
    return resource(API, "ResourceClaim", f"{by}-card", namespace, status=status)
