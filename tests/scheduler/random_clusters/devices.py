"""Random device classes, slices and claims, for Dynamic Resource Allocation."""

import itertools

from tests.lab import resource
from tests.lab.builders import ZONE
from tests.scheduler.random_clusters.device_selectors import (
    GPU,
    LINK,
    NIC,
    PCIE_ROOT,
    device,
    expression,
    faulty_expression,
)
from tests.scheduler.random_clusters.neighbours import NAMESPACES
from tests.scheduler.random_clusters.nodes import LABELS, ZONES
from tests.scheduler.random_clusters.storage import TERMINATING

API = "resource.k8s.io/v1"
ADMIN_ACCESS = {"resource.kubernetes.io/admin-access": "true"}
MOST_DEVICES, MOST_USERS = 32, 256
# Has more devices on one node than a claim may hold.
FUNCTIONS = "vf.example.com"
DRIVER_OF = {"gpu": GPU, "some-gpus": GPU, "nic": NIC, "link": LINK, "vf": FUNCTIONS}


def _selectors(*expressions):
    return [{"cel": {"expression": text}} for text in expressions]


def _on_node(name):
    field = {"key": "metadata.name", "operator": "In", "values": [name]}
    return {"nodeSelectorTerms": [{"matchFields": [field]}]}


def _users(count):
    return [{"resource": "pods", "name": f"user-{i}", "uid": f"uid-{i}"} for i in range(count)]


class Devices:
    """Hands out a pod's claims, and collects in `objects` whatever stands behind them.

    With `faults`, some claims and pools are such that the scheduler gives up on the whole pod.
    """

    def __init__(self, dice, nodes, *, faults):
        self.dice, self.nodes, self.objects, self._faults = dice, nodes, [], faults
        self._serial = itertools.count()
        self._claims = {name: [] for name in NAMESPACES}
        self._add_classes()
        for name in nodes:
            for driver, probability, sizes in ((GPU, 0.8, (1, 2, 4, 4, 6)), (NIC, 0.9, (1, 2, 3))):
                if dice.chance(probability):
                    self._add_pool(driver, name, dice.choice(sizes), {"nodeName": name})
        for i in range(dice.randint(1, 3)):
            reach = {"allNodes": True} if dice.chance(0.3) else {"nodeSelector": self._some_nodes()}
            self._add_pool(LINK, f"fabric/{i}", dice.randint(1, 2), reach)
        if faults:
            self._add_faulty_pools()

    def _add(self, kind, name=None, namespace=None, **fields):
        name = name or f"{kind.lower()}-{next(self._serial)}"
        self.objects.append(resource(API, kind, name, namespace, **fields))
        return name

    def _add_classes(self):
        for name, driver in DRIVER_OF.items():
            narrower = [expression(self.dice, driver)] if name == "some-gpus" else []
            selectors = _selectors(f'device.driver == "{driver}"', *narrower)
            self._add("DeviceClass", name, spec={"selectors": selectors})
        self._add("DeviceClass", "any", spec={})

    def _some_nodes(self):
        key, values = self.dice.pick((ZONE, ZONES), ("rack", LABELS["rack"]))
        operator = self.dice.pick("In", "In", "NotIn")
        rule = {"key": key, "operator": operator, "values": self.dice.some(values, 1, 2)}
        return {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}

    def _add_slice(self, driver, pool, names, reach, *, generation=2, slices=1):
        self._add("ResourceSlice", spec={
            "driver": driver, **reach, "devices": [device(self.dice, driver, n) for n in names],
            "pool": {"name": pool, "generation": generation, "resourceSliceCount": slices},
        })  # fmt: skip

    def _add_pool(self, driver, pool, size, reach):
        dice, names = self.dice, [f"dev-{i}" for i in range(size)]
        slices = min(size, dice.pick(1, 1, 2))
        for i in range(slices):
            self._add_slice(driver, pool, names[i::slices], reach, slices=slices)
        if dice.chance(0.15):
            # A stale slice still counts on a node that no newer one reaches.
            elsewhere = {"nodeName": dice.choice(self.nodes)}
            stale = ["dev-0", "dev-8", "dev-9"]
            self._add_slice(driver, pool, stale, dice.pick(reach, reach, elsewhere), generation=1)
        if dice.chance(0.3):
            self._add_allocated_claim(driver, pool, dice.some(names, 1, 2), reach)

    def _add_faulty_pools(self):
        dice = self.dice

        def somewhere():
            return {"nodeName": dice.choice(self.nodes)}

        if dice.chance(0.15):
            self._add_slice(NIC, "incomplete", ["dev-0"], somewhere(), slices=2)
        if dice.chance(0.3):
            names = [f"dev-{i}" for i in range(MOST_DEVICES + dice.pick(0, 1))]
            self._add_slice(FUNCTIONS, "large", names, somewhere())
        if dice.chance(0.05):
            reach = somewhere()
            for _ in range(2):
                self._add_slice(NIC, "invalid", ["dev-0"], reach, slices=2)

    def _add_allocated_claim(self, driver, pool, names, reach):
        dice, namespace = self.dice, self.dice.pick("shop", *NAMESPACES)
        admin = dice.maybe(0.15, adminAccess=True)
        results = [
            {"request": "r0", "driver": driver, "pool": pool, "device": name, **admin}
            for name in names
        ]
        nodes = _on_node(reach["nodeName"]) if "nodeName" in reach else reach.get("nodeSelector")
        # Once a claim is allocated, its class may go.
        wanted = {"deviceClassName": dice.pick("any", "any", "gone"), "count": len(names), **admin}
        self._claims[namespace].append(self._add(
            "ResourceClaim", None, namespace,
            spec={"devices": {"requests": [{"name": "r0", "exactly": wanted}]}},
            status={"allocation": {"devices": {"results": results}, "nodeSelector": nodes},
                    "reservedFor": _users(MOST_USERS if dice.chance(0.05) else dice.pick(0, 1, 2))},
        ))  # fmt: skip

    def _fault(self, probability):
        return self._faults and self.dice.chance(probability)

    def _wanted(self):
        dice = self.dice
        if dice.chance(0.01):
            return {"deviceClassName": "gone"}
        if self._fault(0.03):
            amount = dice.pick({"allocationMode": "All"}, {"count": MOST_DEVICES + 1})
            return {"deviceClassName": "vf", **amount}
        if dice.chance(0.06):
            driver = dice.pick(GPU, NIC)
            guarded = f'device.driver == "{driver}" && ({expression(dice, driver)})'
            return {"deviceClassName": "any", **dice.maybe(0.7, selectors=_selectors(guarded))}
        name = dice.pick("gpu", "gpu", "gpu", "gpu", "some-gpus", "nic", "nic", "link")
        driver = DRIVER_OF[name]
        expressions = [expression(dice, driver) for _ in range(dice.pick(0, 0, 1, 1, 1, 2))]
        if self._fault(0.05):
            expressions.append(faulty_expression(dice, driver))
        amount = dice.pick({}, {}, {}, {"allocationMode": "ExactCount", "count": 1}, {"count": 2})
        if dice.chance(0.15):
            amount = dice.pick({"allocationMode": "All"}, {"allocationMode": "All"}, {"count": 3})
        return {"deviceClassName": name, "selectors": _selectors(*expressions), **amount}

    def _request(self, name):
        dice = self.dice
        if dice.chance(0.25):
            options = [{"name": f"s{i}", **self._wanted()} for i in range(dice.randint(1, 3))]
            return {"name": name, "firstAvailable": options}
        return {"name": name, "exactly": self._wanted() | dice.maybe(0.12, adminAccess=True)}

    def _constraints(self, requests):
        dice, names, wants_all = self.dice, [], False
        for request in requests:
            options = request.get("firstAvailable", [])
            names += [request["name"], *(f"{request['name']}/{o['name']}" for o in options)]
            wants_all |= any(
                wanted.get("allocationMode") == "All" for wanted in options or [request["exactly"]]
            )
        # A constraint that keeps a request from having all its devices is an error.
        if not (self._fault(0.15) if wants_all else dice.chance(0.3)):
            return []
        own = [f"{GPU}/{name}" for name in ("model", "numa", "healthy", "firmware", "slot")]
        return [
            {"matchAttribute": dice.pick(PCIE_ROOT, dice.choice(own)),
             **dice.maybe(0.5, requests=dice.some(names, 1, 2))}
            for _ in range(dice.pick(1, 1, 1, 2))
        ]  # fmt: skip

    def new_claim(self, namespace, **metadata):
        """Add a claim that is not allocated yet, and return its name."""
        requests = [self._request(f"r{i}") for i in range(self.dice.pick(1, 1, 1, 1, 1, 2, 2, 3))]
        spec = {"devices": {"requests": requests, "constraints": self._constraints(requests)}}
        return self._add("ResourceClaim", None, namespace, metadata=metadata, spec=spec)

    def _named_claim(self, namespace):
        dice, known = self.dice, self._claims[namespace]
        if dice.chance(0.02):
            return "gone" if dice.chance(0.5) else self.new_claim(namespace, **TERMINATING)
        if known and dice.chance(0.2):
            return dice.choice(known)
        known.append(self.new_claim(namespace))
        return known[-1]

    def give_claims(self, pod):
        dice, namespace = self.dice, pod["metadata"]["namespace"]
        # Staging replaces the uid with the pod's.
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"],
                 "uid": "unknown", "controller": True}  # fmt: skip
        entries, generated = [], []
        for name in ("first", "second", "third")[: dice.pick(*[1] * 7, 2, 2, 3)]:
            if dice.chance(0.25):
                claim = self.new_claim(namespace, ownerReferences=[owner])
                entries.append({"name": name, "resourceClaimTemplateName": "template"})
                generated.append({"name": name, "resourceClaimName": claim})
            else:
                entries.append({"name": name, "resourceClaimName": self._named_claim(namespace)})
        pod["spec"]["resourceClaims"] = entries
        if generated:
            pod["status"] = {"resourceClaimStatuses": generated}
