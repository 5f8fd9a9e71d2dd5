"""The release workflow, as far as it can be tried without GitHub or Docker."""

import os
import subprocess
from importlib.metadata import version

import yaml

from tests.cli.program import BIN
from tests.deploy.chart import ROOT
from tests.lab import install

WORKFLOW = ROOT / ".github/workflows/release.yaml"
VERSION = version("whypending")


def build_packages(tag, folder):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["release"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("id") == "packages")
    env = {
        "PATH": f"{BIN}:{install('kubernetes-helm')}:{os.defpath}", "HOME": folder,
        "GITHUB_REF_NAME": tag, "GITHUB_ENV": folder / "env", "RUNNER_TEMP": folder,
        # pip reads this 0 as --no-build-isolation, so nothing is downloaded.
        "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1",
    }  # fmt: skip
    command = ["bash", "-e", "-c", script]
    return subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)


def test_it_passes_actionlint():
    command = [install("actionlint") / "actionlint", WORKFLOW]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_projects_own_version_gives_a_wheel_and_a_chart(tmp_path):
    done = build_packages(f"v{VERSION}", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    built = {file.name for file in (tmp_path / "dist").iterdir()}
    assert built == {f"whypending-{VERSION}-py3-none-any.whl", f"whypending-{VERSION}.tgz"}
    assert (tmp_path / "env").read_text() == f"VERSION={VERSION}\n"


def test_another_version_builds_nothing(tmp_path):
    done = build_packages("v99.0.0", tmp_path)
    assert (done.returncode, (tmp_path / "dist").exists()) == (1, False)
    assert 'pyproject.toml must say version = "99.0.0"' in done.stdout
