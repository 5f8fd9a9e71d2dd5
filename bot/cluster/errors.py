"""What can go wrong with the cluster. Each message is a sentence fit to show to the asker."""


class ClusterError(Exception):
    """The cluster could not do what was asked."""


class BadConfig(ClusterError):
    """No cluster is configured, or its kubeconfig is unusable."""


class Unreachable(ClusterError):
    """The API server is down, or cannot serve requests."""


class Slow(ClusterError):
    """No answer came in time. A write may have taken effect all the same."""


class Unauthorized(ClusterError):
    """The credentials are missing, expired or rejected."""


class Forbidden(ClusterError):
    """RBAC, or an admission rule, does not allow the request."""


class NotFound(ClusterError):
    """The object does not exist, or the server does not serve its kind."""


class Conflict(ClusterError):
    """The object already exists, or changed since it was read."""


class Expired(ClusterError):
    """A watch or a paged list fell too far behind, and must start again."""


class Rejected(ClusterError):
    """The request is invalid. This includes a JSON patch whose `test` failed."""
