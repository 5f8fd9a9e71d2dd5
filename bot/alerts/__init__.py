"""From a webhook's payload to the workloads that it is about."""
