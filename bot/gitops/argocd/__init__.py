"""Argo CD, through its REST API."""
