"""The kinds that own pods: their pods, revisions and managers, and how a target names them."""
