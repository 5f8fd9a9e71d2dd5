"""`whypending serve` as a real process, between a lab and the Slack stand-in."""

import json
import os
import sys
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.lab import free_port, plain_client, wait_for
from tests.lab.forks import Forked
from tests.lab.servers import Servers
from tests.slack_standin import APP_TOKEN, BOT_TOKEN, SIGNING_SECRET

ALERT_TOKEN = "alert-token"
ALERT_CHANNEL = "CALERTS"
PROGRAM = Path(sys.executable).with_name("whypending")


def alert(status="firing", alertname="KubePodNotReady", **labels):
    return {"status": status, "labels": {"alertname": alertname, **labels}, "annotations": {}}


class Bot:
    """`with Bot(slack, lab.kubeconfig, WHYPENDING_CLUSTER="prod") as bot:` waits until ready.

    Both transports and the webhook are on. A setting of None is left unset.
    """

    # Benchmarks leave this off: they measure the installed program, and not a fork or a variant.
    in_tests = False

    def __init__(self, slack, kubeconfig, *, ready=True, true_start=False, **settings):
        self.slack = slack
        self._forks = self.in_tests and not true_start
        self._probe = "/readyz" if ready else "/healthz"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = plain_client(base_url=self.url, timeout=30)
        inherited = {k: v for k, v in os.environ.items() if k in ("PATH", "HOME", "PYTHONPATH")}
        chosen = {
            "KUBECONFIG": kubeconfig,
            "SLACK_API_URL": slack.api_url,
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SLACK_SIGNING_SECRET": SIGNING_SECRET,
            "WHYPENDING_PORT": self.port,
            "WHYPENDING_ALERT_TOKEN": ALERT_TOKEN,
            "WHYPENDING_CHANNEL": ALERT_CHANNEL,
        } | settings
        self.env = inherited | {k: str(v) for k, v in chosen.items() if v is not None}
        self.process = None
        self._servers = Servers()
        self._log = self._servers.dir / "bot.log"

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, error_type=Exception, *_):
        self.kill()
        if error_type or "PYTEST_CURRENT_TEST" in os.environ:
            print(self.output[-20_000:])  # pytest shows this only for a test that fails
        self.http.close()
        self._servers.close()

    def start(self):
        """Start, or start again after `kill` or `terminate`."""
        sockets = set(self.slack.sockets)
        if self._forks:
            output = {"stdout": self._log, "stderr": self._log}
            self.process = Forked(self._servers, ["serve"], self.env, **output)
        else:
            program = [sys.executable, "-m", "tests.lab.patient"] if self.in_tests else [PROGRAM]
            self.process = self._servers.spawn("bot", [*program, "serve"], self.env)
        wait_for("the bot", lambda: self.status(self._probe) == 200, 120)
        if "SLACK_APP_TOKEN" in self.env:
            wait_for("the bot's socket", lambda: set(self.slack.sockets) - sockets)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(60)

    def status(self, path):
        assert self.process.poll() is None, f"the bot exited:\n{self.output}"
        try:
            return self.http.get(path).status_code
        except httpx.TransportError:
            return None

    def webhook(self, *alerts, channel=None, cluster=None, token=ALERT_TOKEN, **fields):
        query = {"channel": channel, "cluster": cluster}
        return self.http.post(
            "/alertmanager",
            json={"version": "4", "status": "firing", "alerts": alerts, **fields},
            params={name: value for name, value in query.items() if value},
            headers={"Authorization": f"Bearer {token}"},
        )

    def metric(self, name, **labels):
        """Return the sum of the samples of `whypending_NAME` that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"whypending_{name}" and labels.items() <= sample.labels.items()
        )

    @property
    def leads(self):
        return self.metric("lease_held") == 1

    @property
    def output(self):
        return self._log.read_text()

    def logs(self, **fields):
        """Return the log entries that have these fields."""
        entries = [json.loads(line) for line in self.output.split("\n")[:-1]]
        return [entry for entry in entries if fields.items() <= entry.items()]
