"""kube-scheduler's filters, one module each. `run` holds their order.

A filter's `prepare(pod, snapshot)` does the work for the pod once. It returns a cheap test of one
node, or None when the rule does not concern the pod.

To add one:

1. Put its facts in `scheduling/blockers.py`, and its module in `FILTERS`, in upstream's order.
2. Word its blocker in `causes/placing/blocker_labels.py`. A new code needs a cause: see `causes`.
   One for a wrong node also goes into `causes/placing/node_ranking.py` and `report/summary.py`.
3. If an edit can remove the blocker, add that to `remedies/blocker_fixes.py`.
4. Give it a table of cases in tests/engine/filters/, its name in tests/lab/oracle.py, and clusters
   that reach it in tests/scheduler/random_clusters/.
"""
