"""What a button does: who may press it, the change itself, and its audit.

A button that only asks needs just a block and a listener in `slack/`. For one that changes
something:

1. In a new package here, decide when it is offered, and write an `Action` that decides everything
   again. `ClickHandler` has checked the signature and the person. Add its `AuditReason`s.
2. In `slack/`, add its block and dialog, sign its value, and route its clicks to the cluster's
   `Member` in `app.py`. Place it in `incident_messages.py`, or for a notice in `action_chat.py`.
3. Build it in `app/actions.py` and `app/parts.py`. A follower of its records goes into
   `app/leader.py`.
4. Add any new right to the chart, to `doctor` and to docs/security.md. Test its messages in
   tests/golden/, and a real click in tests/bot/.
"""
