"""What the replicas share: records in ConfigMaps, and the Lease.

A volume could leave the bot itself Pending, just when it is needed.
"""
