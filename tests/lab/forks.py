"""Runs `whypending` in a fork of a process that has imported all of it, to save a second a start.

It is still a process of its own, with its own environment, signals and exit status. What happens
before the entry point is called, and which modules a command imports, shows only in a true start.
"""

import atexit
import multiprocessing
import os
import sys
from functools import cache
from importlib.metadata import entry_points

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "tests.lab.patient", "tests.lab.preloaded"])


class Forked:
    """Has what tests use of `Popen`. The three streams are paths, and output is appended."""

    def __init__(self, servers, arguments, env, *, stdin=os.devnull, stdout, stderr, cwd=None):
        given = [*map(str, arguments)], env, (stdin, stdout, stderr), cwd or os.getcwd()
        self._process = _CONTEXT.Process(target=_main, args=(servers.group, *given), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutError(f"whypending has not ended within {timeout} s")
        return self.poll()

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def _main(group, arguments, env, paths, cwd):
    os.setpgid(0, group)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, (name, path) in enumerate(zip(("stdin", "stdout", "stderr"), paths, strict=True)):
        with open(path, "ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)
        errors = "backslashreplace" if name == "stderr" else "strict"
        options = {"buffering": 1, "encoding": "utf-8", "errors": errors, "closefd": False}
        setattr(sys, name, open(number, "w" if number else "r", **options))  # noqa: SIM115
    sys.argv = ["whypending", *arguments]
    try:
        entry_point()()
    finally:
        atexit._run_exitfuncs()  # A fork would skip them, and leave temporary files.


@cache
def entry_point():
    (script,) = entry_points(group="console_scripts", name="whypending")
    return script.load()
