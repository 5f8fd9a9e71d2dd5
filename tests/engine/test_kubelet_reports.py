"""How the engine reads a kubelet's statuses and events. tests/kubelet checks them on a real one."""

import msgspec
import pytest

from diagnosis import to_manifest
from diagnosis.model.event import Event
from diagnosis.model.pod import Pod
from tests.engine.scenes import ago, deployment, event, explain, running, snapshot_of
from tests.lab.builders import node, resource

IMAGE = "registry.example/app:1"
OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
AMD, ARM = {ARCH: "amd64"}, {ARCH: "arm64"}
WINDOWS = AMD | {OS: "windows"}
RUNS = {"running": {}}


def waits(reason="ContainerCreating", message=""):
    return {"waiting": {"reason": reason, "message": message}}


def exited(code, reason="Error", message=""):
    return {"terminated": {"exitCode": code, "reason": reason, "message": message}}


def placed(state=None, *, init=None, sidecar=False, sandbox=None, spec=None):
    """A pod on node a. `init` is the status of the container that comes before `app`."""
    state = state or waits("PodInitializing" if init else "ContainerCreating")
    status, spec = {"containerStatuses": [{"name": "app", "state": state}]}, dict(spec or {})
    if init:
        policy = {"restartPolicy": "Always"} if sidecar else {}
        spec["initContainers"] = [{"name": "first", "image": "first:1", **policy}]
        status["initContainerStatuses"] = [{"name": "first", **init}]
    if sandbox:
        status["conditions"] = [{"type": "PodReadyToStartContainers", **sandbox}]
    return running("p", "a", status=status, spec=spec)


def said(reason, minutes, message="", container=None, about="p"):
    built = event(about, reason, message, minutes)
    if container:
        built["involvedObject"]["fieldPath"] = f"spec.containers{{{container}}}"
    return built


def pulling(minutes, image=IMAGE, **options):
    return said("Pulling", minutes, f'Pulling image "{image}"', **options)


def codes(report):
    return [cause.code for cause in report.causes]


def text(report):
    return msgspec.json.encode(report).decode()


def check(report, code, words):
    assert codes(report) == ([code] if code else [])
    assert words in " ".join([report.summary, *(cause.message for cause in report.causes)])


# Sidecars

FIRST_PULLED = [pulling(9, "first:1"), said("Pulled", 8), said("Started", 8)]
PROBE_FAILED = said("Unhealthy", 1, "Startup probe failed: refused", "first")
KILLED = said("Killing", 2, "Init container first failed startup probe", "first")


def looping(last):
    return {"state": waits("CrashLoopBackOff"), "lastState": last, "restartCount": 4}


SIDECARS = {
    "it has not passed": (
        {"state": RUNS, "started": False}, FIRST_PULLED, "init-container", "has not passed its",
    ),
    "it has passed, and the next pull is slow": (
        {"state": RUNS, "started": True}, [*FIRST_PULLED, said("Unhealthy", 7), pulling(6)],
        "image-pull", "still pulling",
    ),
    "it has passed, and nothing says more": (
        {"state": RUNS, "started": True}, FIRST_PULLED, None, "no status or event says why",
    ),
    "an earlier version's snapshot": (
        {"state": RUNS}, [*FIRST_PULLED, said("Unhealthy", 1)],
        "init-container", "its startup probe, if it has one",
    ),
    "an earlier version's snapshot of a slow pull": (
        {"state": RUNS}, [*FIRST_PULLED, pulling(6)], "image-pull", "still pulling",
    ),
    "the kubelet kills it": (
        looping(exited(137)), [PROBE_FAILED], "init-container", "keeps stopping it (4 restarts)",
    ),
    "it runs again after a kill": (
        {"state": RUNS, "started": False, "lastState": exited(0), "restartCount": 2},
        [KILLED, said("Started", 1)], "init-container", "keeps stopping it (2 restarts)",
    ),
    "it answers the kill with an error": (
        looping(exited(2)), [said("Started", 3), KILLED], "init-container", "keeps stopping it",
    ),
    "it crashes by itself": (
        looping(exited(2)), [KILLED, said("Started", 1.5), PROBE_FAILED],
        "init-container", "keeps failing: exit code 2",
    ),
    "it runs out of memory": (
        looping(exited(137, "OOMKilled")), [PROBE_FAILED], "init-container", "(OOMKilled)",
    ),
    "only its readiness probe fails": (
        looping(exited(137)), [said("Unhealthy", 1, "Readiness probe failed: startup probe")],
        "init-container", "keeps failing: exit code 137",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("status", "events", "code", "words"), SIDECARS.values(), ids=SIDECARS)
def test_a_sidecar(status, events, code, words):
    check(explain("Pod/p", node("a"), placed(init=status, sidecar=True), events), code, words)


@pytest.mark.parametrize(
    ("state", "previous"), [(exited(1), False), (waits("CrashLoopBackOff"), True)]
)
def test_the_log_offered_is_that_of_the_last_failed_run(state, previous):
    report = explain("Pod/p", node("a"), placed(init={"state": state, "lastState": exited(1)}))
    assert ("--previous" in report.remedies[-1].commands[0]) is previous


def test_no_probes_or_hooks_command_or_output_is_kept():
    hook = 'Exec lifecycle hook ([sh -c hunter2]) failed, message: "hunter2"'
    objects = [
        placed(
            waits("PostStartHookError: command 'hunter2' exited with 1", hook),
            init={"state": exited(1, message="hunter2: exec format error hunter2")},
            spec={
                "containers": [{"name": "app", "startupProbe": {"exec": {"command": ["hunter2"]}}}]
            },
        ),
        said("Unhealthy", 1, "Startup probe failed: hunter2"),
        said("Unhealthy", 2, 'Startup probe errored: exec "hunter2" timed out'),
        said("Unhealthy", 3, "hunter2"),
        said("Killing", 4, "FailedPostStartHook: hunter2"),
    ]
    snapshot = snapshot_of(objects)
    kept = [to_manifest(each) for kind in (Pod, Event) for each in snapshot.all(kind)]
    written = msgspec.json.encode(kept).decode()
    assert "hunter2" not in written
    assert "Startup probe failed" in written


# Events that a later stage has superseded

NO_IP = said("FailedCreatePodSandBox", 8, "no IP left")
NO_MAP = said("FailedMount", 9, 'configmap "c" not found')
NO_NETWORK = said("NetworkNotReady", 8, "network is not ready")
UNREGISTERED = said("FailedMount", 7, 'object "default"/"kube-root-ca.crt" not registered')
NOTHING = None, "no status or event says why"
PULLS = "image-pull", "still pulling"
TIMELINES = {
    "a sandbox error, then a pull": ([NO_IP, pulling(7)], *PULLS),
    "both in the same second": ([NO_IP, pulling(8)], *PULLS),
    "a mount error, then a pull": ([NO_MAP, pulling(7)], *PULLS),
    "no network, then a pull": ([NO_NETWORK, pulling(7)], *PULLS),
    "a pull, then a sandbox error": ([pulling(9), NO_IP], "sandbox", "no IP left"),
    "a sandbox error, then an image at hand": ([NO_IP, said("Pulled", 7)], *NOTHING),
    "a sandbox error, a pull, then a vague sandbox error": (
        [NO_IP, pulling(7), said("FailedCreatePodSandBox", 1, "context deadline exceeded")],
        "sandbox", "context deadline exceeded",
    ),
    "no network, then a vague sandbox error": (
        [NO_NETWORK, said("FailedCreatePodSandBox", 1, "context deadline exceeded")],
        "sandbox", "context deadline exceeded",
    ),
    "no network, then a mount error": (
        [NO_NETWORK, said("FailedMount", 2, "nfs: refused")], "volume-mount", "nfs: refused",
    ),
    "a mount error that only follows from the network": (
        [NO_NETWORK, UNREGISTERED], "sandbox", "network is not ready",
    ),
    "an attach that worked in the end": (
        [
            said("FailedAttachVolume", 9, "Multi-Attach error"), said("SuccessfulAttachVolume", 5),
            said("FailedMount", 1, "timed out waiting for the condition"),
        ],
        "volume-mount", "timed out waiting",
    ),
    "a pull that has ended": ([pulling(9), said("Pulled", 8)], *NOTHING),
    "a pull that ended within its second": (
        [pulling(9, container="app"), said("Pulled", 9, container="app")], *NOTHING,
    ),
    "another container's start in the pull's second": (
        [pulling(9, container="app"), said("Started", 9, container="first")], *PULLS,
    ),
    "a pull that has failed": ([pulling(9), said("Failed", 8, "Error: ErrImagePull")], *NOTHING),
    "a second try": ([said("Failed", 8, "Error: ErrImagePull"), pulling(7)], *PULLS),
    "a start that the status does not show": (
        [pulling(9), said("Started", 8, container="app")], "container-config", "postStart hook",
    ),
    "a start a moment ago": ([pulling(9), said("Started", 0.1, container="app")], *NOTHING),
}  # fmt: skip


@pytest.mark.parametrize(("events", "code", "words"), TIMELINES.values(), ids=TIMELINES)
def test_only_the_latest_stage_counts(events, code, words):
    check(explain("Pod/p", node("a"), placed(sandbox={"status": "False"}), events), code, words)


def test_a_pull_has_ended_if_its_container_has_run():
    pod = placed(init={"state": exited(0, "Completed")})
    assert codes(explain("Pod/p", node("a"), pod, pulling(9, "first:1"))) == []
    assert codes(explain("Pod/p", node("a"), pod, pulling(9))) == ["image-pull"]


@pytest.mark.parametrize(("minutes", "expected"), [(7, []), (9, ["sandbox"])])
def test_a_condition_that_has_turned_true_ends_earlier_errors(minutes, expected):
    since = {"status": "True", "lastTransitionTime": ago(minutes)}
    assert codes(explain("Pod/p", node("a"), placed(sandbox=since), NO_IP)) == expected
    healed = node("a")
    healed["status"]["conditions"][0] |= since
    assert codes(explain("Pod/p", healed, placed(), NO_NETWORK)) == expected


def test_a_sandbox_can_fail_again_after_an_init_container_has_run():
    pod = placed(init={"state": exited(0, "Completed")}, sandbox={"status": "False"})
    check(explain("Pod/p", node("a"), pod, said("Started", 9), NO_IP), "sandbox", "no IP left")


def test_a_newer_pull_error_in_the_status_beats_a_longer_old_event():
    old = said("Failed", 9, f'Failed to pull image "{IMAGE}": the server said 401 Unauthorized')
    report = explain("Pod/p", node("a"), placed(waits("ErrImagePull", "manifest unknown")), old)
    check(report, "image-pull", "no such image or tag")


# Volumes that need no attach


def csi(driver):
    return {"csi": {"driver": driver, "volumeHandle": "h"}}


def csi_driver(attach):
    return resource("storage.k8s.io/v1", "CSIDriver", "d", spec={"attachRequired": attach})


def rollout_on(source, *more, **settings):
    """The old pod has a ReadWriteOnce claim on node a, and the new one is on b."""
    modes = {"accessModes": ["ReadWriteOnce"]}
    volume = resource("v1", "PersistentVolume", "pv", spec=modes | source)
    claim = resource(
        "v1", "PersistentVolumeClaim", "data", "default", spec=modes | {"volumeName": "pv"},
        metadata={"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
    )  # fmt: skip
    mounts = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
    web = deployment({"on": ["a"]}, {"image": "app:2", "on": ["b"]}, spec=mounts)
    web[-1]["status"] = {"containerStatuses": [{"name": "app", "state": waits()}]}
    return explain("Deployment/web", node("a"), node("b"), volume, claim, web, *more, **settings)


ATTACHMENT = resource(
    "storage.k8s.io/v1", "VolumeAttachment", "va",
    spec={"nodeName": "a", "source": {"persistentVolumeName": "pv"}},
)  # fmt: skip
MULTI_ATTACH = said("FailedAttachVolume", 9, 'Multi-Attach error for volume "pv"', about="web-h2-0")
VOLUMES = {
    "nfs": ({"nfs": {"server": "nas", "path": "/"}}, [], False),
    "hostPath": ({"hostPath": {"path": "/x"}}, [], False),
    "cephfs": ({"cephfs": {"monitors": ["m"]}}, [], False),
    "azureFile": ({"azureFile": {"shareName": "s"}}, [], False),
    "a driver that says so": (csi("d"), [csi_driver(attach=False)], False),
    "a driver that attaches": (csi("d"), [csi_driver(attach=True)], True),
    "a driver with no CSIDriver": (csi("d"), [], True),
    "an in-tree cloud disk": ({"gcePersistentDisk": {"pdName": "d"}}, [], True),
    "fibre channel": ({"fc": {"lun": 0}}, [], True),
    "vSphere": ({"vsphereVolume": {"volumePath": "p"}}, [], True),
    "an unknown type with an attachment": ({}, [ATTACHMENT], True),
    "an unknown type that fails to attach": ({}, [MULTI_ATTACH], True),
    "a disk, when the pod has got as far as its pull": (
        csi("d"), [MULTI_ATTACH, pulling(5, "app:2", about="web-h2-0")], False,
    ),
}  # fmt: skip


@pytest.mark.parametrize(("source", "more", "blamed"), VOLUMES.values(), ids=VOLUMES)
def test_only_a_volume_that_attaches_is_held_by_the_old_pod(source, more, blamed):
    report = rollout_on(source, more)
    assert ("volume-mount" in codes(report), "its own old pod" in report.summary) == (
        blamed,
        blamed,
    )


@pytest.mark.parametrize(("driver", "blamed"), [("efs.csi.aws.com", False), ("disks", True)])
def test_a_well_known_file_system_needs_no_csi_driver_object(driver, blamed):
    report = rollout_on(csi(driver), unread={"CSIDriver": "not in the files"})
    assert ("volume-mount" in codes(report)) is blamed


def test_an_nfs_mount_that_fails_is_not_blamed_on_the_old_pod():
    refused = said("FailedMount", 1, "mount.nfs: access denied", about="web-h2-0")
    report = rollout_on({"nfs": {"server": "nas", "path": "/"}}, refused)
    check(report, "volume-mount", "access denied")
    assert "one node at a time" not in text(report)


# The wrong operating system or architecture

NO_MATCH = "rpc error: code = NotFound desc = no match for platform in manifest: not found"
FALLBACK = "failed to pull and unpack image: failed to fetch anonymous token: 401 Unauthorized"


def on(labels, pod, *events, others=(AMD,)):
    nodes = [node(f"other-{n}", labels=each) for n, each in enumerate(others)]
    return explain("Pod/p", node("a", labels=labels), nodes, pod, *events)


@pytest.mark.parametrize(
    "error",
    [
        NO_MATCH,
        f"[{NO_MATCH}, {FALLBACK}]",
        "no matching manifest for linux/arm64/v8 in the manifest list entries",
        'no image found in image index for architecture "arm64", variant "v8", OS "linux"',
    ],
)
def test_an_image_for_another_architecture(error):
    no_secret = said("FailedToRetrieveImagePullSecret", 1, "Unable to retrieve some secrets")
    report = on(ARM, placed(waits("ErrImagePull", error)), no_secret)
    check(report, "image-pull", "not built for this node's platform (linux/arm64)")
    assert "nodeSelector kubernetes.io/arch: amd64" in text(report)
    assert "multi-platform image that includes linux/arm64" in text(report)
    assert "credentials" not in text(report)
    assert "secrets" not in report.causes[0].message.lower()


@pytest.mark.parametrize(
    ("error", "words"),
    [(NO_MATCH, "not built for"), ("rpc error: code = NotFound desc = not found", "no such image")],
)
def test_the_401_of_another_try_is_not_the_cause(error, words):
    for tries in (f"[{error}, {FALLBACK}]", f"[{FALLBACK}, {error}]"):
        report = on(AMD, placed(waits("ErrImagePull", tries)))
        check(report, "image-pull", words)
        assert "401" not in report.causes[0].message
        assert "refused another try" in report.causes[0].message


def test_no_selector_is_advised_that_no_node_has():
    report = on(ARM, placed(waits("ErrImagePull", NO_MATCH)), others=[ARM])
    assert "nodeSelector" not in text(report)
    assert "multi-platform image" in text(report)


def test_the_selector_is_for_where_a_replica_already_runs():
    web = deployment({"on": ["big", "a"]})
    web[-1]["status"] = placed(waits("ErrImagePull", NO_MATCH))["status"]
    nodes = {"a": ARM, "b": AMD, "c": AMD, "big": {ARCH: "s390x"}}
    report = explain("Deployment/web", [node(n, labels=each) for n, each in nodes.items()], web)
    assert "kubernetes.io/arch: s390x" in text(report)


HCS = "hcsshim::CreateComputeSystem: The system cannot find the file specified."
ON_WINDOWS = {
    "no manifest": (placed(waits("ErrImagePull", NO_MATCH)), [], "image-pull"),
    "a layer": (placed(waits("ErrImagePull", "failed to extract layer")), [], "image-pull"),
    "expired events": (placed(waits("ImagePullBackOff", "Back-off")), [], "image-pull"),
    "the sandbox": (placed(), [said("FailedCreatePodSandBox", 1, HCS)], "sandbox"),
    "the container": (placed(waits("CreateContainerError", HCS)), [], "container-config"),
    "an init container": (placed(init=looping(exited(128))), [], "init-container"),
}


@pytest.mark.parametrize(("pod", "events", "code"), ON_WINDOWS.values(), ids=ON_WINDOWS)
def test_a_pod_that_strayed_onto_windows(pod, events, code):
    report = on(WINDOWS, pod, events)
    check(report, code, "windows/amd64")
    assert "nodeSelector kubernetes.io/os: linux" in text(report)
    assert "credentials" not in text(report)


@pytest.mark.parametrize(
    "pod",
    [
        placed(waits("CreateContainerError", HCS), spec={"nodeSelector": {OS: "windows"}}),
        placed(waits("CreateContainerConfigError", 'secret "s" not found')),
        placed(waits("ErrImagePull", FALLBACK)),
    ],
)
def test_windows_is_not_blamed_for_everything(pod):
    report = on(WINDOWS, pod)
    assert report.causes
    assert "windows/amd64" not in text(report)


def test_an_image_for_another_version_of_windows():
    error = "The container operating system does not match the host operating system."
    pod = placed(waits("RunContainerError", error), spec={"nodeSelector": {OS: "windows"}})
    report = on(WINDOWS | {"node.kubernetes.io/windows-build": "10.0.17763"}, pod)
    check(report, "container-config", "build 10.0.17763")
    assert "nodeSelector on node.kubernetes.io/windows-build" in text(report)


FORMAT = "exec /app: exec format error"
EXEC_FORMAT = {
    "in the waiting message": (placed(waits("RunContainerError", FORMAT)), [AMD], "usually means"),
    "in the log's end": (placed(init=looping(exited(1, message=FORMAT))), [ARM], "usually means"),
    "exit 1 in a mixed cluster": (placed(init=looping(exited(1))), [AMD], "If its log says"),
    "exit 255": (placed(init=looping(exited(255))), [ARM], "If its log says"),
    "exit 1 where all nodes are alike": (placed(init=looping(exited(1))), [ARM], None),
    "another exit code": (placed(init=looping(exited(2))), [AMD], None),
    "the node's own program": (
        placed(waits("RunContainerError", "fork/exec runc: exec format error")), [AMD], None,
    ),
}  # fmt: skip


@pytest.mark.parametrize(("pod", "others", "words"), EXEC_FORMAT.values(), ids=EXEC_FORMAT)
def test_an_exec_format_error(pod, others, words):
    (cause,) = on(ARM, pod, others=others).causes
    assert ("linux/arm64" in cause.message) is bool(words)
    assert not words or words in cause.message


UNPULLED = {"state": waits("ErrImagePull", NO_MATCH)}


def strayed(state, *revisions, others=AMD, phase="Pending", **shared):
    web = deployment(*revisions, **shared)
    name = web[-1]["spec"]["containers"][0]["name"]
    web[-1]["status"] = {"phase": phase, "containerStatuses": [{"name": name, **state}]}
    return explain("Deployment/web", node("arm", labels=ARM), node("amd", labels=others), web)


def test_a_selector_for_the_other_platform_is_offered_and_not_verified():
    first = strayed(UNPULLED, {"on": ["arm"]}).remedies[0]
    assert (first.title, first.verified) == (f"Set the nodeSelector {ARCH} to amd64", False)


def test_no_selector_is_offered_for_nodes_that_its_other_rules_exclude():
    pinned = {"nodeSelector": {"kubernetes.io/hostname": "arm"}}
    report = strayed(UNPULLED, {"on": ["arm"]}, spec=pinned)
    assert [each.kinds for each in report.remedies] == [["inspect"]]


def test_a_rollout_that_chose_the_wrong_platform_is_rolled_back():
    moved = {"spec": {"nodeSelector": {ARCH: "arm64"}}, "on": ["arm"]}
    report = strayed(UNPULLED, {"on": ["amd"]}, moved)
    assert report.remedies[0].kinds == ["rollback"]


@pytest.mark.parametrize(("others", "suspected"), [(AMD, True), (ARM, False)])
def test_a_main_container_that_exits_at_once_may_be_for_another_platform(others, suspected):
    report = strayed(looping(exited(1)), {"on": ["arm"]}, others=others, phase="Running")
    assert codes(report) == ["not-serving"]
    assert ("If its log says" in text(report)) is suspected


def test_a_linux_pod_that_fails_on_windows_is_not_the_nodes_fault():
    report = on(WINDOWS, placed(), [said("FailedCreatePodSandBox", 1, HCS)])
    assert report.culprit.kind == "Pod"


@pytest.mark.parametrize(("events", "named"), [([], True), (FIRST_PULLED, False)])
def test_mounts_are_suspected_only_until_something_has_come_after_them(events, named):
    mounts = {"volumes": [{"name": "v", "configMap": {"name": "settings"}}]}
    report = explain("Pod/p", node("a"), placed(spec=mounts), events)
    assert ("check those first" in report.summary) is named
