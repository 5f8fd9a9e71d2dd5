"""Builds the Dockerfile with buildah, which needs no daemon."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

from tests.deploy.chart import ROOT
from tests.lab import Unavailable
from tests.lab.servers import Servers

STEP_SECONDS = 900
# Every process and mount of a step ends with it, however it ends.
CONTAINED = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# What the Dockerfile needs of its base, and the release whose Python is the oldest that we support.
PACKAGES, RELEASE = "python3-venv,python3-pip,ca-certificates", "bookworm"


def _require(program, purpose):
    if not shutil.which(program):
        raise Unavailable(f"{purpose} needs {program}. On Debian or Ubuntu: apt install {program}")


class Builder:
    """All that it builds is in `dir`, and goes at the end of `with`."""

    def __enter__(self):
        _require("buildah", "building the image")
        self._servers = Servers()
        self.dir = self._servers.dir
        return self

    def __exit__(self, *_):
        self._servers.close()

    def _run(self, *command):
        """Return what it printed. Raises RuntimeError."""
        log = self.dir / "step.log"
        log.unlink(missing_ok=True)
        env = os.environ | {"TMPDIR": str(self.dir)}
        failed = self._servers.spawn("step", [*CONTAINED, *command], env).wait(STEP_SECONDS)
        if failed:
            raise RuntimeError(f"{command[0]} failed:\n{log.read_text()[-3000:]}")
        return log.read_text()

    def _buildah(self, *arguments):
        store = f"--root={self.dir}/images", f"--runroot={self.dir}/run", "--storage-driver=vfs"
        return self._run("buildah", *store, *arguments)

    def base(self):
        """Return the Dockerfile's own base, or else a like one, and the words for which it is."""
        own = re.search(r"^ARG BASE=(\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]
        try:
            self._buildah("pull", "--quiet", own)
        except RuntimeError as error:
            why = f"{own} cannot be pulled ({str(error).strip().splitlines()[-1]})"
        else:
            return own, own
        _require("mmdebstrap", f"{why}, and making a base of Debian's packages")
        files, name = self.dir / "base.tar", "localhost/base"
        self._run("mmdebstrap", "--variant=essential", f"--include={PACKAGES}", RELEASE, files)
        self._buildah("from", "--name=base", "scratch")
        self._buildah("add", "base", files, "/")
        self._buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "base")
        self._buildah("commit", "--rm", "base", name)
        return name, f"Debian {RELEASE}'s packages, because {why}"

    def build(self, base):
        """Return the folder of the image, in OCI's layout."""
        layout = self.dir / "layout"
        self._buildah(
            "build", "--isolation=chroot", "--pull-never", f"--build-arg=BASE={base}",
            *self._like_our_pip(), "--tag=localhost/whypending", ROOT,
        )  # fmt: skip
        self._buildah("push", "localhost/whypending", f"oci:{layout}")
        return layout

    def _like_our_pip(self):
        """Lend the build this machine's package index and authorities. The image keeps neither."""
        listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
        ours = dict(re.findall(r"^\S+\.(index-url|cert)='(.*)'$", listed, re.MULTILINE))
        volumes = []
        if authorities := ours.pop("cert", None) or ssl.get_default_verify_paths().cafile:
            ours["cert"] = "/etc/pip.crt"
            volumes.append(f"--volume={authorities}:{ours['cert']}:ro")
        settings = self.dir / "pip.conf"
        settings.write_text("\n".join(["[global]", *(f"{k} = {v}" for k, v in ours.items())]))
        return [*volumes, f"--volume={settings}:/etc/pip.conf:ro"]


def publish(layout: Path, registry, name):
    """Put an image in the lab's registry. Return the compressed size of each of its layers."""
    (listed,) = json.loads((layout / "index.json").read_text())["manifests"]

    def add(described):
        body = (layout / "blobs" / described["digest"].replace(":", "/")).read_bytes()
        registry.contents[name, described["digest"]] = described, body
        return body

    manifest = json.loads(add(listed))
    for described in (manifest["config"], *manifest["layers"]):
        add(described)
    registry.contents[name, "1"] = registry.contents[name, listed["digest"]]
    return [each["size"] for each in manifest["layers"]]
