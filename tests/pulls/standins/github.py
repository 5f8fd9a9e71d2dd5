"""GitHub Enterprise Server. Every request and answer must fit the OpenAPI description."""

import base64

from tests.lab.gitea import OWNER
from tests.pulls.standins.openapi import Operation
from tests.pulls.standins.server import Answer, StandIn, page_of


def invalid(message):
    problem = {"resource": "PullRequest", "code": "custom", "message": message}
    return Answer(422, {"message": "Validation Failed", "errors": [problem]})


def require(found):
    if not found:
        raise Answer(404, {"message": "Not Found"})
    return found


class GitHub(StandIn):
    def __init__(self):
        self._routes = {
            "repos/get": self._get_repo,
            "repos/list-commits": self._list_commits,
            "repos/get-commit": self._get_commit,
            "git/get-ref": self._get_ref,
            "git/create-ref": self._create_ref,
            "git/delete-ref": self._delete_ref,
            "git/get-blob": self._get_blob,
            "git/create-blob": self._create_blob,
            "git/get-tree": self._get_tree,
            "git/create-tree": self._create_tree,
            "git/get-commit": self._get_git_commit,
            "git/create-commit": self._create_commit,
            "pulls/list": self._list_pulls,
            "pulls/get": self._get_pull,
            "pulls/create": self._create_pull,
        }
        self._operations = Operation.named(self._routes)
        super().__init__()

    def answer(self, method, path, query, headers, body):
        assert path.startswith("/api/v3/") and headers["User-Agent"]
        matches = ((each, each.match(method, path[7:])) for each in self._operations)
        operation, parts = next((pair for pair in matches if pair[1]), (None, None))
        assert operation, "the bot has no business on this route"
        operation.check_request(query, body)
        if headers["Authorization"] != f"Bearer {self.token}":
            return Answer(401, {"message": "Bad credentials"})
        if self.read_only and method != "GET":
            return Answer(403, {"message": "Resource not accessible by personal access token"})
        try:
            git = require(parts["owner"] == OWNER and self.repos.get(parts["repo"]))
            result = self._routes[operation.id](git, parts | query | body)
            answer = Answer({"GET": 200, "POST": 201, "DELETE": 204}[method], result)
        except Answer as refusal:
            answer = refusal
        return Answer(answer.status, operation.checked_answer(answer.status, answer.body))

    def _get_repo(self, git, given):
        rights = {"admin": False, "pull": True, "push": not self.read_only}
        return {"default_branch": "main", "permissions": rights}

    def _commit(self, git, sha):
        _, parents, date, message = git.describe(sha)
        details = {"message": message, "committer": {"date": date}}
        return {"sha": sha, "commit": details, "parents": [{"sha": each} for each in parents]}

    def _list_commits(self, git, given):
        found = git.log(require(git.resolve(given["sha"])), given.get("path"))
        return [self._commit(git, each) for each in page_of(found, given, 100)]

    def _get_commit(self, git, given):
        files = [
            {"filename": new} | ({"previous_filename": old} if old != new else {})
            for old, new in git.changes(given["ref"])
        ]
        return self._commit(git, given["ref"]) | {"files": page_of(files, given)}

    def _get_ref(self, git, given):
        ref = f"refs/{given['ref']}"
        return {"ref": ref, "object": {"type": "commit", "sha": require(git.resolve(ref))}}

    def _create_ref(self, git, given):
        assert given["ref"].startswith("refs/heads/") and git.kind(given["sha"]) == "commit"
        if git.resolve(given["ref"]):
            raise Answer(422, {"message": "Reference already exists"})
        git.run("update-ref", given["ref"], given["sha"])
        return self._get_ref(git, {"ref": given["ref"].removeprefix("refs/")})

    def _delete_ref(self, git, given):
        if not git.resolve(f"refs/{given['ref']}"):
            raise Answer(422, {"message": "Reference does not exist"})
        branch = given["ref"].removeprefix("heads/")
        for each in self.pulls_of(given["repo"], "open", branch):
            each.state = "closed"
        git.move(branch, None)

    def _get_blob(self, git, given):
        require(git.kind(given["file_sha"]) == "blob")
        content = git.raw("cat-file", "blob", given["file_sha"])
        # GitHub breaks it into lines.
        lines = base64.encodebytes(content).decode()
        return {"content": lines, "encoding": "base64", "size": len(content)}

    def _create_blob(self, git, given):
        content = given["content"].encode()
        if given.get("encoding") == "base64":
            content = base64.b64decode(content, validate=True)
        return {"sha": git.write_blob(content)}

    def _get_tree(self, git, given):
        require(git.kind(given["tree_sha"]) == "tree")
        keys = "mode", "type", "sha", "path"
        entries = [dict(zip(keys, each, strict=True)) for each in git.entries(given["tree_sha"])]
        return {"sha": given["tree_sha"], "tree": entries}

    def _create_tree(self, git, given):
        base = given.get("base_tree")
        assert not base or git.kind(base) == "tree"
        for each in given["tree"]:
            assert git.kind(each["sha"] or f"{base}:{each['path']}") == each["type"]
        changes = {each["path"]: (each["mode"], each["sha"]) for each in given["tree"]}
        return self._get_tree(git, {"tree_sha": git.write_tree(base, changes)})

    def _get_git_commit(self, git, given):
        sha = given["commit_sha"]
        require(git.kind(sha) == "commit")
        return {"sha": sha, "tree": {"sha": git.describe(sha)[0]}}

    def _create_commit(self, git, given):
        made = git.write_commit(given["tree"], given.get("parents", ()), given["message"])
        return self._get_git_commit(git, {"commit_sha": made})

    def _list_pulls(self, git, given):
        # It ignores a `head` that names no owner.
        owner, _, branch = given.get("head", "").partition(":")
        found = self.pulls_of(given["repo"], given.get("state", "open"), branch or None)
        return [*map(_pull, found)] if owner == OWNER or not branch else []

    def _get_pull(self, git, given):
        found = {str(each.number): each for each in self.pulls_of(given["repo"])}
        return _pull(require(found.get(given["pull_number"])))

    def _create_pull(self, git, given):
        repo, branch, base = given["repo"], given["head"], given["base"]
        assert len(given["title"]) <= 256 and len(given["body"]) <= 65536
        if not (git.head(branch) and git.head(base)):
            raise invalid("The head or the base is not a branch.")
        if self.pulls_of(repo, "open", branch):
            raise invalid(f"A pull request already exists for {OWNER}:{branch}.")
        if not git.log(f"{base}..{branch}", None):
            raise invalid(f"No commits between {base} and {branch}")
        return _pull(self.add_pull(repo, branch, base, given["title"], given["body"]))


def _pull(pull):
    return {
        "number": pull.number,
        "state": "open" if pull.state == "open" else "closed",
        "merged_at": "2026-01-01T00:00:00Z" if pull.state == "merged" else None,
        "head": {"ref": pull.branch, "sha": pull.head},
    }
