"""Random rules about other pods: affinity, anti-affinity and topology spread."""

from tests.lab.builders import HOST, ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = ("shop", "bank", "tools")
POD_LABELS = {"app": ("web", "db", "cache"), "tier": ("front", "back")}
NAMESPACE_LABELS = {"team": ("red", "blue")}
TOPOLOGY_KEYS = (HOST, ZONE, "rack", "pool")


def labels(dice, known):
    return {key: dice.choice(values) for key, values in known.items() if dice.chance(0.85)}


def pod_labels(dice):
    # Selectors leave `release` to matchLabelKeys: the API refuses a key that is in both.
    return labels(dice, POD_LABELS | {"release": ("v1", "v2")})


def selector(dice, known):
    if dice.chance(0.08):
        return {}
    key = dice.choice(list(known))
    operator = dice.pick("In", "In", "NotIn", "Exists", "DoesNotExist")
    values = {"values": dice.some(known[key], 1, 2)} if "In" in operator else {}
    by_expression = {"matchExpressions": [{"key": key, "operator": operator, **values}]}
    by_label = {"matchLabels": {k: dice.choice(known[k]) for k in dice.some(known, 1, 1)}}
    return dice.pick(by_label, by_label, by_expression, by_label | by_expression)


def _selection(dice, *key_fields):
    if dice.chance(0.05):
        return {}
    keys = dice.maybe(0.3, **{dice.choice(key_fields): dice.some(("release", "absent"), 1, 2)})
    return {"labelSelector": selector(dice, POD_LABELS), **keys}


def pod_terms(dice, own_labels):
    def term():
        # Selecting its own labels is how a pod comes to be the first of its group.
        own = dice.maybe(0.2, labelSelector={"matchLabels": own_labels})
        return {
            "topologyKey": dice.choice(TOPOLOGY_KEYS),
            **(own or _selection(dice, "matchLabelKeys", "mismatchLabelKeys")),
            **dice.maybe(0.25, namespaces=dice.some(NAMESPACES, 1, 2)),
            **dice.maybe(0.25, namespaceSelector=selector(dice, NAMESPACE_LABELS)),
        }

    preferred = [{"weight": 100, "podAffinityTerm": term()}]
    required = [term() for _ in range(dice.pick(1, 1, 2))]
    return dice.maybe(0.9, **{REQUIRED: required}) | dice.maybe(0.2, **{PREFERRED: preferred})


def spread_constraints(dice):
    def constraint(key):
        hard = {"whenUnsatisfiable": "DoNotSchedule"}
        hard |= dice.maybe(0.3, minDomains=dice.pick(2, 3, 4, 5))
        return {
            "topologyKey": key,
            "maxSkew": dice.pick(1, 1, 2, 3),
            **(hard if dice.chance(0.9) else {"whenUnsatisfiable": "ScheduleAnyway"}),
            **_selection(dice, "matchLabelKeys"),
            **dice.maybe(0.4, nodeAffinityPolicy=dice.pick("Honor", "Ignore")),
            **dice.maybe(0.4, nodeTaintsPolicy=dice.pick("Honor", "Honor", "Ignore")),
        }

    return [constraint(key) for key in dice.some(TOPOLOGY_KEYS, 1, 2)]
