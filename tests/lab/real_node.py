"""A real kubelet, containerd and runc, joined to the lab from namespaces of their own.

It has no network plugin, so it stays NotReady and starts only `hostNetwork` pods. It enforces no
limits, and evicts nothing.
"""

import json
import platform
from contextlib import ExitStack

from tests.lab.builders import FROZEN, pod, resource
from tests.lab.namespaces import Namespaces
from tests.lab.programs import Unavailable, debian_files
from tests.lab.proxy import SlowProxy
from tests.lab.registry import Registry, for_another_processor
from tests.lab.waiting import wait_for

NAME = "real"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
PROGRAMS = {
    "containerd": ("containerd", "containerd-shim-runc-v2"),
    "runc": ("runc",),
    "busybox-static": ("busybox",),
}
# The kubelet refuses a loopback address as its own. This exists only inside, and serves nothing.
ADDRESS = "192.0.2.1"
REGISTRY_PORT = 5000
RUNTIME_SOCKET = "/run/containerd/containerd.sock"
CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.conf_dir = "/run/no-cni"
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{RUNTIME_SOCKET}",
    # What an unprivileged root cannot do.
    "featureGates": {"KubeletInUserNamespace": True}, "cgroupsPerQOS": False, "oomScoreAdj": 0,
    "enforceNodeAllocatable": [], "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    # The machine's own swap, disk and resolver must not matter.
    "failSwapOn": False, "evictionHard": {"memory.available": "1Mi"}, "resolvConf": "",
    "imageGCHighThresholdPercent": 100,
    "enableServer": False, "address": "127.0.0.1", "healthzPort": 0,
    # All pods start at once, and a slow pull must not hold up the others.
    "serializeImagePulls": False, "registryPullQPS": 0, "eventRecordQPS": 0,
    # A waiting container's status is rewritten only this often. The default is a minute.
    "syncFrequency": "2s",
}  # fmt: skip


class RealNode:
    """Runs inside `with`, in a lab's `scratch`.

    Besides those of any `Registry`, it can ask for the images `busybox`, `other-architecture`,
    `windows`, and `mislabelled`, which pulls but holds a program for another processor.
    """

    def __init__(self, lab):
        self._lab = lab

    def __enter__(self):
        self.architecture = ARCHITECTURES.get(platform.machine())
        if not self.architecture:
            raise Unavailable(f"the real node's images are not made for {platform.machine()}")
        lab = self._lab
        with ExitStack() as stack:
            inside = self.inside = stack.enter_context(Namespaces())
            # Copied, since the node's root may not read our cache folder.
            for program in (lab.bin / "kubelet", *_debian_programs()):
                inside.write(f"bin/{program.name}", program.read_bytes())
            inside.shell(f"busybox ip link set lo up; busybox ip addr add {ADDRESS}/32 dev lo")
            stack.enter_context(inside.move_in(SlowProxy(lab.port), lab.port))
            self.registry = stack.enter_context(inside.move_in(Registry(), REGISTRY_PORT))
            self._publish_images()
            self._start_runtime()
            self._start_kubelet()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _publish_images(self):
        busybox = (self.inside.bin / "busybox").read_bytes()
        self.registry.add("busybox", busybox, self.architecture)
        self.registry.add("other-architecture", busybox, "s390x")
        self.registry.add("windows", busybox, self.architecture, os="windows")
        self.registry.add("mislabelled", for_another_processor(busybox), self.architecture)

    def _start_runtime(self):
        settings = CONTAINERD.format(image=self.registry.image("busybox"))
        path = self.inside.write("containerd.toml", settings.encode())
        self.inside.spawn("containerd", f"--config={path}")
        self.wait_for("containerd", lambda: self.inside.sees(RUNTIME_SOCKET))

    def _start_kubelet(self):
        lab, inside = self._lab, self.inside
        authority = inside.write("apiserver.crt", lab.authority.read_bytes())
        access = lab.kubeconfig.read_text().replace(str(lab.authority), str(authority))
        inside.spawn(
            "kubelet", f"--config={inside.write('kubelet.json', json.dumps(KUBELET).encode())}",
            f"--kubeconfig={inside.write('kubeconfig', access.encode())}",
            f"--hostname-override={NAME}", f"--node-ip={ADDRESS}",
        )  # fmt: skip
        self.wait_for("the real node", lambda: lab.exists(resource("v1", "Node", NAME)))

    def wait_for(self, what, condition, seconds=120):
        """Wait as `wait_for` does, but fail at once, with its log, if a server has exited."""

        def checked():
            for name in self.inside.servers.processes:
                self.inside.servers.require_running(name)
            return condition()

        return wait_for(what, checked, seconds)

    def pod(self, name, image="busybox", *, spec=None, **options):
        """Build a pod for this node, with the options of `pod`. The stand-in leaves it alone."""
        here = {"nodeName": NAME, "hostNetwork": True, "dnsPolicy": "Default"}
        here["automountServiceAccountToken"] = False
        built = pod(name, image=self.registry.image(image), spec=here | (spec or {}), **options)
        built["metadata"]["annotations"] = {FROZEN: "true"}
        return built


def _debian_programs():
    for package, names in PROGRAMS.items():
        home = debian_files(package)
        # Which of bin, usr/bin and usr/sbin it is depends on the release.
        yield from (next(home.glob(f"**/*bin/{name}")) for name in names)
