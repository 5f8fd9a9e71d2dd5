"""Follows a blocker to the thing that a person must go and fix.

To add a tracer:

1. Write `trace(symptom)` in a new module. It returns `symptom.blame(culprit)`, or None if it does
   not know. Subclass `Culprit` there, to give the culprit its words, its outlook and its `repair`.
2. Put it in `TRACERS`. A new kind of repair goes into `causes/repairs.py` and
   `remedies/culprit_fixes.py`, or `remedies/unsimulated.py` if no simulation can follow it.
3. Add a trouble that it traces to tests/engine/troubles.py. In tests/engine/test_tracers.py, name
   the tracers that it must precede or follow. A new kind of culprit goes into docs/causes.md.
"""
