"""Evaluates a device selector, with the functions that Kubernetes adds to CEL."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from diagnosis.model.devices import Attribute, Device
from diagnosis.model.doubts import Doubt, Unknowable
from diagnosis.model.quantity import quantity
from diagnosis.wording import quoted

if TYPE_CHECKING:
    from cel_expr_python import cel

# The library has no opaque values, so a quantity or a version is a map with this one key.
_Opaque = dict[str, str]
_QUANTITY, _VERSION = "quantity", "version"

_SEMVER = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([\w.-]+))?(?:\+[\w.-]+)?")
_LITERAL = re.compile(r"""["']([\w.-]+)["']""")
_BY_DOMAIN = re.compile(r"\bdevice\s*\.(attributes|capacity)\s*\[(?!\?)")
# A name has no dot, and a domain has.
_NO_SUCH_NAME = re.compile(r'Key not found in map : "(\w+)"')
# Python reads these as RE2 does: characters and classes of them, each perhaps repeated.
_PLAIN_PATTERN = re.compile(r"(?:(?:[\w .-]|\\[dw.]|\[\^?(?:\w-\w|[\w.])++\])[*+?]?)++", re.ASCII)
_MOST_REPEATS, _LONGEST_ATTRIBUTE = 3, 64
_SHOWN = 120


class NotEvaluated(Doubt, frozen=True):
    expression: str

    @property
    def message(self) -> str:
        return f"whypending cannot evaluate the device selector {quoted(self.expression, _SHOWN)}"


class NoSuchKey(Exception):
    """The selector reads an attribute or a capacity that the device does not have."""


def evaluate(expression: str, driver: str, device: Device) -> bool:
    """Raises NoSuchKey where the scheduler would fail too, and Unknowable for any other error."""
    try:
        from cel_expr_python import cel
    except ModuleNotFoundError:  # It has no build for the newest Python.
        raise Unknowable(NotEvaluated(expression)) from None

    program, data = _compiled(expression), _variable(driver, device)
    if program is None or _is_judged_differently(expression, device):
        raise Unknowable(NotEvaluated(expression))
    # An unknown domain is an empty map, although `in` does not find it.
    empty: dict[str, object] = {domain: {} for domain in (driver, *_LITERAL.findall(expression))}
    padded = {part: empty | data[part] for part in ("attributes", "capacity")}
    result = program.eval(data={"device": data, "padded": padded})
    if result.type() == cel.Type.BOOL:
        return bool(result.value())
    if result.type() == cel.Type.ERROR and (missing := _NO_SUCH_NAME.search(result.value())):
        raise NoSuchKey(missing[1])
    raise Unknowable(NotEvaluated(expression))


def _is_judged_differently(expression: str, device: Device) -> bool:
    """Upstream fails to compare a version with a string, and knows newer types of attribute."""
    for qualified, attribute in device.attributes.items():
        name = re.escape(qualified.rpartition("/")[2])
        if attribute == Attribute() and re.search(name, expression):
            return True
        if attribute.version and re.search(name + r"""["'\]\s]*[=!]=\s*["']""", expression):
            return True
    return False


def _variable(driver: str, device: Device) -> dict[str, Any]:
    def by_domain(values: dict[str, object]) -> dict[str, dict[str, object]]:
        grouped: dict[str, dict[str, object]] = {}
        for qualified, value in values.items():
            domain, _, name = qualified.rpartition("/")
            grouped.setdefault(domain or driver, {})[name] = value
        return grouped

    return {
        "driver": driver,
        "allowMultipleAllocations": device.allow_multiple_allocations,
        "attributes": by_domain({name: _value(each) for name, each in device.attributes.items()}),
        "capacity": by_domain({n: _quantity(c.value.text) for n, c in device.capacity.items()}),
    }


def _value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return {_VERSION: attribute.version.partition("+")[0]}
    plain = (attribute.string, attribute.integer, attribute.boolean)
    return next((each for each in plain if each is not None), None)


def _quantity(text: str) -> _Opaque:
    return {_QUANTITY: str(quantity(text).milli)}


def _plus(left: _Opaque, right: _Opaque, sign: int = 1) -> _Opaque:
    return {_QUANTITY: str(int(left[_QUANTITY]) + sign * int(right[_QUANTITY]))}


def _find(text: str, pattern: str) -> str:
    """The library has no `find`. Python's own search backtracks, so it gets only quick work."""
    quick = len(text) <= _LONGEST_ATTRIBUTE and sum(map(pattern.count, "*+?")) <= _MOST_REPEATS
    if not (quick and _PLAIN_PATTERN.fullmatch(pattern)):
        raise ValueError("not a plain search")
    found = re.search(pattern, text, re.ASCII)
    return found[0] if found else ""


def _semver(text: str, normalize: bool = False) -> _Opaque:
    if normalize:
        numbers, dash, rest = text.strip().removeprefix("v").partition("-")
        parts = [str(int(part)) for part in numbers.split(".")]
        text = ".".join(parts + ["0"] * (3 - len(parts))) + dash + rest
    if not _SEMVER.fullmatch(text):
        raise ValueError("not a version")
    return {_VERSION: text.partition("+")[0]}


def _sort_key(value: _Opaque) -> tuple[Any, ...]:
    if _QUANTITY in value:
        return (int(value[_QUANTITY]),)
    found = _SEMVER.fullmatch(value[_VERSION])
    if not found:
        raise ValueError("not a version")
    # A pre-release comes before its release, and in it numbers come before words.
    early = [(0, int(p), "") if p.isdecimal() else (1, 0, p) for p in (found[4] or "").split(".")]
    return int(found[1]), int(found[2]), int(found[3]), not found[4], early


def _compare(left: _Opaque, right: _Opaque) -> int:
    if left.keys() != right.keys():
        raise TypeError("a quantity is compared with a version")
    return (_sort_key(left) > _sort_key(right)) - (_sort_key(left) < _sort_key(right))


def _part(position: int) -> Callable[[_Opaque], int]:
    return lambda value: int(_sort_key({_VERSION: value[_VERSION]})[position])


@cache
def _environment() -> "cel.Env":
    """The library is 60 MB, so only a cluster whose pods wait for devices loads it."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    text, flag, number = cel.Type.STRING, cel.Type.BOOL, cel.Type.INT
    opaque, items = cel.Type.MAP, cel.Type.LIST
    _Signature = tuple[list[cel.Type], cel.Type, Callable[..., object]]
    functions: dict[str, list[_Signature]] = {
        "quantity": [([text], opaque, _quantity)],
        "semver": [([text], opaque, _semver), ([text, flag], opaque, _semver)],
        "sets.contains": [([items, items], flag, lambda a, b: all(each in a for each in b))],
        "sets.intersects": [([items, items], flag, lambda a, b: any(each in a for each in b))],
    }
    methods: dict[str, list[_Signature]] = {
        "compareTo": [([opaque, opaque], number, _compare)],
        "isGreaterThan": [([opaque, opaque], flag, lambda a, b: _compare(a, b) > 0)],
        "isLessThan": [([opaque, opaque], flag, lambda a, b: _compare(a, b) < 0)],
        "find": [([text, text], text, _find)],
        "add": [([opaque, opaque], opaque, _plus)],
        "sub": [([opaque, opaque], opaque, lambda a, b: _plus(a, b, -1))],
        "asApproximateFloat": [([opaque], cel.Type.DOUBLE, lambda a: int(a[_QUANTITY]) / 1000)],
        **{
            name: [([opaque], number, _part(position))]
            for position, name in enumerate(("major", "minor", "patch"))
        },
    }
    declared = [
        cel.FunctionDecl(
            name,
            [
                cel.Overload(f"{name}{len(takes)}", gives, takes, name in methods, function)
                for takes, gives, function in signatures
            ],
        )
        for name, signatures in (functions | methods).items()
    ]
    return cel.NewEnv(
        variables={"device": cel.Type.DYN, "padded": cel.Type.DYN},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=declared,
    )


@lru_cache(maxsize=256)
def _compiled(expression: str) -> "cel.Expression | None":
    try:
        return _environment().compile(_BY_DOMAIN.sub(r"padded.\1[", expression))
    except RuntimeError:
        return None
