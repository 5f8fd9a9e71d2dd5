"""Why a workload's pod was never created: a quota, a LimitRange, or other admission."""

from collections.abc import Iterator
from itertools import islice

from diagnosis.causes.explanation import Explanation, NextStep
from diagnosis.causes.situation import Situation
from diagnosis.model.event import Event
from diagnosis.model.meta import condition
from diagnosis.model.pod import PodSpec
from diagnosis.model.quantity import spell
from diagnosis.model.snapshot import Unknowable
from diagnosis.model.workload import Workload
from diagnosis.scheduling.admission.factory import PodFactory
from diagnosis.scheduling.admission.limit_range import OutOfRange, out_of_range
from diagnosis.scheduling.admission.other import evident_refusals
from diagnosis.scheduling.admission.quota import Ledger, OverQuota
from diagnosis.wording import listing, quoted, sentence
from diagnosis.workloads.pods import uncreated, waits_for_readiness

_QUOTA_SIGNS = ("exceeded quota", "failed quota", "status unknown for quota")
_RANGE_SIGNS = ("usage per Container", "usage per Pod", "limit to request ratio per")


def creation_events(situation: Situation) -> list[Event]:
    """A Deployment's failures are recorded on its ReplicaSets."""
    makers = [
        r.source
        for r in reversed(situation.history.revisions)
        if isinstance(r.source, Workload) and r.source.spec.replicas
    ]
    return [
        event
        for maker in (situation.subject, *makers)
        for event in situation.events(maker, "FailedCreate")
    ]


def standing_refusals(situation: Situation) -> list[Explanation]:
    """List why admission refuses the subject's pods now, even if others of them are Pending."""
    workload, pods = situation.workload, situation.pods
    if not workload or waits_for_readiness(workload, pods):
        return []
    lacks_pods = uncreated(situation.snapshot, workload, pods)
    return explain_not_created(situation, workload) if lacks_pods else []


def explain_not_created(situation: Situation, workload: Workload) -> list[Explanation]:
    try:
        spec = situation.factory.make(workload.spec.template, workload.name).spec
    except Unknowable:
        spec = (
            PodFactory(workload, situation.snapshot)
            .make(workload.spec.template, workload.name)
            .spec
        )
    # The condition outlives the events, but only Deployments and ReplicaSets have it.
    failure = condition(workload.status.conditions, "ReplicaFailure")
    said = [failure.message] if failure and failure.status == "True" else []
    said += [event.message for event in creation_events(situation)]
    words = said[0].partition("is forbidden: ")[2] or said[0] if said else ""
    found = [*_limit_ranges(situation, spec), *_quotas(situation, spec)]
    if not words:
        refusals = evident_refusals(spec, situation.namespace, situation.snapshot)
        return found + [Explanation("admission", "", sentence(why)) for why in islice(refusals, 1)]
    code = "admission"
    if any(sign in words for sign in _QUOTA_SIGNS):
        code = "quota"
    elif any(sign in words for sign in _RANGE_SIGNS) or (
        "must be less than or equal to" in words and found
    ):
        code = "limit-range"
    if all(each.code != code for each in found):
        lead = f"The API server refuses its pods: {quoted(words, 400)}."
        describe = situation.kubectl("describe", str(workload.ref))
        found.append(
            Explanation(
                code, "", lead, step=NextStep("Look at the workload", describe, _advice(words))
            )
        )
    return sorted(found, key=lambda each: each.code != code)


def _advice(words: str) -> str:
    if "PodSecurity" in words:
        return (
            "Make the template meet the level. Lowering the level would open the whole namespace."
        )
    return "The controller tries again by itself, with a growing delay, once admission allows it."


def _limit_ranges(situation: Situation, spec: PodSpec) -> Iterator[Explanation]:
    faults = list(out_of_range(spec, situation.namespace, situation.snapshot))
    if faults:
        name = faults[0].limit_range
        step = NextStep(
            f"Look at LimitRange {name}", situation.kubectl("describe", "limitrange", name)
        )
        lead, *more = map(_out_of_range, faults[:3])
        yield Explanation("limit-range", name, lead, more, step)


def _out_of_range(fault: OutOfRange) -> str:
    resource, side = fault.resource, fault.side.removesuffix("s")
    owner = f"container {fault.container}" if fault.container else "the pod"
    has = (
        f"no {resource} {side}"
        if fault.actual is None
        else f"a {resource} {side} of {spell(resource, fault.actual)}"
    )
    has += f" over a request of {spell(resource, fault.request)}" if fault.request else ""
    rule = {
        "max": f"allows at most {spell(resource, fault.bound)}",
        "min": f"requires at least {spell(resource, fault.bound)}",
        "maxLimitRequestRatio": (
            f"allows a limit of at most {fault.bound / 1000:g} times the request"
            " (maxLimitRequestRatio)"
        ),
        "default": f"gives it a default limit of only {spell(resource, fault.bound)}",
    }[fault.rule]
    return sentence(f"{owner} has {has}, and LimitRange {fault.limit_range} {rule}")


def _quotas(situation: Situation, spec: PodSpec) -> Iterator[Explanation]:
    if faults := list(Ledger(situation.namespace, situation.snapshot).refusals(spec)):
        name = faults[0].quota
        command = situation.kubectl("describe", "resourcequota", name)
        step = NextStep(
            f"Look at ResourceQuota {name}",
            command,
            "Free some of the quota, or ask its owner to raise it.",
        )
        lead, *more = map(_over_quota, faults[:3])
        yield Explanation("quota", name, lead, more, step)


def _over_quota(fault: OverQuota) -> str:
    quota, entry = f"ResourceQuota {fault.quota}", fault.entry
    if fault.silent:
        return (
            f"{quota} tracks {entry}, so every container must state it, and {listing(fault.silent)}"
            " does not."
        )
    hard, used, wanted = (spell(entry, each) for each in (fault.hard, fault.used, fault.wanted))
    return f"{quota} limits {entry} to {hard}, with {used} in use, and the next pod needs {wanted}."
