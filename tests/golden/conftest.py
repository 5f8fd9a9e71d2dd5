from pathlib import Path

import pytest

EXPECTED = Path(__file__).with_name("expected")


@pytest.fixture
def golden(request):
    """Compare text with a file in `expected/`, or with `--update-golden` write it there."""

    def compare(name, text):
        path = EXPECTED / name
        if request.config.getoption("--update-golden"):
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8"), "if this is intended: make golden"

    return compare
