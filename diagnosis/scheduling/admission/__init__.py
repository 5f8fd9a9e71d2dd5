"""What the API server adds to a new pod, and what it refuses one for."""
