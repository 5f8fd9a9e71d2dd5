"""What autoscalers, queues and node agents do about a pod.

To add an autoscaler or a queue:

1. Add its kinds of object, as docs/architecture.md says.
2. Write `scaling` in a module of `autoscalers/`, or `why_not_admitted` in one of `queues/`, and
   call it from that package. An autoscaler's events also count in `is_turned_down`.
3. In `needs`, name the events that it needs, and what is unchecked without its kinds.
4. If an edit can lift its limit, add that to `remedies/room.py`. For a queue, `causes/patience.py`
   and `workloads/stuck.py` must know its jobs and gates, so that waiting in it is no incident.
5. Name it in `doctor`'s `_ADD_ONS` and in docs/causes.md. tests/engine/add_ons.py has the builders.
"""
