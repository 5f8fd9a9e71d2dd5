"""From blockers, statuses and events to ranked root causes.

A cause is a typed value. The function that finds it and its message are in the same file.
"""
