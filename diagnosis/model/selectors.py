"""Label selectors, node selectors, taints and tolerations."""

import re
from collections.abc import Hashable, Mapping

from diagnosis.model.meta import Slim

Labels = Mapping[str, str]
# The only field that a node affinity can select by.
NODE_NAME = "metadata.name"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"

_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)


def int64(text: str) -> int | None:
    """Parse as Go does: Python's int() would also take spaces and underscores."""
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


def is_label_value(text: str) -> bool:
    return bool(_LABEL_VALUE.fullmatch(text))


class Requirement(Slim, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Test a label's value, which is None when the label is absent."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            # The last two are Karpenter's.
            case "Gt" | "Lt" | "Gte" | "Lte" if value is not None and len(self.values) == 1:
                actual, bound = int64(value), int64(self.values[0])
                if actual is None or bound is None:
                    return False
                if actual == bound:
                    return self.operator in ("Gte", "Lte")
                return (actual > bound) == self.operator.startswith("Gt")
        return False

    @property
    def parses(self) -> bool:
        """The API stores some requirements that the scheduler cannot parse."""
        return all(map(is_label_value, self.values))

    def __str__(self) -> str:
        values = ", ".join(self.values)
        match self.operator:
            case "In":
                return (
                    f"{self.key}={values}" if len(self.values) == 1 else f"{self.key} in ({values})"
                )
            case "NotIn":
                return f"{self.key} notin ({values})"
            case "Exists":
                return self.key
            case "DoesNotExist":
                return f"!{self.key}"
        return f"{self.key} {self.operator} {values}"


class LabelSelector(Slim, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    @property
    def empty(self) -> bool:
        return not (self.match_labels or self.match_expressions)

    @property
    def keys(self) -> list[str]:
        return [*self.match_labels, *(each.key for each in self.match_expressions)]

    @property
    def identity(self) -> Hashable:
        """Stands for it in a key, as its labels cannot be hashed."""
        return tuple(self.match_labels.items()), self.match_expressions

    def matches(self, labels: Labels) -> bool:
        for key, value in self.match_labels.items():
            if labels.get(key) != value:
                return False
        return not self.match_expressions or all(
            each.accepts(labels.get(each.key)) for each in self.match_expressions
        )

    def narrowed(self, keys: tuple[str, ...], labels: Labels, operator: str) -> "LabelSelector":
        """Apply `matchLabelKeys` (In) or `mismatchLabelKeys` (NotIn) with a pod's own labels."""
        added = [Requirement(key, operator, (labels[key],)) for key in keys if key in labels]
        return LabelSelector(
            self.match_labels, tuple(dict.fromkeys([*self.match_expressions, *added]))
        )

    def __str__(self) -> str:
        pairs = [f"{key}={value}" for key, value in sorted(self.match_labels.items())]
        return ",".join([*pairs, *map(str, self.match_expressions)]) or "any labels"


class NodeSelectorTerm(Slim, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    @property
    def usable(self) -> bool:
        """An empty or unparsable term matches no node."""
        stated = self.match_expressions or self.match_fields
        return bool(stated) and all(each.parses for each in self.match_expressions)

    def misses(self, labels: Labels, name: str | None) -> list[Requirement]:
        """List what a node fails. Without its name, as for volumes, fields always pass."""
        missed = [each for each in self.match_expressions if not each.accepts(labels.get(each.key))]
        if name is not None and self.match_fields:
            missed += [each for each in self.match_fields if not each.accepts(name)]
        return missed

    def __str__(self) -> str:
        return " and ".join(map(str, self.match_expressions + self.match_fields))


class NodeSelector(Slim, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, labels: Labels, name: str | None = None) -> bool:
        return any(
            not term.misses(labels, name) and term.usable for term in self.node_selector_terms
        )

    def __str__(self) -> str:
        return " or ".join(str(term) or "(an empty term)" for term in self.node_selector_terms)


class Taint(Slim, frozen=True):
    key: str
    value: str = ""
    effect: str = ""

    @property
    def blocks(self) -> bool:
        return self.effect in ("NoSchedule", "NoExecute")

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class Toleration(Slim, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return Requirement(self.key, self.operator, (self.value,)).accepts(taint.value)
        return self.operator == "Exists" or self.value == taint.value

    def __str__(self) -> str:
        value = f"={self.value}" if self.value else ""
        return f"{self.key or 'every taint'}{value}{':' if self.effect else ''}{self.effect}"


def node_tolerations(effect: str, *names: str) -> tuple[Toleration, ...]:
    """Tolerate taints that the node controller sets, as in `node.kubernetes.io/NAME`."""
    return tuple(Toleration(f"node.kubernetes.io/{name}", "Exists", "", effect) for name in names)
