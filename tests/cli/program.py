"""Runs the installed command as a user would."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.lab.forks import Forked
from tests.lab.servers import Servers

BIN = Path(sys.executable).parent
# Unless a test names its lab, there is no cluster to reach: not the developer's, nor a pod's own.
NO_CLUSTER = {"KUBECONFIG": os.devnull, "KUBERNETES_SERVICE_HOST": ""}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def ok(self):
        assert (self.status, self.err) == (0, "")
        return self.out

    def json(self):
        return json.loads(self.ok())

    def error(self, status):
        assert (self.status, self.out) == (status, "")
        assert 1 <= len(self.err.splitlines()) <= 2
        return self.err


def _environment(env):
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("COLOR")}
    return inherited | NO_CLUSTER | {k: str(v) for k, v in (env or {}).items()}


def run(*arguments, env=None, stdin=b"", program=None, cwd=None, inherit=True):
    """Run a fork of `whypending`. A `program` gets a true start, and pipes."""
    env = _environment(env) if inherit else env
    with Servers() as servers:
        if program:
            return _start(servers, [program, *map(str, arguments)], env, stdin, cwd)
        files = {name: servers.dir / name for name in ("stdin", "stdout", "stderr")}
        files["stdin"].write_bytes(stdin)
        status = Forked(servers, arguments, env, cwd=cwd, **files).wait(120)
        return Outcome(
            status, *(files[name].read_bytes().decode() for name in ("stdout", "stderr"))
        )


def _start(servers, command, env, stdin, cwd):
    done = subprocess.run(
        command, env=env, input=stdin, cwd=cwd, capture_output=True, timeout=120,
        process_group=servers.group,
    )  # fmt: skip
    return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())


def run_on_terminal(*arguments, columns):
    """Return all that reaches the screen."""
    screen, device = pty.openpty()
    env = _environment({"TERM": "xterm", "COLUMNS": columns})
    command = [BIN / "whypending", *map(str, arguments)]
    shown = b""
    with subprocess.Popen(command, env=env, stdin=device, stdout=device, stderr=device):
        os.close(device)
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    return shown.decode()
