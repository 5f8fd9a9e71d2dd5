"""GitLab. A route's arguments are the parameters that its docs list, so any other is a fault."""

import base64
import posixpath
import re
from urllib.parse import unquote

from tests.lab.gitea import OWNER
from tests.pulls.standins.server import Answer, StandIn, page_of

STATES = {"open": "opened", "merged": "merged", "closed": "closed"}
REPORTER, DEVELOPER = 20, 30


def require(found, what):
    if not found:
        raise Answer(404, {"message": f"404 {what} Not Found"})
    return found


class GitLab(StandIn):
    def answer(self, method, path, query, headers, body):
        # A name with a slash must come encoded, as one segment.
        project, rest = re.fullmatch(r"/api/v4/projects/([^/]+)(.*)", path).groups()
        routes = {
            "GET ": self._get_project,
            "GET /repository/branches/([^/]+)": self._get_branch,
            "DELETE /repository/branches/([^/]+)": self._delete_branch,
            "GET /repository/tags/([^/]+)": self._get_tag,
            "GET /repository/commits": self._list_commits,
            "POST /repository/commits": self._create_commit,
            "GET /repository/commits/([^/]+)/diff": self._get_diff,
            "GET /repository/tree": self._list_tree,
            "GET /repository/blobs/([0-9a-f]{40})": self._get_blob,
            "GET /merge_requests": self._list_requests,
            "POST /merge_requests": self._create_request,
            "GET /merge_requests/([0-9]+)": self._get_request,
        }
        matches = ((re.fullmatch(key, f"{method} {rest}"), each) for key, each in routes.items())
        found, handle = next((pair for pair in matches if pair[0]), (None, None))
        assert found, "the bot has no business on this route"
        if headers["PRIVATE-TOKEN"] != self.token:
            return Answer(401, {"message": "401 Unauthorized"})
        if self.read_only and method != "GET":
            return Answer(403, {"message": "403 Forbidden"})
        owner, _, repo = unquote(project).partition("/")
        require(owner == OWNER and repo in self.repos, "Project")
        result = handle(repo, *map(unquote, found.groups()), **query, **body)
        return Answer({"GET": 200, "POST": 201, "DELETE": 204}[method], result)

    def _get_project(self, repo):
        role = {"access_level": REPORTER if self.read_only else DEVELOPER}
        rights = {"project_access": role, "group_access": None}
        return {"default_branch": "main", "permissions": rights}

    def _commit(self, repo, sha):
        _, parents, date, message = self.repos[repo].describe(sha)
        return {"id": sha, "parent_ids": parents, "committed_date": date, "message": message}

    def _get_branch(self, repo, name):
        head = require(self.repos[repo].head(name), "Branch")
        return {"name": name, "commit": self._commit(repo, head)}

    def _delete_branch(self, repo, name):
        self._get_branch(repo, name)
        for each in self.pulls_of(repo, "open", name):
            each.state = "closed"
        self.repos[repo].move(name, None)

    def _get_tag(self, repo, name):
        return {
            "name": name,
            "target": require(self.repos[repo].resolve(f"refs/tags/{name}"), "Tag"),
        }

    def _list_commits(self, repo, *, ref_name, path=None, per_page=20, page=1):
        found = self.repos[repo].log(ref_name, path)
        paging = {"per_page": per_page, "page": page}
        return [self._commit(repo, each) for each in page_of(found, paging, 100)]

    def _get_diff(self, repo, sha, *, per_page=20, page=1):
        files = [{"old_path": old, "new_path": new} for old, new in self.repos[repo].changes(sha)]
        return page_of(files, {"per_page": per_page, "page": page})

    def _list_tree(self, repo, *, ref, path="", per_page=20, page=1):
        git = self.repos[repo]
        require(git.kind(ref) == "commit" and git.kind(f"{ref}:{path}") == "tree", "Tree")
        entries = [
            {
                "id": id_,
                "name": name,
                "type": kind,
                "path": posixpath.join(path, name),
                "mode": mode,
            }
            for mode, kind, id_, name in git.entries(f"{ref}:{path}")
        ]
        return page_of(entries, {"per_page": per_page, "page": page})

    def _get_blob(self, repo, sha):
        require(self.repos[repo].kind(sha) == "blob", "Blob")
        content = self.repos[repo].raw("cat-file", "blob", sha)
        encoded = base64.b64encode(content).decode()
        return {"sha": sha, "size": len(content), "encoding": "base64", "content": encoded}

    def _create_commit(self, repo, *, branch, start_sha, commit_message, actions):
        git = self.repos[repo]
        assert len(start_sha) == 40 and git.kind(start_sha) == "commit"
        if git.head(branch):
            raise Answer(400, {"message": f"A branch called '{branch}' already exists."})
        files = dict(_change(git, start_sha, **each) for each in actions)
        made = git.commit_files(start_sha, files, commit_message)
        git.move(branch, made)
        return self._commit(repo, made)

    def _list_requests(self, repo, *, state, source_branch=None):
        assert state in STATES.values()
        found = map(_request, self.pulls_of(repo, branch=source_branch))
        # A fork may have a branch of the same name.
        forked = {"iid": 999, "state": state, "sha": "f" * 40, "source_project_id": 2}
        return [forked | {"target_project_id": 1}, *(r for r in found if r["state"] == state)]

    def _get_request(self, repo, iid):
        found = {str(each.number): each for each in self.pulls_of(repo)}
        return _request(require(found.get(iid), "Merge Request"))

    def _create_request(
        self, repo, *, source_branch, target_branch, title, description, remove_source_branch=False
    ):
        assert len(title) <= 255 and isinstance(remove_source_branch, bool)
        # GitLab would run such a line as a quick action, and /merge is one.
        assert not re.search(r"^/", description, re.MULTILINE)
        for name in (source_branch, target_branch):
            self._get_branch(repo, name)
        for each in self.pulls_of(repo, "open", source_branch):
            words = f"Another open merge request already exists for this branch: !{each.number}"
            raise Answer(409, {"message": [words]})
        return _request(self.add_pull(repo, source_branch, target_branch, title, description))


def _change(git, parent, *, action, file_path, content=None, encoding="text"):
    assert action in ("create", "update", "delete") and (content is None) == (action == "delete")
    if (git.kind(f"{parent}:{file_path}") == "blob") == (action == "create"):
        exists = "already exists" if action == "create" else "doesn't exist"
        raise Answer(400, {"message": f"A file with this name {exists}"})
    if content is None:
        return file_path, None
    return file_path, {"base64": base64.b64decode, "text": str.encode}[encoding](content)


def _request(pull):
    projects = {"source_project_id": 1, "target_project_id": 1}
    return {"iid": pull.number, "state": STATES[pull.state], "sha": pull.head} | projects
