"""Runs the installed command as a user would."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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


def run(*arguments, env=None, stdin=b"", program=BIN / "whypending", cwd=None):
    done = subprocess.run(
        [program, *map(str, arguments)],
        env=_environment(env),
        input=stdin,
        cwd=cwd,
        capture_output=True,
        timeout=120,
    )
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
