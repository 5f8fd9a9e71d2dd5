import subprocess
import sys

import pytest

from diagnosis.model.devices import Device
from diagnosis.model.doubts import Unknowable
from diagnosis.model.kinds import from_builtins
from diagnosis.scheduling.devices.cel import NoSuchKey, evaluate
from tests.engine.devices import DRIVER, device

OWN, MEMORY = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"].memory'
ATTRIBUTES = {"model": "A100", "cores": 8, "firmware": {"version": "1.10.0"}, "pci.io/root": "r1"}
CARD = from_builtins(device("d", "40Gi", **ATTRIBUTES), Device)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f'{MEMORY} == quantity("40960Mi")', True),
        (f'{MEMORY}.isGreaterThan(quantity("40G"))', True),
        (f'{MEMORY}.isLessThan(quantity("9Gi"))', False),
        (f'{OWN}.firmware.isGreaterThan(semver("1.9.0"))', True),
        (f'{OWN}.firmware.compareTo(semver("1.10.0-rc.1")) > 0', True),
        (f'{OWN}.firmware == semver("v1.10", true) && {OWN}.firmware.minor() == 10', True),
        (f'{OWN}.cores == "8"', False),
        (f"{OWN}.cores == 8.0", True),
        (f'cel.bind(a, {OWN}, a.model.lowerAscii().matches("^a1"))', True),
        (f"{OWN}.?nope.orValue(1) == 1", True),
        (f"{OWN}.nope == 1 || true", True),
        ('device.attributes["pci.io"].root == "r1"', True),
        ('has(device.attributes["other.io"].model)', False),
        ('"other.io" in device.attributes && device.attributes["other.io"].model == "x"', False),
        (f'sets.contains(["A100", "H100"], [{OWN}.model])', True),
    ],
)
def test_a_selector(expression, expected):
    assert evaluate(expression, DRIVER, CARD) is expected


@pytest.mark.parametrize("domain", [DRIVER, "other.io"])
def test_an_unknown_name_is_the_schedulers_error(domain):
    with pytest.raises(NoSuchKey, match="nope"):
        evaluate(f'device.attributes["{domain}"].nope == 1', DRIVER, CARD)


@pytest.mark.parametrize(
    "expression",
    [
        "1 +",
        "unknown(1)",
        f"{OWN}.cores",
        f'{OWN}.firmware == "1.10.0"',
        'semver("1.2").major() > 0',
    ],
)
def test_any_other_error_is_not_judged(expression):
    with pytest.raises(Unknowable):
        evaluate(expression, DRIVER, CARD)


def test_the_library_is_loaded_only_for_a_selector():
    program = "import sys, diagnosis; print('cel_expr_python' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
