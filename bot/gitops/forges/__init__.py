"""GitHub, GitLab and Gitea: files, commits and pull requests, through their REST APIs."""
