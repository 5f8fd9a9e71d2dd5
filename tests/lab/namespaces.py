"""Linux namespaces for programs that would otherwise change the machine.

Their root is an unprivileged user outside, so the kernel refuses them the machine's sysctls and
cgroups. Their network has only a loopback device. The calling process never enters them.
"""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.lab.programs import Unavailable
from tests.lab.servers import Servers
from tests.lab.waiting import wait_for

ROOT_OUTSIDE = 200_000
KINDS = ("--user", "--net", "--mount", "--uts", "--ipc", "--pid")
# A socket stays in the network in which it was made, whichever process holds it.
SEND_SOCKET = """
import socket, sys
made = socket.socket()
socket.send_fds(socket.socket(fileno=sys.stdin.fileno()), [b"."], [made.fileno()])
"""
SET_UP = """
mount -t proc proc /proc
for folder in /run /var/lib /var/log /usr/libexec; do
    [ ! -d $folder ] || mount -t tmpfs tmpfs $folder
done
for setting in /proc/sys/kernel/panic /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/*/cgroup.procs; do
    [ ! -w $setting ] || { echo "they could write the machine's $setting" >&2; exit 1; }
done
"""


def _require_namespaces():
    if sys.platform != "linux" or os.geteuid() != 0:
        raise Unavailable("a real kubelet needs root on Linux, to map the users of a namespace")
    for program in ("unshare", "nsenter", "mount"):
        if not shutil.which(program):
            raise Unavailable(f"a real kubelet needs {program}, from util-linux")
    tried = subprocess.run(["unshare", *KINDS, "--fork", "true"], capture_output=True, text=True)
    if tried.returncode:
        raise Unavailable(f"a real kubelet needs user namespaces: {tried.stderr.strip()}")


class Namespaces:
    """They last inside `with`. Their programs can read `dir`, and look in `bin` first."""

    def __enter__(self):
        _require_namespaces()
        with ExitStack() as stack:
            self.servers = Servers()
            stack.callback(self.servers.close)
            self.dir, self.bin = self.servers.dir, self.servers.dir / "bin"
            self.bin.mkdir()
            self._env = {"PATH": f"{self.bin}:/usr/sbin:/usr/bin:/sbin:/bin"}
            self._start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self):
        # The kernel ends every process of a PID namespace, and its mounts, with the first one.
        command = ["unshare", *KINDS, "--fork", "--kill-child", "sleep", "infinity"]
        parent = psutil.Process(self.servers.spawn("namespaces", command, self._env).pid)
        self._pid = wait_for("the namespaces", parent.children)[0].pid
        self._enter = ["nsenter", f"--target={self._pid}", *KINDS]
        try:
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{self._pid}/{name}").write_text(f"0 {ROOT_OUTSIDE} 65536")
            for path in (self.dir, self.bin):
                os.chown(path, ROOT_OUTSIDE, ROOT_OUTSIDE)
            self.shell(f"cd '{self.dir}'\n{SET_UP}")
        except (OSError, RuntimeError) as error:
            raise Unavailable(f"cannot set up namespaces for a real kubelet: {error}") from error

    def write(self, name, content):
        """Write a file or program for those inside, and return its path."""
        path = self.dir / name
        path.write_bytes(content)
        path.chmod(0o700)
        os.chown(path, ROOT_OUTSIDE, ROOT_OUTSIDE)
        return path

    def shell(self, script):
        command = [*self._enter, "sh", "-ec", script]
        done = subprocess.run(command, env=self._env, capture_output=True, text=True, timeout=60)
        if done.returncode:
            raise RuntimeError(done.stderr.strip()[-400:])

    def spawn(self, name, *flags):
        self.servers.spawn(name, [*self._enter, name, *flags], self._env)

    def sees(self, path):
        return Path(f"/proc/{self._pid}/root{path}").exists()

    def move_in(self, server, port):
        """Make a `socketserver` of this process listen on their loopback, instead of ours."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            enter = ["nsenter", f"--target={self._pid}", "--net"]
            command = [*enter, sys.executable, "-c", SEND_SOCKET]
            subprocess.run(command, stdin=theirs, check=True, timeout=60)
            _, (descriptor,), _, _ = socket.recv_fds(ours, 1, 1)
        listener = socket.socket(fileno=descriptor)
        listener.set_inheritable(False)
        listener.bind(("127.0.0.1", port))
        listener.listen(128)
        server.socket.close()
        server.socket, server.server_address = listener, listener.getsockname()
        return server
