"""What keeps the real kubelet from touching the machine, and from outliving the tests."""

import os

import psutil
import pytest

from tests.lab import Unavailable, wait_for
from tests.lab.namespaces import ROOT_OUTSIDE, Namespaces


def test_without_root_they_are_unavailable(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(Unavailable, match="needs root"), Namespaces():
        pass


def test_programs_inside_are_unprivileged_and_end_with_the_namespaces():
    network = os.readlink("/proc/self/ns/net")
    with Namespaces() as inside:
        # In a session of its own, as containerd's shims are.
        inside.spawn("setsid", "--wait", "sleep", "300")
        parent = psutil.Process(inside.servers.processes["setsid"].pid)
        (program,) = wait_for(
            "the program",
            lambda: [p for p in parent.children(recursive=True) if p.name() == "sleep"],
        )
        assert program.uids().effective == ROOT_OUTSIDE
        assert os.readlink(f"/proc/{program.pid}/ns/net") != network
        assert os.readlink("/proc/self/ns/net") == network

    def ended():
        try:
            return program.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for("the program's end", ended)
