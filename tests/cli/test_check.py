import json
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
import yaml

import bot.app.demo
from bot import markdown
from bot.cluster.objects import exists
from bot.files.documents import written_documents
from bot.files.manifests import read_manifests
from bot.kube.client import ApiClient
from bot.kube.errors import BadFile
from diagnosis import Ref
from tests.cli.program import BIN, run
from tests.engine.scenes import anti_affinity
from tests.lab import node, resource, workload
from tests.lab.programs import install

ROOT = Path(__file__).parents[2]
BUNDLED = Path(bot.app.demo.__file__).with_name("incidents")
CLUSTER = ("-n", "shop", "-f", BUNDLED / "missing-m.json")
TYPO = (BUNDLED / "next-release.yaml").read_text()
GOOD = TYPO.replace("genral", "general")
UNKNOWN = GOOD.replace("apps/v1", "argoproj.io/v1alpha1").replace("Deployment", "Rollout")


def check(text, *flags, **settings):
    return run("check", "-", *CLUSTER, *flags, stdin=text.encode(), **settings)


def read(tmp_path, content):
    file = tmp_path / "app.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_manifests([str(file)], "shop").applied.values())


@pytest.mark.parametrize(
    ("text", "status", "verdict"), [(GOOD, 0, "fits"), (TYPO, 4, "stuck"), (UNKNOWN, 5, "unknown")]
)
def test_the_exit_status_follows_the_verdict(text, status, verdict):
    done = check(text, "-o", "json", program=BIN / "whypending")
    found = json.loads(done.out)
    assert (done.status, done.err, found["schema"], found["verdict"]) == (status, "", 1, verdict)
    assert found["workloads"][0].keys() >= {
        "namespace",
        "target",
        "verdict",
        "summary",
        "causes",
        "remedies",
    }


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("on", True),
        ("N", False),
        ("010", 8),
        ("0x10", 16),
        ("1_000", 1000),
        ("0.5", 0.5),
        ("'on'", "on"),
        ("1:30", "1:30"),
        ("2026-01-02", "2026-01-02"),
        ("500m", "500m"),
        ("09", 9),
    ],
)
def test_plain_words_are_read_as_kubectl_does(word, value):
    (written,) = written_documents(f"a: {word}".encode())
    assert written.value == {"a": value}


ANCHORED = GOOD.replace("matchLabels: {app: web}", "matchLabels: &own {app: web}").replace(
    "labels: {app: web}", "labels: {<<: *own}"
)
SAVED_AS = {
    "empty documents": (f"# A comment\n---\n---\n{GOOD}---\n", 17),
    "Windows": (b"\xef\xbb\xbf" + GOOD.replace("\n", "\r\n").encode(), 14),
    "UTF-16": (GOOD.encode("utf-16"), 14),
    "anchors": (ANCHORED, 14),
    "nulls": (GOOD + "      tolerations:\n      affinity: null\n", 14),
    "JSON with tabs": ("\n" + json.dumps(yaml.safe_load(GOOD), indent="\t"), 23),
    "a List": (
        yaml.safe_dump(
            {"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(GOOD)]}, sort_keys=False
        ),
        19,
    ),
}


@pytest.mark.parametrize(("content", "line"), SAVED_AS.values(), ids=SAVED_AS)
def test_a_manifest_as_people_save_it(tmp_path, content, line):
    (clean,), (found,) = read(tmp_path, GOOD), read(tmp_path, content)
    assert found.obj == clean.obj
    assert found.locate(("spec", "template", "spec", "nodeSelector", "pool")).line == line


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("general", "on", "line 14: .*pool: YAML reads this as true.*quotes"),
        ("512Mi", "512MB", "line 19: .*memory: '512MB' is not a quantity"),
        ("replicas: 2", "replicas: two", "line 6: spec.replicas: expected int"),
        ("replicas: 2", "replicas: 2000000000", "line 6: .*limit of 10,000"),
        ("apps/v1", "extensions/v1beta1", "line 1: .*needs apiVersion apps/v1"),
        ("apps/v1", "app/v1", "line 1: .*needs apiVersion apps/v1"),
        ("apps/v1", "apps.k8s.io/v1", "line 1: .*needs apiVersion apps/v1"),
        ("Deployment", "DEPLOYMENT", "line 2: .*must be spelled Deployment"),
        ("Deployment", "Deploymnet", "line 2: .*must be spelled Deployment"),
        ("kind: Deployment\n", "", "line 1: this object has no kind"),
        ("name: web", "name: {{ .Release.Name }}", "line 4.*unrendered template"),
        ("      containers", "      container", "line 12: .*has no containers"),
        ("  replicas", "\treplicas", "line 6.*bad YAML"),
    ],
)
def test_a_malformed_manifest_gets_its_file_line_and_cause(tmp_path, old, new, error):
    with pytest.raises(BadFile, match=f"app.yaml: {error}"):
        read(tmp_path, GOOD.replace(old, new))


def test_a_folder_may_hold_other_yaml_but_no_chart(tmp_path):
    (tmp_path / "values.yaml").write_text("replicas: 3")
    (tmp_path / "web.yml").write_text(GOOD)
    assert len(read_manifests([str(tmp_path)], "shop").applied) == 1
    (tmp_path / "Chart.yaml").write_text("name: shop")
    with pytest.raises(BadFile, match="helm template"):
        read_manifests([str(tmp_path)], "shop")


def test_no_input_is_no_good_news():
    assert "Did the command before it fail?" in check("").error(2)
    assert "give a MANIFEST" in run("check", *CLUSTER).error(2)


def test_explain_points_to_check():
    assert "whypending check" in run("explain", "-f", BUNDLED / "next-release.yaml").error(2)


def test_github_gets_annotations_and_a_summary(tmp_path):
    (tmp_path / "a,b.yaml").write_text(TYPO.replace("name: web", 'name: "w%\\n::error::@all"'))
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n")
    done = run(
        "check",
        "a,b.yaml",
        *CLUSTER,
        "-o",
        "github",
        cwd=tmp_path,
        env={"GITHUB_STEP_SUMMARY": summary},
    )
    annotation, *_, last = done.out.splitlines()
    assert annotation.startswith("::error file=a%2Cb.yaml,line=14,title=shop/deployment/w%25")
    assert (done.status, last) == (4, "1 workload would be stuck.")
    assert summary.read_text().startswith("earlier\n### 🔴")


def test_helms_template_is_named():
    assert (
        "(from shop/templates/web.yaml)"
        in check(f"---\n# Source: shop/templates/web.yaml\n{TYPO}").out
    )


@pytest.mark.parametrize(
    "words", ["@all", "fixes #1", "[a](b)", "<img>", "https://a.example", "a\n# b", "!1", "GH-1"]
)
def test_text_stays_text_in_markdown(words):
    shown = markdown.text(words)
    assert words not in shown
    assert shown.replace("\\", "").replace("\u2060", "") == " ".join(words.split())


def test_the_workflow_and_its_action_pass_actionlint(tmp_path):
    for source, target in (
        ("action.yml", "whypending/action.yml"),
        ("deploy/ci/github.yaml", ".github/workflows/check.yaml"),
    ):
        (tmp_path / target).parent.mkdir(parents=True)
        shutil.copy(ROOT / source, tmp_path / target)
    (tmp_path / ".git").mkdir()
    done = subprocess.run(
        [install("actionlint") / "actionlint"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("text", "strict", "status"), [(TYPO, "false", 4), (UNKNOWN, "false", 0), (UNKNOWN, "true", 5)]
)
def test_the_actions_script(tmp_path, text, strict, status):
    (tmp_path / "my app.yaml").write_text(text)
    done = run_action(tmp_path, MANIFESTS="my app.yaml\n", FAIL_ON_UNKNOWN=strict)
    assert (done.returncode, done.stderr) == (status, b"")
    assert (tmp_path / "output").read_text() == f"status={status or 5}\n"


def run_action(folder, **inputs):
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    (folder / "whypending").symlink_to(BIN.parent)
    env = dict.fromkeys(step["env"], "") | {
        "PATH": os.defpath, "RUNNER_TEMP": folder, "GITHUB_OUTPUT": folder / "output",
        "PYTHON": BIN / "python", "NAMESPACE": "shop", "SNAPSHOT": CLUSTER[-1],
    }  # fmt: skip
    script = ["bash", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(script, env=env | inputs, cwd=folder, capture_output=True)


def run_git(folder, *words):
    settings = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *settings, *words], cwd=folder, check=True, capture_output=True)


def test_the_actions_base_survives_a_link_an_export_rule_a_render_and_a_removal(tmp_path):
    git, home = partial(run_git, tmp_path), resource("v1", "Namespace", "shop")
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs/namespace.yaml").write_text(yaml.safe_dump(home))
    (tmp_path / "prod").symlink_to("envs")
    (tmp_path / ".gitattributes").write_text("envs export-ignore\n")
    git("init")
    git("add", ".")
    git("commit", "-m", "Add the namespace")
    git("rm", "-r", "envs", "prod")
    (tmp_path / "rendered.yaml").write_text(GOOD)

    done = run_action(tmp_path, MANIFESTS="prod\nrendered.yaml", BASE_COMMIT="HEAD")

    assert (done.returncode, done.stderr) == (4, b"")
    assert b"Namespace shop, which this change removes" in done.stdout
    assert b"::warning::A manifest is not in Git" in done.stdout


@pytest.mark.parametrize("inputs", [{"BASE": "k8s/old app.yaml"}, {"BASE_COMMIT": "HEAD"}])
def test_the_action_has_a_base(tmp_path, inputs):
    git = partial(run_git, tmp_path)
    (tmp_path / "k8s").mkdir()
    (tmp_path / "k8s/old app.yaml").write_text(TYPO)
    git("init")
    git("add", "k8s")
    git("commit", "-m", "Add the app")
    (tmp_path / "new.yaml").write_text(GOOD.replace("web", "site"))
    git("add", "new.yaml")
    done = run_action(tmp_path, MANIFESTS="k8s\nnew.yaml", **inputs)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"::notice file=k8s/old app.yaml" in done.stdout


def test_a_secret_is_asked_for_without_its_data(lab):
    lab.create(resource("v1", "Secret", "key", "default", stringData={"a": "hunter2"}))
    api = ApiClient.connect(lab.env["KUBECONFIG"])
    answers, request = [], api._request
    api._request = lambda *arguments: answers.append(request(*arguments))
    lab.shell("kubectl annotate secret key copy=hunter2")
    assert [exists(api, Ref("Secret", "default", name)) for name in ("key", "kye")] == [True, False]
    (answer,) = answers
    assert json.loads(answer)["rows"][0]["object"] is None and b"hunter2" not in answer


def test_the_base_may_be_empty_or_broken(tmp_path):
    (tmp_path / "empty.yaml").write_text("")
    (tmp_path / "broken.yaml").write_text(GOOD.replace("apps/v1", "app/v1"))
    done = check(GOOD, "--base", "empty.yaml", "--base", "broken.yaml", cwd=tmp_path)
    assert (done.status, "Left out an object of the base. broken.yaml" in done.out) == (0, True)


@pytest.mark.parametrize(
    ("age", "warned"), [(timedelta(hours=1), False), (timedelta(days=9), True)]
)
def test_an_old_snapshot_gets_a_warning(tmp_path, age, warned):
    snapshot = json.loads(CLUSTER[-1].read_text())
    snapshot["whypending"]["takenAt"] = (datetime.now(UTC) - age).isoformat()
    (tmp_path / "snapshot.json").write_text(json.dumps(snapshot))
    done = run("check", "-", "-n", "shop", "-f", tmp_path / "snapshot.json", stdin=GOOD.encode())
    assert (done.status, "The snapshot is 9 days old" in done.out) == (0, warned)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["check", BUNDLED / "next-release.yaml", *CLUSTER], 4),
        (["explain", "-o", "json", *CLUSTER], 0),
        (["--help"], 0),
    ],
)
def test_a_reader_that_has_gone_changes_no_status(arguments, status):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as out:
        done = subprocess.run([BIN / "whypending", *arguments], stdout=out, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (status, b"")


def test_the_servers_defaults_are_no_change(lab, tmp_path):
    container = {
        "ports": [{"containerPort": 80}],
        "readinessProbe": {"httpGet": {"port": 80}},
        "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
    }
    spec = anti_affinity("web") | {"volumes": [{"name": "v", "configMap": {"name": "c"}}]}
    manifest = workload(name="web", container=container, spec=spec, requests={"cpu": 0.5})
    lab.create(node("a"))
    lab.create(manifest)
    lab.settle()
    dump = tmp_path / "dump.json"
    dump.write_text(lab.shell("kubectl get nodes,pods,deploy,rs -A -o json"))

    def statuses():
        text = yaml.safe_dump(manifest).encode()
        return [
            run("check", "-", *flags, stdin=text, env=lab.env).status
            for flags in ((), ("-f", dump))
        ]

    assert statuses() == [0, 0]
    container["readinessProbe"]["httpGet"]["path"] = "/ready"
    assert statuses() == [4, 4]


def test_two_environments_in_one_folder_are_refused(tmp_path):
    for name, text in (("prod.yaml", TYPO), ("staging.yaml", GOOD)):
        (tmp_path / name).write_text(text)
    with pytest.raises(BadFile, match=r"differs between .*prod.yaml:\d+ and .*staging.yaml"):
        read_manifests([str(tmp_path)], "shop")


def test_of_two_objects_with_one_name_the_last_counts():
    done = check(f"{TYPO}\n---\n{GOOD}")
    assert (done.status, "The last one counts" in done.out) == (0, True)


def test_a_kind_in_small_letters_is_an_error():
    done = check(GOOD.replace("Deployment", "deployment"))
    assert (done.status, "must be spelled Deployment" in done.err) == (2, True)


def test_a_claim_that_grows_is_not_refused_by_a_snapshot_that_lacks_the_field():
    wanted = {"resources": {"requests": {"storage": "600Gi"}}}
    claim = resource("v1", "PersistentVolumeClaim", "data-kafka-0", "data", spec=wanted)
    released = ROOT / "tests/golden/week/monday.json.gz"

    done = run("check", "-", "-f", released, "-o", "json", stdin=json.dumps(claim).encode())

    found = json.loads(done.out)
    assert found["verdict"] == "unknown" and "gp3 allows that" in found["not_checked"][0]["why"]
