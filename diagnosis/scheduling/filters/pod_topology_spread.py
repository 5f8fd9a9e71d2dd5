"""PodTopologySpread: no domain may get more than maxSkew ahead of the emptiest."""

from collections.abc import Iterator

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.topology import spread_domains
from diagnosis.scheduling.blockers import Blocker, NodeCheck, SpreadKeyMissing, SpreadSkew


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    rules = [
        (domains, domains.minimum, domains.lead_allowed(pod))
        for domains in spread_domains(pod, snapshot)
    ]
    if not rules:
        return None

    def check(node: NodeState) -> Iterator[Blocker]:
        for domains, minimum, lead in rules:
            key = domains.rule.topology_key
            domain = node.labels.get(key)
            if domain is None:
                yield SpreadKeyMissing(domains.position, key)
                continue
            count = domains.counts.get(domain, 0)
            if count - minimum > lead:
                yield SpreadSkew(domains.position, domain, count, minimum, key)

    return check
