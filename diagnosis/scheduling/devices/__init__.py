"""How the scheduler finds devices for a pod's ResourceClaims."""
