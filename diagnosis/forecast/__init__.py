"""Whether pods will get nodes after a change that has not been made: manifests, a drain, a loss."""
