"""Rules copied from upstream: what admission does to a pod, and which nodes the filters pass."""
