"""Slim typed Kubernetes objects. A field that is not declared here is never read."""
