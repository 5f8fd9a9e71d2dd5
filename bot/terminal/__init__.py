"""What the command line reads, and how it shows the answer."""
