"""What `/metrics` reports."""

from prometheus_client import Counter, Gauge, Histogram

# From a diagnosis on a small cluster up to Slack's longest retry.
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30, 60)

ALERTS_RECEIVED = Counter("whypending_alerts_received", "Alerts in well-formed webhooks")
ALERTS = Counter("whypending_alerts", "Alerts, by their outcome", ["outcome"])
WEBHOOKS = Counter("whypending_webhooks", "Webhook requests, by HTTP status", ["status"])
COMMANDS = Counter("whypending_commands", "Slash commands, by how they ended", ["outcome"])
DIAGNOSES = Counter("whypending_diagnoses", "Diagnoses made", ["purpose", "stage"])
DELIVERY_FAILURES = Counter(
    "whypending_slack_delivery_failures", "Failed attempts to call Slack", ["error"]
)
DIAGNOSIS_SECONDS = Histogram(
    "whypending_diagnosis_seconds", "Time in the engine", ["purpose"], buckets=_SECONDS
)
COMMAND_SECONDS = Histogram(
    "whypending_command_seconds", "From a command to the end of its answer", buckets=_SECONDS
)
ALERT_SECONDS = Histogram(
    "whypending_alert_to_thread_seconds", "From a webhook to its thread", buckets=_SECONDS
)
OPEN_INCIDENTS = Gauge("whypending_open_incidents", "Open incidents that this replica follows")
LEASE_HELD = Gauge("whypending_lease_held", "1 while this replica holds the Lease")
CACHE_STALE_SECONDS = Gauge(
    "whypending_cache_stale_seconds", "How long the cache has had no contact with the cluster"
)
UNREADABLE_RECORDS = Gauge("whypending_unreadable_records", "Records that cannot be read", ["kind"])
