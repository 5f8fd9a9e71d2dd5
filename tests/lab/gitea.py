"""A real Gitea on loopback, with SQLite, an owner, and a bot account that has few rights.

SSH, cron jobs (the update check is one), webhooks, mirrors and avatars are off, so it calls nobody.
Gitea does not run as root: under root it runs as `nobody`, from a copy that this user can read.
"""

import base64
import os
import pwd
import secrets
import shutil
import subprocess
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx

from tests.lab.api import plain_client
from tests.lab.programs import install
from tests.lab.servers import THRIFTY_GO, Servers
from tests.lab.waiting import free_port, wait_for

OWNER, BOT = "lab", "bot"
SETTINGS = """\
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
DISABLE_WEBHOOKS = true
[service]
DISABLE_REGISTRATION = true
[repository]
DISABLE_MIGRATIONS = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[cron]
ENABLED = false
[mirror]
ENABLED = false
[actions]
ENABLED = false
[packages]
ENABLED = false
[oauth2]
ENABLED = false
"""


class Gitea:
    """A context manager. `api` acts as the owner; `url` and `token` are for the code under test."""

    def __init__(self, version: str = "1.25.5") -> None:
        self._program = install(f"gitea={version}") / "gitea"
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.api = plain_client(base_url=f"{self.url}/api/v1", timeout=60)

    def __enter__(self) -> "Gitea":
        self._servers = Servers()
        self.dir = self._servers.dir
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.api.close()
        self._servers.close()

    def _start(self) -> None:
        program = str(shutil.copy(self._program, self.dir))
        settings = self.dir / "app.ini"
        settings.write_text(SETTINGS.format(port=self._port, url=self.url))
        self._command = [program, f"--work-path={self.dir}", f"--config={settings}"]
        env = {"PATH": os.environ["PATH"], "HOME": str(self.dir)}
        env |= {name: os.environ[name] for name in THRIFTY_GO if name in os.environ}
        self._options: dict[str, Any] = {"cwd": self.dir, "env": env}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.dir, settings):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        self._run("migrate")
        self.api.headers["Authorization"] = f"token {self.add_user(OWNER, 'all')}"
        self.token = self.add_user(BOT, "write:repository")
        self._servers.spawn("gitea", [*self._command, "web"], **self._options)
        wait_for("Gitea", self._ready, 180)

    def _run(self, *arguments: str) -> str:
        command = [*self._command, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **self._options)
        if done.returncode:
            raise RuntimeError(f"gitea {arguments[0]}: {done.stdout}{done.stderr}")
        return str(done.stdout)

    def _ready(self) -> bool:
        try:
            return self.api.get("/version").is_success
        except httpx.TransportError:
            return False

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        response = self.api.request(method, path, **options)
        if response.is_error:
            raise ValueError(f"{method} {path}: {response.status_code} {response.text}")
        return response

    def add_user(self, name: str, scopes: str) -> str:
        """Create an account, and return a token with these comma-separated scopes."""
        printed = self._run(
            "admin", "user", "create", f"--username={name}", f"--email={name}@lab.invalid",
            f"--password={secrets.token_hex(16)}", "--must-change-password=false",
            "--access-token", f"--access-token-scopes={scopes}",
        )  # fmt: skip
        return next(line for line in printed.splitlines() if "Access token" in line).split()[-1]

    def create_repo(self, repo: str, *, private: bool = False) -> str:
        """Create a repository with a README on `main`, open to the bot; return its clone URL."""
        body = {"name": repo, "private": private, "auto_init": True, "default_branch": "main"}
        created = self._call("POST", "/user/repos", json=body).json()
        # Each hook starts Gitea anew, and this one only guards refs/pull/ against pushes.
        (self.dir / f"data/gitea-repositories/{OWNER}/{repo}.git/hooks/update").unlink()
        access = f"/repos/{OWNER}/{repo}/collaborators/{BOT}"
        self._call("PUT", access, json={"permission": "write"})
        return str(created["clone_url"])

    def commit(
        self,
        repo: str,
        files: Mapping[str, str | None],
        message: str = "Change",
        *,
        branch: str = "main",
        new_branch: str | None = None,
    ) -> str:
        """Write the files, or delete those that are None, in one commit; return its hash."""
        root, changes = f"/repos/{OWNER}/{repo}/contents", []
        for path, text in files.items():
            change = {"path": path, "operation": "create"}
            present = self.api.get(f"{root}/{quote(path)}", params={"ref": branch})
            if present.is_success:
                change |= {"operation": "update", "sha": present.json()["sha"]}
            if text is None:
                change["operation"] = "delete"
            else:
                change["content"] = base64.b64encode(text.encode()).decode()
            changes.append(change)
        body = {"branch": branch, "new_branch": new_branch, "message": message, "files": changes}
        return str(self._call("POST", root, json=body).json()["commit"]["sha"])

    def read(self, repo: str, path: str, ref: str = "main") -> str:
        file = f"/repos/{OWNER}/{repo}/raw/{quote(path)}"
        return self._call("GET", file, params={"ref": ref}).content.decode()

    def branches(self, repo: str) -> list[str]:
        return sorted(
            each["name"] for each in self._call("GET", f"/repos/{OWNER}/{repo}/branches").json()
        )

    def tag(self, repo: str, name: str) -> None:
        self._call("POST", f"/repos/{OWNER}/{repo}/tags", json={"tag_name": name})

    def open_pull(self, repo: str, branch: str) -> int:
        body = {"head": branch, "base": "main", "title": branch}
        return int(self._call("POST", f"/repos/{OWNER}/{repo}/pulls", json=body).json()["number"])

    def close(self, repo: str, number: int) -> None:
        self._call("PATCH", f"/repos/{OWNER}/{repo}/pulls/{number}", json={"state": "closed"})

    def pulls(self, repo: str, state: str = "open") -> list[dict]:
        """Return the pull requests, oldest first, each with its unified `diff` added."""
        root, found, page = f"/repos/{OWNER}/{repo}/pulls", [], 1
        while listed := self._call("GET", root, params={"state": state, "page": page}).json():
            found += listed
            page += 1
        for pull in found:
            pull["diff"] = self._call("GET", f"{root}/{pull['number']}.diff").text
        return sorted(found, key=lambda pull: pull["number"])

    def merge(self, repo: str, number: int, style: str = "merge") -> str:
        """Merge as the owner, by `merge`, `squash` or `rebase`; return the base's new head."""
        path = f"/repos/{OWNER}/{repo}/pulls/{number}"

        def merged() -> bool:
            response = self.api.post(f"{path}/merge", json={"Do": style})
            # Gitea asks for patience while it looks for conflicts, and also once it has found one.
            if response.is_error and "try again later" not in response.text:
                raise ValueError(f"merge of #{number}: {response.status_code} {response.text}")
            return response.is_success

        wait_for(f"the merge of #{number}, which may have a conflict", merged)
        return str(self._call("GET", path).json()["merge_commit_sha"])
