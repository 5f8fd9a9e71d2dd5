"""From blockers, statuses and events to ranked root causes.

A cause is a typed value. The function that finds it and its message are in the same file.

To add one:

1. Subclass `Cause` in `creating/`, `placing/` or `starting/`, with the facts as fields and a
   `CODE`. `failure` is its part of the headline, and `explain` gives its words and its next step.
2. Call its finder from `why_not_created`, `EXPLAINERS` or `why_not_started`. For a pod that is held
   before any node is tried, call it from `stages._holding`, and give its outlook in `prospects`.
3. Add a case to tests/scheduler/cases/. Run `python -m tests.scheduler.record NAME`, and then
   `make golden`.
4. A new code goes into `model/codes.py`, `templates/fields.py` and docs/causes.md, and tests fail
   until it has. In `forecast/fixes.py`, it can name the field that `check` points at.
"""
