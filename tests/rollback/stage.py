"""Two replicas of the bot, with the chart's ServiceAccount alone, and a person in Slack."""

import copy
import itertools
import json
import sys
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from bot.state.store import KEY, LABEL
from tests.bot.api_proxy import RefusingProxy
from tests.bot.process import Bot, alert
from tests.deploy.chart import NAMESPACE, account
from tests.lab import node, scheduling_message, wait_for, workload
from tests.slack_standin import Slack

ON_CALL, STRANGER, GROUP = "U1", "U9", "S1"
GOOD, BAD = "100m", "50"
WHYPENDING = Path(sys.executable).with_name("whypending")
# The node has room for one such pod, and not for the second that a restart adds.
MOST_OF_THE_NODE = "9"
SECRET_SETTINGS = {"env": [{"name": "JAVA_OPTS", "value": "hunter2"}], "args": ["--hunter2"]}
ROLLBACK = {
    "users": [ON_CALL],
    "groups": [GROUP],
    "namespaces": ["shop"],
    "fluxNamespaces": ["flux-system"],
}


def shop_workload(name, cpu, kind="Deployment", **options):
    return workload(kind, name=name, namespace="shop", requests={"cpu": cpu}, **options)


@contextmanager
def staged(lab, **settings):
    with ExitStack() as stack:
        env = stack.enter_context(account(lab, rollback=ROLLBACK)) | settings
        api = stack.enter_context(RefusingProxy(lab, env["KUBECONFIG"]))
        lab.create(node("a", cpu="16"))
        slack = stack.enter_context(Slack())
        slack.groups[GROUP] = []
        stage = Stage(lab, slack, api, env | {"KUBECONFIG": str(api.kubeconfig)})
        # Two forks would share a hash seed, and so agree on what true replicas might not.
        stage.bots = [stack.enter_context(stage.bot(true_start=each)) for each in (False, True)]
        yield stage


class Stage:
    # Its name in a fleet.
    cluster = None

    def __init__(self, lab, slack, api, env, channel_prefix="C"):
        self.lab, self.slack, self.api, self._env = lab, slack, api, env
        self._channels = (f"{channel_prefix}{number}" for number in itertools.count(100))

    def bot(self, **settings):
        return Bot(self.slack, self._env["KUBECONFIG"], **self._env | settings)

    def pods(self, obj):
        name, namespace = obj["metadata"]["name"], obj["metadata"]["namespace"]
        return self.lab.list("v1", "Pod", namespace, labelSelector=f"app={name}")

    def cpu(self, obj):
        (container,) = self.lab.get(obj)["spec"]["template"]["spec"]["containers"]
        return container["resources"]["requests"]["cpu"]

    def wait_until_running(self, obj):
        def running():
            wanted = [("Running", self.cpu(obj))] * self.lab.get(obj)["spec"].get("replicas", 1)
            return self._observed(obj) and self._states(obj) == wanted

        wait_for("running pods", lambda: self.lab.exists(obj) and running())

    def _observed(self, obj):
        current = self.lab.get(obj)
        return current["status"].get("observedGeneration") == current["metadata"]["generation"]

    def _states(self, obj):
        return [
            (pod["status"]["phase"], pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
            for pod in self.pods(obj)
        ]

    def wait_until_stuck(self, obj, cpu=BAD):
        wait_for("a Pending pod", lambda: ("Pending", cpu) in self._states(obj))
        wait_for("a refusal", lambda: any(map(scheduling_message, self.pods(obj))))

    def images(self, obj):
        """Return the image of each running pod, and of each other one."""
        found = [
            (p["status"]["phase"], p["spec"]["containers"][0]["image"]) for p in self.pods(obj)
        ]
        running = sorted(image for phase, image in found if phase == "Running")
        return running, sorted(image for phase, image in found if phase != "Running")

    def wait_for_image(self, obj, image, replicas):
        """Wait until it has just these pods, all running."""
        try:
            wait_for(image, lambda: self.images(obj) == ([image] * replicas, []))
        except TimeoutError:
            raise AssertionError(self.images(obj)) from None

    def wait_for_a_failed_pull(self, obj, image):
        def failed(pod):
            return pod["spec"]["containers"][0]["image"] == image and "BackOff" in str(
                pod["status"]
            )

        wait_for("a failed pull", lambda: any(map(failed, self.pods(obj))))
        self.lab.settle()

    def deploy(self, obj, cpu, **fields):
        container = obj["spec"]["template"]["spec"]["containers"][0]
        changed = container | {"resources": {"requests": {"cpu": cpu}}} | fields
        self.lab.patch(obj, {"spec": {"template": {"spec": {"containers": [changed]}}}})

    def broken(self, name, kind="Deployment", *, metadata=None, first=GOOD, also=None, **options):
        """Return a workload whose first revision ran, and whose second cannot be scheduled.

        `also` holds more container fields that the second revision sets.
        """
        obj = shop_workload(name, first, kind, **options)
        obj["metadata"] |= metadata or {}
        self.lab.create(obj)
        if first == GOOD:
            self.wait_until_running(obj)
        else:
            self.wait_until_stuck(obj, first)
        self.deploy(obj, BAD, **also or {})
        self.wait_until_stuck(obj)
        return obj

    @contextmanager
    def restarted(self, obj):
        """Leave a large Deployment stuck in `kubectl rollout restart`, and delete it afterwards."""
        self.wait_until_running(obj)
        self.lab.shell(f"kubectl -n shop rollout restart deployment/{obj['metadata']['name']}")
        self.wait_until_stuck(obj, MOST_OF_THE_NODE)
        try:
            yield
        finally:
            self.lab.delete(obj)

    def ask(self, obj, *, by_alert=False, in_fleet=True):
        """Open a thread in a channel of its own, and wait for the word on rollback."""
        channel, kind = next(self._channels), obj["kind"].lower()
        name, namespace = obj["metadata"]["name"], obj["metadata"]["namespace"]
        wait_for("its controller", lambda: self._observed(obj))
        if by_alert:
            firing = alert(namespace=namespace, **{kind: name})
            self.bots[0].webhook(firing, channel=channel).raise_for_status()
        else:
            where = f" --cluster {self.cluster}" if self.cluster and in_fleet else ""
            self.slack.command(f"{kind}/{name} -n {namespace}{where}", channel=channel)
        (head,) = wait_for("a thread", lambda: self.slack.heads(channel))
        thread = Thread(self.slack, head)
        wait_for(
            "the whole answer", lambda: "*Evidence*" in thread.text or self._has_explained(channel)
        )
        thread.offer = thread.latest("rollback")
        return thread

    def _has_explained(self, channel):
        """Where there is no evidence, only the record shows that nothing will follow."""
        found = self.lab.list("v1", "ConfigMap", NAMESPACE, labelSelector=f"{LABEL}=incident")
        records = (json.loads(each["data"][KEY]) for each in found)
        return any(
            r["channel"] == channel and r.get("told", {}).get("explained_at") for r in records
        )

    def events(self, obj):
        name, namespace = obj["metadata"]["name"], obj["metadata"]["namespace"]
        selector = f"involvedObject.name={name},source=whypending"
        found = self.lab.list("v1", "Event", namespace, fieldSelector=selector)
        found.sort(key=lambda event: int(event["metadata"]["resourceVersion"]))
        return [(event["reason"], event["message"]) for event in found]

    def record(self, obj):
        """Return the ConfigMap that holds the workload's rollback, if there is one."""
        found = self.lab.list("v1", "ConfigMap", NAMESPACE, labelSelector=f"{LABEL}=rollback")
        name = obj["metadata"]["name"]
        return next((c for c in found if json.loads(c["data"][KEY])["workload"][2] == name), None)

    def age(self, obj, span):
        """Move the workload's rollback into the past, rather than wait."""

        def rewritten():
            stored = self.record(obj)
            record = json.loads(stored["data"][KEY])
            for field in ("since", "started_at"):
                record[field] = (datetime.fromisoformat(record[field]) - span).isoformat()
            stored["data"][KEY] = json.dumps(record)
            return self.lab.api.put(self.lab.path(stored), json=stored).is_success

        wait_for("an older record", rewritten)


class Thread:
    def __init__(self, slack, head):
        self.slack, self.head = slack, head

    @property
    def text(self):
        return self.slack.thread_text(self.head)

    def wait_for(self, *phrases):
        try:
            wait_for(" or ".join(phrases), lambda: any(each in self.text for each in phrases))
        except TimeoutError as error:
            raise AssertionError(f"{error}, in:\n{self.text}") from None

    @property
    def dialog(self):
        return self.offer.button("rollback")["confirm"]["text"]["text"]

    @property
    def commands(self):
        return [line for reply in self.slack.replies(self.head) for line in reply.code_blocks]

    def latest(self, action):
        """Return the last message with this button, as a phone that never refreshes shows it."""
        found = [m for m in self.slack.replies(self.head) if m.button(action)]
        return copy.copy(found[-1]) if found else None

    def click(self, action="rollback", **options):
        message = self.offer if action == "rollback" else self.latest(action)
        assert message, self.text
        return self.slack.click(message, action, **{"user": ON_CALL} | options)

    def refused(self, action="rollback", **options):
        """Click, and return what the person alone is told."""
        click = self.click(action, **options)
        (response,) = wait_for("a refusal", lambda: click.responses)
        assert response.ephemeral and response.thread_ts == self.head.ts
        return response.text
