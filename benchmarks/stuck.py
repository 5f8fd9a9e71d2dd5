"""CPU time when everything is stuck. It needs no servers."""

import contextlib
import gc
import io
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import shapes
from benchmarks.engine import whole_report
from bot.files.snapshot_file import snapshot_lines
from bot.terminal import commands
from bot.terminal.sources import Query
from diagnosis import Options, diagnose, group_by_culprit, stuck_subjects
from tests.engine.scenes import NOW

SIZES = (100, 1000)
REPLICAS = (1000, 100_000)
# With the `bare` shape, that is on half as many nodes.
LISTED_PODS = 2000
_RUNS = 5


def _cpu_seconds(*works):
    """Return the median for each. They take turns, so that a busy spell slows them all."""

    def once(work):
        # The command line leaves what it read to the end of the process.
        gc.unfreeze()
        gc.collect()
        start = time.process_time()
        work()
        return time.process_time() - start

    # The first round imports, and warms what it can.
    rounds = [[once(work) for work in works] for _ in range(_RUNS + 1)][1:]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _explain(file, target):
    with contextlib.redirect_stdout(io.StringIO()):
        query = Query(target, None, not target, None, None, [str(file)])
        commands.explain(query, Options(), as_json=False)


def _at_sizes(shape, sizes):
    """Yield each question, with its time at each size."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{size}.json") for size in sizes]
        for size, file in zip(sizes, files, strict=True):
            file.write_bytes(b"\n".join(snapshot_lines(shapes.snapshot(shape, size), "", NOW)))
        for target in (str(shapes.TARGET), None):
            yield target or "-A", _cpu_seconds(*(partial(_explain, each, target) for each in files))


def growth():
    """Map each shape and question to its time at each size. Run it in a process of its own."""
    return {
        (shape.__name__, question): times
        for shape in shapes.SHAPES
        for question, times in _at_sizes(shape, SIZES)
    }


def replicas():
    return dict(_at_sizes(shapes.wanted, REPLICAS))


def _whole_list(snapshot):
    briefly = Options(remedies=False)
    return group_by_culprit(diagnose(snapshot, r, NOW, briefly) for r in stuck_subjects(snapshot))


def listing():
    """Time the whole list and one whole report: without any earlier verdicts, then with them."""
    snapshot = shapes.snapshot(shapes.bare, LISTED_PODS)
    return _cpu_seconds(
        lambda: _whole_list(snapshot.updated()),
        partial(whole_report, snapshot, shapes.TARGET, NOW),
        partial(_whole_list, snapshot),
        partial(diagnose, snapshot, shapes.TARGET, NOW, Options()),
    )
