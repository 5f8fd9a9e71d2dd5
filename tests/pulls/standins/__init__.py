"""GitHub and GitLab on loopback, over real Git. They refuse what their docs do not allow."""
