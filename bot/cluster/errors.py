"""What can go wrong with the cluster. Each message is a sentence fit to show to the asker."""


class ClusterError(Exception):
    """The cluster could not do what was asked."""


class BadConfig(ClusterError):
    """The kubeconfig or context that was asked for is missing or unusable."""


class Unreachable(ClusterError):
    """The API server is down or cannot serve requests, or none is configured."""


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


class BadFile(Exception):
    """A dump of the cluster cannot be read. The message starts with the file's name."""
