"""The CEL library is not built for every Python that whypending runs on."""

import json
from importlib.util import find_spec

from tests.cli.program import run
from tests.engine.devices import claim, device, device_class, devices_on
from tests.lab import node, pod


def test_a_device_selector_is_unchecked_just_where_the_library_is_missing():
    wanting = pod("web", spec={"resourceClaims": [{"name": "gpu", "resourceClaimName": "card"}]})
    objects = [node("a"), device_class(), devices_on("a", device("gpu-0")), claim(), wanting]

    report = run("explain", "web", "-f-", "-ojson", stdin=json.dumps(objects).encode()).json()

    unchecked = "cannot evaluate the device selector" in str(report["unchecked"])
    assert unchecked == (find_spec("cel_expr_python") is None)
