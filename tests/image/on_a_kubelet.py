"""The image and the chart on a real kubelet: `make test-image`. Its name keeps it from `make test`.

The node has no network plugin, so the chart's pod is given `hostNetwork`, and there is one replica.
Its network has only a loopback device, where proxies lead to the API server and Slack's stand-in.
"""

from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from tests.deploy.chart import NAMESPACE, pod_spec, render
from tests.image.build import Builder, publish
from tests.lab import Lab, SlowProxy, Unavailable, namespace, resource, workload
from tests.lab.builders import FROZEN
from tests.lab.programs import debian_files
from tests.lab.real_node import RealNode
from tests.rollback.stage import ON_CALL, Thread
from tests.slack_standin import APP_TOKEN, BOT_TOKEN, Slack

pytestmark = pytest.mark.timeout(1800)

CHANNEL, IMAGE = "C1", "whypending"
# Pods with this annotation are left to the real kubelet.
REAL = {FROZEN: "true"}


class Installed:
    def __init__(self, lab, node, slack):
        self.lab, self.node, self.slack = lab, node, slack
        node.inside.write("bin/ctr", (debian_files("containerd") / "usr/bin/ctr").read_bytes())

    def install(self):
        lab = self.lab
        repository, _, tag = self.node.registry.image(IMAGE).rpartition(":")
        addresses = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(lab.port),
            "SLACK_API_URL": self.slack.api_url,
        }
        objects = render(
            image={"repository": repository, "tag": tag}, replicas=1, podAnnotations=REAL,
            channel=CHANNEL, watchAfter="1s", rollback={"users": [ON_CALL], "namespaces": ["shop"]},
            policy={"never": [{"kinds": ["scale"]}]},
            extraEnv=[{"name": name, "value": value} for name, value in addresses.items()],
        )  # fmt: skip
        pod_spec(objects).update(hostNetwork=True, dnsPolicy="Default")
        tokens = {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}
        secret = resource("v1", "Secret", "whypending", NAMESPACE, stringData=tokens)
        # As Helm does, make the Deployment last.
        objects.sort(key=lambda each: each["kind"] == "Deployment")
        for obj in (namespace(NAMESPACE), namespace("shop"), secret, *objects):
            lab.create(obj)
        self.wait_for("a ready bot", lambda: self.container.get("ready"))
        self.wait_for("the bot's socket", lambda: self.slack.sockets)

    @property
    def container(self):
        """The status of the bot's, once it has one."""
        pods = self.lab.pods(NAMESPACE)
        return next((c for pod in pods for c in pod["status"].get("containerStatuses", ())), {})

    def wait_for(self, what, condition):
        try:
            return self.node.wait_for(what, condition, 300)
        except TimeoutError as error:
            events = self.lab.shell("kubectl get events -A")
            log = self._output(f"cat /var/log/pods/{NAMESPACE}_*/*/*.log || true")
            raise AssertionError(f"{error}\n{events}\n{log[-4000:]}") from None

    def execute(self, command):
        """As `kubectl exec` would, which needs the kubelet to have a port. Its status must be 0."""
        id_ = self.container["containerID"].removeprefix("containerd://")
        return self._output(f"ctr -n k8s.io tasks exec --exec-id=test {id_} {command}")

    def _output(self, command):
        output = self.node.inside.dir / "output"
        self.node.inside.shell(f"({command}) >{output} 2>&1 || {{ cat {output} >&2; exit 1; }}")
        return output.read_text()


@pytest.fixture(scope="module")
def bot(request):
    with ExitStack() as stack:
        try:
            builder = stack.enter_context(Builder())
            lab = stack.enter_context(Lab(request.config.getoption("--kubernetes")))
            slack = stack.enter_context(Slack())
            node = stack.enter_context(RealNode(lab))
            base, which = builder.base()
        except Unavailable as error:
            # Whoever asks for this test wants it run, so a skip would mislead.
            pytest.exit(f"cannot test the image: {error}", returncode=2)
        print(f"\nThe base is {which}.", flush=True)
        *_, ours = publish(builder.build(base), node.registry, IMAGE)
        port = urlsplit(slack.url).port
        stack.enter_context(node.inside.move_in(SlowProxy(port), port))
        installed = Installed(lab, node, slack)
        installed.install()
        added = installed.execute("du -sm /opt/whypending").split()[0]
        print(f"The image adds {added} MiB to it, or {ours / 2**20:.0f} MiB compressed.")
        yield installed


def test_it_runs_as_a_user_who_can_change_nothing_in_the_image(bot):
    assert bot.execute("id -u") == "65532\n"
    with pytest.raises(RuntimeError, match="Read-only file system"):
        bot.execute("touch /tmp/file")


def test_doctor_passes_and_its_sample_thread_answers_a_press(bot):
    said = bot.execute("whypending doctor --post-sample C2")

    assert all(line.startswith("ok ") for line in said.splitlines()), said
    assert "It may roll back in shop." in said and "Slack accepts the blocks" in said
    (head,) = bot.slack.heads("C2")
    click = bot.slack.click(head, head.buttons[0]["action_id"])
    bot.wait_for("an answer", lambda: "This is a sample" in click.text)


def test_a_bad_rollout_gets_a_thread_and_is_rolled_back(bot):
    lab, slack, image = bot.lab, bot.slack, bot.node.registry.image
    spec = {"hostNetwork": True, "dnsPolicy": "Default", "terminationGracePeriodSeconds": 0}
    web = workload(name="web", namespace="shop", image=image("busybox"), spec=spec)
    web["spec"]["template"]["metadata"]["annotations"] = REAL

    def runs():
        pods = lab.pods("shop")
        found = [(each["status"]["phase"], each["spec"]["containers"][0]["image"]) for each in pods]
        return found == [("Running", image("busybox"))]

    lab.create(web)
    bot.wait_for("the first revision", runs)
    lab.shell(f"kubectl -n shop set image deployment/web app={image('absent')}")

    (offer,) = bot.wait_for("the rollback button", lambda: slack.with_button("rollback"))
    (head,) = (each for each in slack.heads(CHANNEL) if each.ts == offer.thread_ts)
    thread = Thread(slack, head)
    assert "shop/web" in head.text and "absent:1" in thread.text
    slack.click(offer, "rollback", user=ON_CALL)

    bot.wait_for("the rollback", runs)
    bot.wait_for("the thread's end", lambda: "rolled back revision 2" in thread.text)
    bot.wait_for("the first message's edit", lambda: "recovered" in head.text)
    assert bot.container["restartCount"] == 0
