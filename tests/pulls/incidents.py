"""Apps of each kind in a real Gitea, which a real Argo CD deploys."""

from dataclasses import dataclass

from tests.lab import wait_for
from tests.lab.gitea import OWNER
from tests.rollback.stage import BAD, GOOD, ON_CALL, shop_workload

MANIFEST = """\
# Owned by the shop team.
apiVersion: apps/v1
kind: {kind}
metadata:
  name: {name}
spec:
  replicas: 1
  selector:
    matchLabels: {{app: {name}}}
  template:
    metadata:
      labels: {{app: {name}}}
    spec:
      containers:
        - name: app
          image: {image}
          resources:{resources}
"""
REQUESTS = """
            requests:
              cpu: '{cpu}'   # Measured in the load test.
"""
VALUES = '# For production.\nresources:\n  requests:\n    cpu: "{cpu}" # Measured.\n'


def manifest(name, cpu, kind="Deployment", image="shop:1"):
    resources = REQUESTS.format(cpu=cpu).rstrip()
    return MANIFEST.format(name=name, kind=kind, image=image, resources=resources)


def chart(name):
    resources = " {{- toYaml .Values.resources | nindent 12 }}"
    template = MANIFEST.format(name=name, kind="Deployment", image="shop:1", resources=resources)
    return {
        "chart/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
        "chart/values.yaml": VALUES.format(cpu=GOOD) + "cache:\n  resources: {}\n",
        "chart/templates/app.yaml": template,
    }


def overlay(name, cpu):
    patch = (
        f"apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}}}\n"
        "spec:\n  template:\n    spec:\n      containers:\n        - name: app\n"
        f"          resources:{REQUESTS.format(cpu=cpu)}"
    )
    return {
        "base/kustomization.yaml": "resources: [app.yaml]\n",
        "base/app.yaml": manifest(name, GOOD),
        "prod/kustomization.yaml": "resources: [../base]\npatches:\n  - path: size.yaml\n",
        "prod/size.yaml": patch,
    }


def changed_lines(pull):
    lines = pull["diff"].split("\n")
    return [each for each in lines if each[:1] in "+-" and each[:3] not in ("+++", "---", "")]


@dataclass
class Incident:
    """An app that has its own repository, of the same name."""

    stage: object
    argo: object
    forge: object
    name: str
    kind: str = "Deployment"

    def __post_init__(self):
        self.forge.create_repo(self.name)
        self.workload = shop_workload(self.name, GOOD, self.kind)
        self.apps = []

    def source(self, path=None, repo=None, **more):
        url = f"{self.forge.url}/{OWNER}/{repo or self.name}.git"
        return {"repoURL": url, "targetRevision": "main"} | ({"path": path} if path else {}) | more

    def commit(self, files, message="Change", **options):
        return self.forge.commit(self.name, files, message, **options)

    def add_app(self, name=None, **spec):
        self.apps.append(
            self.argo.lab.create(self.argo.application(name or self.name, "shop", **spec))
        )

    def born_stuck(self, files, **spec):
        self.commit(files)
        self.add_app(**spec)
        return self.ask()

    def broken_by(self, good, bad, **spec):
        self.commit(good)
        self.add_app(**spec)
        self.stage.wait_until_running(self.workload)
        self.bad_commit = self.deploy(bad, "Give it more CPU, fixes #1 @lab")
        self.stage.wait_until_stuck(self.workload, BAD)

    def deploy(self, files, message="Change"):
        commit = self.commit(files, message)
        self.argo.wait_until_deployed(self.apps[0], commit)
        return commit

    def ask(self):
        self.stage.wait_until_stuck(self.workload, BAD)
        self.thread = self.stage.ask(self.workload)
        return self.thread

    def button(self, *, undo=False):
        """Return the last message with such a button, and the button's action ID."""

        def find():
            return [
                (message, each["action_id"])
                for message in self.stage.slack.replies(self.thread.head)
                for each in reversed(message.buttons)
                if each["action_id"].startswith("pull_request")
                and ("undo" in each["text"]["text"]) == undo
            ]

        try:
            return wait_for("a pull request button", find)[-1 if undo else 0]
        except TimeoutError:
            raise AssertionError(self.thread.text) from None

    def click(self, *, undo=False, user=ON_CALL, **options):
        return self.stage.slack.click(*self.button(undo=undo), user=user, **options)

    def opened(self, repo=None):
        self.thread.wait_for("is open for", "I did not open it")
        assert "is open for" in self.thread.text, self.thread.text
        (pull,) = self.forge.pulls(repo or self.name)
        return pull

    def not_opened(self):
        """Return the reason, once it is sure that nothing is left in the repository."""
        self.thread.wait_for("is open for", "I did not open it")
        assert (self.forge.branches(self.name), self.forge.pulls(self.name)) == (["main"], [])
        return self.thread.text.partition("I did not open it. ")[2]

    def not_offered(self):
        """Return the reason that there is no button."""
        self.thread.wait_for("No pull request button")
        replies = self.stage.slack.replies(self.thread.head)
        assert not [b for m in replies for b in m.buttons if "pull_request" in b["action_id"]]
        return self.thread.text.partition("No pull request button. ")[2]

    def merge_and_run(self, pull, style="merge"):
        repo = pull["base"]["repo"]["name"]
        self.forge.merge(repo, pull["number"], style)
        self.thread.wait_for("The fix is in Git")
        self.stage.wait_until_running(self.workload)
        assert self.forge.branches(repo) == ["main"]

    def remove(self):
        for each in (*self.apps, self.workload):
            if self.stage.lab.exists(each):
                self.stage.lab.delete(each)
