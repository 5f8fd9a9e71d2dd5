"""Why a topology spread rule refuses: a missing label, or a domain that keeps the minimum low."""

from msgspec import Struct

from diagnosis.causes.cause import Cause, Explanation, NextStep, in_cluster
from diagnosis.causes.placing.blocked_nodes import Blockage, for_all_alike
from diagnosis.causes.placing.blocker_labels import short_labels
from diagnosis.causes.placing.label_typos import MissingKey, domain_name, missing_key
from diagnosis.model.codes import Code
from diagnosis.model.pod import Pod, Spread
from diagnosis.model.selectors import HOSTNAME, ZONE
from diagnosis.model.topology import Domains, spread_domains
from diagnosis.scheduling.blockers import Blocker, SpreadKeyMissing, SpreadSkew
from diagnosis.wording import agree, count, fitting, host, hosts, joined, listing


class Skew(Struct, frozen=True):
    rule: Spread
    domains: int
    too_full: list[SpreadSkew]
    emptiest: list[str]
    # The best node in the emptiest domains, and what else keeps the pod from it.
    node: str
    blockers: list[Blocker]

    @property
    def message(self) -> str:
        rule, emptiest = self.rule, self.emptiest
        noun = domain_name(rule.topology_key)
        full = listing(
            (f"{noun} {host(each.domain)} has {each.count}" for each in self.too_full), 2
        )
        allows = f"Its topology spread over {rule.topology_key} allows a skew of {rule.max_skew}"
        if self.domains < (rule.min_domains or 1):
            there_are = f"there {agree(self.domains, 'is', 'are')} {count(self.domains, 'domain')}"
            return (
                f"{allows}. minDomains is {rule.min_domains} and {there_are}, so the minimum counts"
                f" as 0, while {full}."
            )
        lowest = (
            f"{agree(len(emptiest), noun, f'{noun}s')} {hosts(emptiest, 2)}"
            f" {agree(len(emptiest), 'has', 'have')} the fewest pods ({self.too_full[0].minimum})"
        )
        if not self.blockers:
            return f"{allows}: {lowest}, while {full}."
        place = "there" if self.node in emptiest else f"there, for example to {host(self.node)}"
        why = listing(short_labels(self.blockers))
        return f"{allows}: {lowest}, and the pod cannot go {place} ({why}). Elsewhere, {full}."


class UnmetSpread(Struct, frozen=True):
    topology_key: str
    skew: Skew | None
    missing_key: MissingKey | None

    @property
    def message(self) -> str:
        needs = f"Its topology spread over {self.topology_key} needs that label on the node"
        return joined(
            self.skew.message if self.skew else "",
            f"{needs}, and {self.missing_key.clause('it')}" if self.missing_key else "",
        )


class Allowed(Struct, frozen=True):
    """The domains that one rule lets the pod into."""

    key: str
    domains: list[str]

    @property
    def first(self) -> str:
        key, name = self.key, host(self.domains[0])
        return f"{domain_name(key)} {name}" if key in (ZONE, HOSTNAME) else f"{key}={name}"


class SpreadViolated(Cause, frozen=True):
    CODE = Code.TOPOLOGY_SPREAD
    rules: list[UnmetSpread]
    # Set if there are two, and no node is where both allow.
    disjoint: list[Allowed] = []

    @property
    def topic(self) -> str:
        return self.rules[0].topology_key

    def failure(self) -> str:
        first = self.rules[0]
        if self.disjoint:
            plain = "No node meets both of its spread rules."
            if any(len(each.domains) > 1 for each in self.disjoint):
                return plain
            places = " and ".join(each.first for each in self.disjoint)
            sent = f"Its two spread rules send it to {places}, and no node is in both."
            return fitting(sent, plain)
        if not first.skew:
            why = "which its nodes do not have."
            forms = f"the label {first.topology_key}", "a label"
            return fitting(*(f"Its topology spread needs {each}, {why}" for each in forms))
        place, emptiest = domain_name(first.topology_key), first.skew.emptiest
        why = f"Its topology spread forbids each {place} that has room."
        blocked = (
            f"Its topology spread sends it to {place} {hosts(emptiest, 1)}, where it cannot run."
        )
        return fitting(blocked if first.skew.blockers else why, why)

    def explain(self) -> Explanation:
        keys = [*dict.fromkeys(each.topology_key for each in self.rules)]
        labels = in_cluster("get", "nodes", "-L", ",".join(keys))
        step = NextStep(f"See each node's {listing(keys)}", labels)
        lead, *details = (each.message for each in self.rules)
        return Explanation(lead, details, step)


@for_all_alike
def unmet_spread(blocked: Blockage) -> SpreadViolated:
    snapshot, skewed = blocked.snapshot, blocked.by(SpreadSkew)
    domains = {each.position: each for each in spread_domains(blocked.pod, snapshot)}
    keyless = {each.rule: names for each, names in blocked.by(SpreadKeyMissing).items()}
    rules = []
    for index in dict.fromkeys([*keyless, *(each.rule for each in skewed)]):
        key = domains[index].rule.topology_key
        too_full = [each for each in skewed if each.rule == index]
        skew = _skew(blocked, domains[index], too_full) if too_full else None
        missing = missing_key(key, keyless[index], snapshot) if index in keyless else None
        rules.append(UnmetSpread(key, skew, missing))
    return SpreadViolated(rules, _disjoint(rules, [*domains.values()], blocked.pod))


def _disjoint(rules: list[UnmetSpread], domains: list[Domains], pod: Pod) -> list[Allowed]:
    # Where something else keeps it from an emptiest domain, that is the cause.
    only_skewed = [each for each in rules if each.skew and not each.skew.blockers]
    if not len(only_skewed) == len(rules) == len(domains) == 2:
        return []
    allowed, nodes = [], []
    for each in domains:
        most = each.minimum + each.lead_allowed(pod)
        names = {domain for domain, pods in each.counts.items() if pods <= most}
        allowed.append(Allowed(each.rule.topology_key, sorted(names)))
        nodes.append({node for node, domain in each.by_node.items() if domain in names})
    return allowed if all(nodes) and not nodes[0] & nodes[1] else []


def _skew(blocked: Blockage, domains: Domains, too_full: list[SpreadSkew]) -> Skew:
    minimum, verdicts = domains.minimum, blocked.verdicts
    emptiest = {domain for domain, pods in domains.counts.items() if pods == minimum}
    node = next((r.name for r in verdicts.ranks if domains.by_node.get(r.name) in emptiest), "")
    blockers = [each for each in verdicts.blockers.get(node, ()) if each.code is not blocked.code]
    return Skew(domains.rule, len(domains.counts), too_full, sorted(emptiest), node, blockers)
