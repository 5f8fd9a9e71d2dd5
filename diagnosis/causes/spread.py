"""Why a topology spread rule refuses: a missing label, or a domain that holds the minimum down."""

from diagnosis.causes.explanation import Explanation, NextStep, Scene
from diagnosis.causes.label_typos import intended_key
from diagnosis.causes.node_table import short_label
from diagnosis.model.topology import Domains, spread_domains
from diagnosis.scheduling.blockers import SpreadKeyMissing, SpreadSkew
from diagnosis.wording import agree, count, listing


def explain_spread(scene: Scene) -> Explanation:
    rules = {domains.position: domains for domains in spread_domains(scene.pod, scene.snapshot)}
    keyless, skewed = scene.hits(SpreadKeyMissing), scene.hits(SpreadSkew)
    told = {hit.rule: _keyless(scene, rules[hit.rule], names) for hit, names in keyless.items()}
    for rule in dict.fromkeys(hit.rule for hit in skewed):
        hits = [hit for hit in skewed if hit.rule == rule]
        told[rule] = f"{_skewed(scene, rules[rule], hits)} {told.get(rule, '')}".strip()
    key = rules[next(iter(told))].rule.topology_key
    command = scene.situation.kubectl("get", "nodes", "-L", key, namespaced=False)
    lead, *more = told.values()
    return Explanation(scene.code, key, lead, more, NextStep(f"See each node's {key}", command))


def _keyless(scene: Scene, domains: Domains, names: list[str]) -> str:
    key = domains.rule.topology_key
    needs = f"Its topology spread over {key} needs that label on the node"
    if any(key in node.labels for node in scene.snapshot.nodes.values()):
        return f"{needs}, and {listing(names, 2)} {agree(len(names), 'lacks', 'lack')} it."
    near = intended_key(key, scene.snapshot)
    return f"{needs}, and no node has it." + (f" They do have {near}." if near else "")


def _skewed(scene: Scene, domains: Domains, hits: list[SpreadSkew]) -> str:
    rule, counts = domains.rule, domains.counts
    full = listing((f"{hit.domain} has {hit.count}" for hit in hits), 2)
    rule_text = f"Its topology spread over {rule.topology_key} allows a skew of {rule.max_skew}"
    if len(counts) < (rule.min_domains or 1):
        domains_text = f"there {agree(len(counts), 'is', 'are')} {count(len(counts), 'domain')}"
        return (
            f"{rule_text}. minDomains is {rule.min_domains} and {domains_text}, so the minimum"
            f" counts as 0, while {full}."
        )
    lowest = sorted(domain for domain, pods in counts.items() if pods == domains.minimum)
    held = (
        f"{listing(lowest, 2)} {agree(len(lowest), 'holds', 'hold')} the minimum at"
        f" {domains.minimum}"
    )
    there = {name for name, domain in domains.by_node.items() if domain in lowest}
    nearest = next(each.name for each in scene.verdicts.standings if each.name in there)
    blockers = [each for each in scene.verdicts.blockers[nearest] if each.code != scene.code]
    if not blockers:
        return f"{rule_text}: {held}, while {full}."
    place = "there" if nearest in lowest else f"there, as on {nearest}"
    why = listing(short_label(each, scene.pod) for each in blockers)
    return f"{rule_text}: {held}, and the pod cannot go {place} ({why}). Elsewhere {full}."
