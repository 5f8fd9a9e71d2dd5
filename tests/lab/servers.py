"""Runs servers that cannot outlive the process that started them, however that ends."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

# The servers join the watchdog's process group. Its input closes when we die, even by SIGKILL.
WATCHDOG = 'trap "" HUP; read -r _; rm -rf "$0"; kill -KILL 0'
# The servers are written in Go. With one thread and fewer collections they use less CPU, and more
# memory. The tests set this, and the benchmarks do not.
THRIFTY_GO = {"GOMAXPROCS": "1", "GOGC": "400"}


class Servers:
    """A folder, `dir`, and a process group, `group`. Both last until `close`."""

    # The groups that are open now.
    groups = set()

    def __init__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="whypending-lab-"))
        self.processes = {}
        self._commands = {}
        self._watchdog = subprocess.Popen(
            ["sh", "-c", WATCHDOG, self.dir], stdin=subprocess.PIPE, process_group=0
        )
        self.group = self._watchdog.pid
        self.groups.add(self.group)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def spawn(self, name, command, env, **options):
        """Start a server that logs to NAME.log. The options are those of `Popen`."""
        self._commands[name] = command, {"env": env, **options}
        return self.start(name)

    def start(self, name):
        command, options = self._commands[name]
        with open(self.dir / f"{name}.log", "a") as log:
            self.processes[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                process_group=self.group, **options,
            )  # fmt: skip
        return self.processes[name]

    def stop(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def require_running(self, name):
        if self.processes[name].poll() is not None:
            log = (self.dir / f"{name}.log").read_text()
            raise RuntimeError(f"{name} has exited:\n{log[-2000:]}")

    def close(self):
        # Also first, since after the watchdog's end an interruption would leave the folder.
        shutil.rmtree(self.dir, ignore_errors=True)
        os.killpg(self.group, signal.SIGKILL)
        for process in (self._watchdog, *self.processes.values()):
            process.wait()
        self.groups.remove(self.group)
        self._watchdog.stdin.close()
        shutil.rmtree(self.dir, ignore_errors=True)
