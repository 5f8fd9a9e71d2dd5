"""What the replicas share: records in ConfigMaps, and the Lease."""
