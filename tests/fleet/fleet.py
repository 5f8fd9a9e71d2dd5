"""One bot and two control planes, in each with the rights that the chart gives it there."""

import json
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.deploy.chart import account
from tests.lab import Lab, node
from tests.rollback.stage import GROUP, ROLLBACK, Stage
from tests.slack_standin import Slack

CLUSTERS = "eu=ctx-eu,us=ctx-us"


def merged_kubeconfig(path, **members):
    """Give each member's kubeconfig the context `ctx-NAME`. The first is the current one."""
    merged = {"clusters": [], "users": [], "contexts": []}
    for name, file in members.items():
        for part, (entry,) in ((p, json.loads(Path(file).read_text())[p]) for p in merged):
            merged[part].append(entry | {"name": f"ctx-{name}"})
        merged["contexts"][-1]["context"] |= {"cluster": f"ctx-{name}", "user": f"ctx-{name}"}
    current = {"kind": "Config", "current-context": merged["contexts"][0]["name"]}
    path.write_text(json.dumps(current | merged))
    return str(path)


class Member(Stage):
    """One cluster's part of the stage. What it asks names that cluster."""

    def __init__(self, name, lab, slack, env):
        super().__init__(lab, slack, None, env, channel_prefix=f"C{name.upper()}")
        self.cluster = name

    def add_node(self):
        self.lab.create(node(f"{self.cluster}-1", cpu="16"))


@contextmanager
def two_clusters(own, **settings):
    """Yield `eu`, which keeps the records, and `us`. No bot runs yet."""
    with ExitStack() as stack:
        other = stack.enter_context(Lab(own.version))
        env = stack.enter_context(account(own, rollback=ROLLBACK))
        rights = {key: ROLLBACK[key] for key in ("namespaces", "fluxNamespaces")}
        member = stack.enter_context(account(other, rbacOnly=True, rollback=rights))
        kubeconfig = merged_kubeconfig(
            other.dir / "fleet", eu=env["KUBECONFIG"], us=member["KUBECONFIG"]
        )
        env |= {"KUBECONFIG": kubeconfig, "WHYPENDING_CLUSTERS": CLUSTERS} | settings
        slack = stack.enter_context(Slack())
        slack.groups[GROUP] = []
        yield Member("eu", own, slack, env), Member("us", other, slack, env)
