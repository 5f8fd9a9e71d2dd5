"""Each blocker in a few words."""

from collections.abc import Iterable

from diagnosis.causes.placing.nodes import fault_name
from diagnosis.model.codes import Code
from diagnosis.model.selectors import HOSTNAME, NODE_NAME, ZONE, Requirement
from diagnosis.scheduling import blockers as facts
from diagnosis.scheduling.blockers import Blocker
from diagnosis.wording import host


def short_labels(blockers: Iterable[Blocker]) -> list[str]:
    return list(map(short_label, blockers))


def short_label(blocker: Blocker) -> str:
    """Name a blocker in a few words. Those with one `group_key` get the same words."""
    match blocker:
        case Blocker(code=Code.NODE_CORDONED):
            return "cordoned"
        case facts.Untolerated(taint):
            return f"taint {taint}" if blocker.code is Code.TAINT else fault_name(taint)
        case facts.SelectorMiss(key, wanted):
            return f"no label {key}={wanted}"
        case facts.AffinityMiss(_, (*_, Requirement(key, "In", (node,)))) if key == NODE_NAME:
            return f"not its node, {host(node)}"
        case facts.AffinityMiss(_, missed):
            absent = missed and all(each.operator in ("In", "Exists") for each in missed)
            rule = " and ".join(map(str, missed)) or "its node affinity"
            return f"{'no label' if absent else 'does not match'} {rule}"
        case facts.PortTaken(port):
            return f"port {port} taken"
        case facts.Shortfall(resource):
            return f"not enough {resource}"
        case facts.NotAdvertised(resource):
            return f"no {resource}"
        case facts.NoPodSlot(limit):
            return f"at its limit of {limit} pods"
        case facts.ClaimMissing(claim):
            return f"claim {claim} is missing"
        case facts.ClaimUnbound(claim):
            return f"claim {claim} is unbound"
        case facts.ClaimInUse(name) | facts.DiskInUse(name):
            return f"{name} in use"
        case facts.AttachLimit(_, limit):
            return f"at its limit of {limit} volumes"
        case facts.DriverMissing(driver):
            return f"no driver {driver}"
        case facts.VolumeElsewhere(_, volume):
            return f"cannot reach volume {volume}"
        case facts.NoVolume(claim):
            return f"no volume for claim {claim}"
        case facts.SpreadKeyMissing(key=key):
            return f"no label {key}"
        case facts.SpreadSkew(key=key):
            places = {ZONE: "in this zone", HOSTNAME: "on this node"}
            return f"too many of its pods {places.get(key, f'in this {key}')}"
        case facts.DeviceProblem(claim):
            return f"ResourceClaim {claim} unusable"
        case facts.DevicesLacking(_, request, installed):
            if not request:
                return "its device requests cannot all be met"
            return f"too few {'free' if installed else 'matching'} devices for request {request}"
        case facts.AllocationError():
            return "an error in allocating its devices"
        case facts.FeatureMissing(feature):
            return f"no feature {feature}"
    return blocker.code.replace("-", " ", 1)
