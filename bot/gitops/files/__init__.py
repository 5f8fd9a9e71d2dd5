"""Finds where Git states a field of a workload, and changes it there. Nothing is rendered."""
