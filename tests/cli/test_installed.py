"""The package works when installed outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.cli.program import run

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
# The build backend and the dependencies are the test environment's own, so nothing is downloaded.
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def call(*command, cwd=None):
    subprocess.run(command, cwd=cwd, check=True, timeout=200)


def from_wheel(folder):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def from_git(folder):
    """Commit a copy of the working tree, so that .gitignore counts and the history does not."""
    for name in ("bot", "diagnosis"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    call("git", "-c", "init.defaultBranch=main", "init", "--quiet", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", *author, "commit", "--quiet", "--no-gpg-sign", "--message=Copy", cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_demo_and_explain_work_away_from_the_checkout(source, tmp_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # A folder named in a .pth file is searched, but its own .pth files are not read,
    # so the editable install of the checkout stays out of sight.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = home / "bin/python"
    call(python, *PIP[1:], "install", *OFFLINE, "--ignore-installed", source(tmp_path / "source"))

    located = run("-c", "import bot; print(bot.__file__)", program=python, cwd=tmp_path).ok()
    assert located.startswith(str(packages))
    assert "fits in simulation" in run("demo", program=home / "bin/whypending", cwd=tmp_path).ok()
    question = ["shop/web", "-f", packages / "bot/app/demo/incidents/missing-m.json", "-o", "json"]
    for name, *words in (["whypending", "explain"], ["kubectl-whypending"]):
        report = run(*words, *question, program=home / "bin" / name, cwd=tmp_path).json()
        assert report["causes"][0]["code"] == "insufficient-resource"
