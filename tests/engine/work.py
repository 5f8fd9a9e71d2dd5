"""Counts work in function calls, which do not depend on how busy the machine is."""

import sys


def counted(work, *arguments, most=float("inf")):
    """Return the result and the function calls. Fail as soon as there are more than `most`."""
    made = 0

    def count(*_):
        nonlocal made
        made += 1
        assert made <= most, "too much work"

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        return work(*arguments), made
    finally:
        sys.settrace(earlier)
