"""A run leaves nothing behind, and opens no port. `conftest.py` holds the real servers to this."""

import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

from tests.lab import wait_for
from tests.lab.audit import unsafe_servers
from tests.lab.servers import Servers

ROOT = Path(__file__).parents[2]
# A shell ignores Ctrl-C in what it runs in the background, and that is inherited.
PYTEST = """
import signal, sys, pytest
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(pytest.main())
"""
# It closes nothing. One server has a child, one is frozen, and the fork waits for its input.
ENDLESS = """
import os, signal, time
from tests.lab.forks import Forked
from tests.lab.servers import Servers

def test_it(tmp_path):
    servers = Servers()
    servers.spawn("parent", ["sh", "-c", "sleep 600 & touch started; wait"], None)
    servers.spawn("stalled", ["sleep", "600"], None).send_signal(signal.SIGSTOP)
    os.mkfifo("input")
    Forked(servers, ["explain", "-f", "-"], {}, stdin="input", stdout="out", stderr="out")
    with open("input", "w"):
        os.symlink(servers.dir, "folder")
        time.sleep(600)
"""
INTERRUPTIONS = {
    "Ctrl-C": ("foreground", signal.SIGINT),
    "SIGTERM to pytest": ("pytest", signal.SIGTERM),
    "SIGKILL to pytest": ("pytest", signal.SIGKILL),
    "SIGKILL to a worker": ("worker", signal.SIGKILL),
}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("whom", "number"), INTERRUPTIONS.values(), ids=INTERRUPTIONS)
def test_an_interrupted_run_leaves_no_process_and_no_folder(tmp_path, whom, number):
    (tmp_path / "test_endless.py").write_text(ENDLESS)
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-c", PYTEST, "-p", "xdist.plugin", "-n", "1"]
    folder = tmp_path / "folder"

    def has_started():
        servers.require_running("pytest")
        return folder.exists() and (tmp_path / "started").exists()

    with Servers() as servers:
        run = psutil.Process(servers.spawn("pytest", command, env, cwd=tmp_path).pid)
        wait_for("the endless test", has_started, 180)
        everyone = [run, *run.children(recursive=True)]
        assert "sleep" in [each.name() for each in everyone]
        foreground = [each for each in everyone if os.getpgid(each.pid) == servers.group]

        for each in {"foreground": foreground, "pytest": [run], "worker": run.children()}[whom]:
            with suppress(psutil.NoSuchProcess):
                each.send_signal(number)

        wait_for("the end of every process", lambda: all(map(has_ended, everyone)))
        assert not folder.exists()


@pytest.mark.parametrize(
    ("address", "status", "is_unsafe"),
    [
        ("127.0.0.1", psutil.CONN_LISTEN, False),
        ("::1", psutil.CONN_LISTEN, False),
        ("0.0.0.0", psutil.CONN_LISTEN, True),
        ("::", psutil.CONN_LISTEN, True),
        ("192.0.2.1", psutil.CONN_NONE, True),
    ],
)
def test_the_audit_names_a_port_beyond_loopback(address, status, is_unsafe):
    """The socket is made up, as this test may not open such a port either."""
    found = SimpleNamespace(status=status, laddr=SimpleNamespace(ip=address, port=9), raddr=())
    with mock.patch.object(psutil.Process, "net_connections", lambda *_: [found]):
        lines = list(unsafe_servers())
    assert any(f"listens on {address}, port 9" in line for line in lines) == is_unsafe


def test_the_audit_names_a_server_that_would_outlive_a_kill():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with Popen(["cat"], stdin=PIPE, pass_fds=[listener.fileno()]):
            assert list(unsafe_servers()) == ["cat was not started through Servers"]
        with Servers() as servers:
            servers.spawn("held", ["sleep", "600"], None, pass_fds=[listener.fileno()])
            assert list(unsafe_servers()) == []
