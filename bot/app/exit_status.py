"""What the commands exit with. Scripts rely on these numbers."""

# A bug, or for `doctor` a problem with Slack or Argo CD.
OTHER_FAILURE = 1
BAD_INPUT = 2
NO_CLUSTER = 3
# Of `check`.
WOULD_STICK = 4
CANNOT_TELL = 5
