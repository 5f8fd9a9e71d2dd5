"""What both stand-ins share: the server, and the owner's side, which is like the lab's Gitea."""

import json
import secrets
import tempfile
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from tests.lab.gitea import OWNER
from tests.pulls.standins.git import Git

# Less than a client asks for, so that a few files take several pages.
LARGEST_PAGE = 3


class Answer(Exception):
    def __init__(self, status, body=None, headers=None):
        self.status, self.body, self.headers = status, body, headers or {}


@dataclass
class Pull:
    repo: str
    number: int
    branch: str
    base: str
    title: str
    body: str
    head: str
    state: str = "open"


def page_of(items, query, largest=LARGEST_PAGE):
    size = min(int(query.get("per_page", 20)), largest)
    start = (int(query.get("page", 1)) - 1) * size
    return items[start : start + size]


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        path, _, query = self.path.partition("?")
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.respond(self.command, path, query, self.headers, content)
        with suppress(OSError):  # The client may have given up.
            self.send_response(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if answer.body is None else json.dumps(answer.body).encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """A context manager. It fails on leaving if any request broke the API's rules."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.token = secrets.token_hex(16)
        self.repos, self.requests, self.faults = {}, [], []
        # Given out before any real answer.
        self.staged = []
        # The ends of paths. The next POST to each takes effect, and then fails.
        self.losing = []
        self.read_only = False
        self._pulls = []
        self._lock = threading.RLock()
        self._folder = tempfile.TemporaryDirectory()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self._folder.cleanup()
        super().__exit__()
        assert not self.faults, "\n".join(self.faults)

    def respond(self, method, path, query, headers, content):
        with self._lock:
            self.requests.append((method, path))
            if self.staged:
                return self.staged.pop(0)
            try:
                assert not content or headers["Content-Type"] == "application/json"
                query = dict(parse_qsl(query, keep_blank_values=True))
                answer = self.answer(method, path, query, headers, json.loads(content or "{}"))
                if method == "POST" and (end := path.rpartition("/")[2]) in self.losing:
                    self.losing.remove(end)
                    return Answer(504)
                return answer
            except Answer as refusal:
                return refusal
            except Exception:
                self.faults.append(f"{method} {path}\n{traceback.format_exc(limit=-3)}")
                return Answer(400, {"message": self.faults[-1][-150:]})

    def add_pull(self, repo, branch, base, title, body):
        number = len(self.pulls_of(repo)) + 1
        self._pulls.append(Pull(repo, number, branch, base, title, body, ""))
        return self.pulls_of(repo)[-1]

    def pulls_of(self, repo, state=None, branch=None):
        found = [each for each in self._pulls if each.repo == repo]
        for each in found:
            if each.state == "open":
                each.head = self.repos[repo].head(each.branch) or each.head
        return [p for p in found if state in (None, p.state) and branch in (None, p.branch)]

    def create_repo(self, repo, private=True):
        git = self.repos[repo] = Git(Path(self._folder.name) / repo)
        git.move("main", git.commit_files(None, {"README.md": b"# Deploy\n"}, "Start"))
        return f"{self.url}/{OWNER}/{repo}.git"

    def commit(self, repo, files, message="Change", *, branch="main", new_branch=None):
        git = self.repos[repo]
        contents = {path: None if text is None else text.encode() for path, text in files.items()}
        with self._lock:
            made = git.commit_files(git.head(branch), contents, message)
            git.move(new_branch or branch, made)
        return made

    def tag(self, repo, name):
        self.repos[repo].run("tag", name, "main")

    def read(self, repo, path, ref="main"):
        return self.repos[repo].raw("cat-file", "blob", f"{ref}:{path}").decode()

    def branches(self, repo):
        return self.repos[repo].run("branch", "--format=%(refname:lstrip=2)").split()

    def pulls(self, repo, state="open"):
        with self._lock:
            return [
                vars(each) | {"diff": self.repos[repo].run("diff", f"{each.base}...{each.head}")}
                for each in self.pulls_of(repo, None if state == "all" else state)
            ]

    def close(self, repo, number):
        with self._lock:
            self.pulls_of(repo)[number - 1].state = "closed"

    def merge(self, repo, number):
        git = self.repos[repo]
        with self._lock:
            pull = self.pulls_of(repo)[number - 1]
            parents = git.head(pull.base), pull.head
            made = git.write_commit(
                git.run("merge-tree", "--write-tree", *parents), parents, "Merge"
            )
            git.move(pull.base, made)
            pull.state = "merged"
        return made
