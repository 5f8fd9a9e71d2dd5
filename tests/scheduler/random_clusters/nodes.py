"""Random nodes, and the rules by which pods and volumes choose among them."""

from tests.lab import node
from tests.lab.builders import HOST, ZONE

REGION = "topology.kubernetes.io/region"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
OLD_REGION = "failure-domain.beta.kubernetes.io/region"
EBS_ZONE, GKE_ZONE = "topology.ebs.csi.aws.com/zone", "topology.gke.io/zone"
ZONES = ("eu-1-a", "eu-1-b", "eu-1-c")
LABELS = {
    "pool": ("general", "batch", "Batch", ""),
    "rack": ("r1", "r2", "r3", "r4"),
    "cores": ("4", "8", "08", "16", "many", "8.5", "1_0", "99999999999999999999"),
}
TAINT_KEYS = ("dedicated", "spot", "node.kubernetes.io/unschedulable")
TAINT_VALUES = ("", "ml", "web")
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
GPU, HUGE_PAGES = "example.com/gpu", "hugepages-2Mi"


def random_node(dice, name):
    zone, region = dice.choice(ZONES), dice.pick("eu", "eu", "eu", "us")
    labels = {key: dice.choice(values) for key, values in LABELS.items() if dice.chance(0.8)}
    for key, value, probability in (
        (ZONE, zone, 0.85), (REGION, region, 0.6), (EBS_ZONE, zone, 0.7), (GKE_ZONE, zone, 0.7),
        (OLD_ZONE, dice.pick(zone, zone, ZONES[0]), 0.2), (OLD_REGION, region, 0.1),
        (HOST, dice.pick(f"{name}.internal", "n0"), 0.08),
    ):  # fmt: skip
        if dice.chance(probability):
            labels[key] = value
    extras = {
        GPU: dice.pick(0, 1, 2), HUGE_PAGES: dice.pick("0", "4Mi", "8Mi"),
        "ephemeral-storage": dice.pick("1Gi", "2Gi"),
        "attachable-volumes-csi-disk.csi.example": dice.pick(1, 2),
    }  # fmt: skip
    pairs = [(key, effect) for key in TAINT_KEYS for effect in EFFECTS]
    built = node(
        name, labels=labels, resources=dict(dice.some(extras.items(), 0, 3)),
        cpu=dice.pick("1", "2", "2500m", "4", "8"), pods=dice.pick(2, 3, 110, 110, 110),
        memory=dice.pick("2Gi", "3G", "4194304Ki", "16Gi"),
        taints=[f"{k}={dice.choice(TAINT_VALUES)}:{e}" for k, e in dice.some(pairs, 0, 2)],
        cordoned=dice.chance(0.15), ready=dice.pick("True", "True", "False", "Unknown"),
    )  # fmt: skip
    if dice.chance(0.05):
        del built["metadata"]["labels"][HOST]
    return built


def tolerations(dice):
    def toleration():
        effect = dice.maybe(0.6, effect=dice.choice(EFFECTS))
        if effect == {"effect": "NoExecute"}:
            effect |= dice.maybe(0.5, tolerationSeconds=dice.pick(0, 60))
        if dice.chance(0.08):
            return {"operator": "Exists", **effect}
        value = {"value": dice.choice(TAINT_VALUES), **dice.maybe(0.5, operator="Equal")}
        return {
            "key": dice.choice(TAINT_KEYS),
            **effect,
            **dice.pick(value, {"operator": "Exists"}),
        }

    return [toleration() for _ in range(dice.randint(0, 3))]


def node_selector(dice):
    known = LABELS | {ZONE: ZONES}
    return {key: dice.choice(known[key]) for key in dice.some(known, 1, dice.pick(1, 1, 2))}


def _expression(dice, names):
    known = LABELS | {ZONE: ZONES, HOST: names, "absent": ("x",)}
    key, operator = dice.choice(list(known)), dice.pick(
        "In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"
    )  # fmt: skip
    if operator in ("Gt", "Lt"):
        return {"key": "cores", "operator": operator, "values": [dice.choice(LABELS["cores"])]}
    values = {"values": dice.some(known[key], 1, 3)} if "In" in operator else {}
    return {"key": key, "operator": operator, **values}


def node_terms(dice, names):
    def field():
        name = "gone" if dice.chance(0.1) else dice.choice(names)
        return {"key": "metadata.name", "operator": dice.pick("In", "NotIn"), "values": [name]}

    def term():
        expressions = [_expression(dice, names) for _ in range(dice.pick(1, 1, 2))]
        fields = [field() for _ in range(dice.pick(1, 1, 2))]
        return dice.maybe(0.85, matchExpressions=expressions) | dice.maybe(0.2, matchFields=fields)

    return {"nodeSelectorTerms": [term() for _ in range(dice.pick(1, 1, 2, 3))]}
