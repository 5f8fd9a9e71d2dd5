"""Reads and writes the cluster, live or from dump files."""
