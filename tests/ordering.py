"""Deals the tests out to the workers so that they all end at about the same time."""

from xdist.scheduler import LoadFileScheduling

# A file stays with one worker, so that its tests share servers. The longest go first. Those that
# keep the processor busy, as Argo CD does, take turns with those that mostly wait.
FIRST = (
    "tests/pulls/test_argocd.py",
    "tests/rollback/test_helm.py",
    "tests/bot/test_on_call.py",
    "tests/bot/test_faults.py",
    "tests/rollback/test_argocd.py",
    "tests/bot/test_culprit_threads.py",
    "tests/bot/test_nothing_lost.py",
    "tests/scheduler/test_remedies.py",
    "tests/pulls/test_bad_releases.py",
    "tests/fleet/test_two_clusters.py",
    "tests/scheduler/test_forecasts.py",
    "tests/bot/test_commands.py",
    "tests/scheduler/test_differential.py",
)
# These share no more than the lab, so any worker takes any test.
ONE_BY_ONE = ("tests/scheduler/test_cases.py",)
# These never wait, so they can use what the last of the others leave of the processor.
LAST = ("tests/timelines/", "tests/golden/", "tests/engine/")


def rank(item):
    order = (*FIRST, None, *ONE_BY_ONE, *LAST)
    places = (n for n, start in enumerate(order) if start and item.nodeid.startswith(start))
    return next(places, len(FIRST))


class Scheduling(LoadFileScheduling):
    def _split_scope(self, nodeid):
        return nodeid if nodeid.startswith(ONE_BY_ONE) else super()._split_scope(nodeid)
