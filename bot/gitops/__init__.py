"""Argo CD and Flux: who owns a workload, what was deployed, and how to pause them."""
