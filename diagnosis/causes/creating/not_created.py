"""Why a workload's pod was never created: a quota, a LimitRange, or other admission."""

import re

from diagnosis.causes.cause import (
    MOST_DESCRIBED,
    Cause,
    Explanation,
    NextStep,
    describe_node,
    in_cluster,
    in_namespace,
)
from diagnosis.causes.creating.rejected import PodsRejected, rejected_pods
from diagnosis.causes.situation import Situation
from diagnosis.model.codes import Code
from diagnosis.model.event import Event
from diagnosis.model.meta import Ref, condition
from diagnosis.model.node import UNREACHABLE
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import spell
from diagnosis.model.workload import Workload
from diagnosis.scheduling.admission.factory import PodFactory
from diagnosis.scheduling.admission.limit_range import OutOfRange
from diagnosis.scheduling.admission.new_claims import stateful_claims
from diagnosis.scheduling.admission.pod_security import ENFORCE, enforced_level
from diagnosis.scheduling.admission.quota import OverQuota, QuotaUsage
from diagnosis.scheduling.admission.refusals import (
    AdmissionFault,
    MissingClass,
    PodSecurityViolation,
    admission_faults,
)
from diagnosis.wording import LONG_QUOTE, fitting, host, listing, quoted, sentence, with_reason
from diagnosis.workloads.state import WorkloadState

# What the API server writes when it refuses for these reasons.
_QUOTA_FRAGMENTS = ("exceeded quota", "failed quota", "status unknown for quota")
_RANGE_FRAGMENTS = ("usage per Container", "usage per Pod", "limit to request ratio per")
_NO_CLASS = {
    "PriorityClass": "no PriorityClass with name {} was found",
    "RuntimeClass": 'pod rejected: RuntimeClass "{}" not found',
}
_POD_SECURITY = re.compile(r'violates PodSecurity "(\w{1,20})[^"]*": ([^(,]*[^(, ])')
_DENIED = re.compile(r'admission webhook "([^"]{1,80})" denied')
_NO_ACCOUNT = re.compile(r'error looking up service account \S+: serviceaccount "(\S+)" not found')


class OutsideLimitRange(Cause, frozen=True):
    CODE = Code.LIMIT_RANGE
    faults: list[OutOfRange]

    @property
    def topic(self) -> str:
        return self.faults[0].limit_range

    def failure(self) -> str:
        refused = "Its pods are refused"
        return fitting(
            f"{refused}. {_out_of_range(self.faults[0])}",
            f"{refused} by LimitRange {self.topic}.",
            f"{refused} by a LimitRange.",
        )

    def explain(self) -> Explanation:
        name = self.faults[0].limit_range
        step = NextStep(f"Look at LimitRange {name}", in_namespace("describe", "limitrange", name))
        lead, *details = map(_out_of_range, self.faults[:MOST_DESCRIBED])
        return Explanation(lead, details, step)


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


class QuotaExceeded(Cause, frozen=True):
    CODE = Code.QUOTA
    faults: list[OverQuota]

    @property
    def topic(self) -> str:
        return self.faults[0].quota

    def failure(self) -> str:
        fault = self.faults[0]
        refused = "Its claim is refused" if fault.claim else "Its pods are refused"
        if fault.unstated:
            why = f"requires every container to set {fault.entry}"
        else:
            amounts = max(fault.hard - fault.used, 0), fault.hard, fault.wanted
            left, hard, wanted = (spell(fault.entry, each) for each in amounts)
            why = f"has {left} of its {hard} {fault.entry} left, and it needs {wanted}"
        return fitting(
            f"{refused}: ResourceQuota {fault.quota} {why}.",
            f"{refused}: a ResourceQuota {why}.",
            f"{refused} by a ResourceQuota.",
        )

    def explain(self) -> Explanation:
        name = self.faults[0].quota
        step = NextStep(
            f"Look at ResourceQuota {name}",
            in_namespace("describe", "resourcequota", name),
            "Free some of the quota, or ask its owner to raise it.",
        )
        lead, *details = map(over_quota, self.faults[:MOST_DESCRIBED])
        return Explanation(lead, details, step)


def over_quota(fault: OverQuota) -> str:
    quota, entry = f"ResourceQuota {fault.quota}", fault.entry
    if fault.unstated:
        return (
            f"{quota} tracks {entry}, so every container must set it, and"
            f" {listing(fault.unstated)} does not."
        )
    hard, used, wanted = (spell(entry, each) for each in (fault.hard, fault.used, fault.wanted))
    needs = f"its claim {fault.claim}" if fault.claim else "the next pod"
    return f"{quota} limits {entry} to {hard}, with {used} in use, and {needs} needs {wanted}."


class PredictedRefusal(Cause, frozen=True):
    """No event is left that says why, but the objects show that admission must refuse."""

    CODE = Code.ADMISSION
    fault: MissingClass | PodSecurityViolation

    def failure(self) -> str:
        what = self.fault.kind if isinstance(self.fault, MissingClass) else ""
        short = f"its {what} does not exist" if what else "they break the PodSecurity level"
        return fitting(
            *(f"Its pods are refused: {e}." for e in (refusal_clause(self.fault), short))
        )

    def explain(self) -> Explanation:
        lead = sentence(refusal_clause(self.fault))
        if isinstance(self.fault, MissingClass):
            return Explanation(lead)
        level = self.fault.level
        return Explanation(lead, step=_meet_level(level), after=[_label_of(level)])


def _label_of(level: str) -> str:
    return f"Its namespace has the label {ENFORCE}={level}."


def _meet_level(level: str) -> NextStep:
    return NextStep(
        f"Change the template to meet the PodSecurity level {level}",
        in_cluster("get", "namespaces", "-L", ENFORCE),
        "If it needs these rights, run it in a namespace that allows them. A lower level would"
        " make this whole namespace less safe.",
    )


def refusal_clause(fault: MissingClass | PodSecurityViolation) -> str:
    if isinstance(fault, MissingClass):
        return f"its {fault.kind} {fault.name} does not exist"
    uses = {
        "hostPath volumes": fault.host_path,
        "hostNetwork": fault.host_network,
        "hostPort": fault.host_port,
    }
    forbidden = listing(what for what, used in uses.items() if used)
    return f"its namespace enforces the PodSecurity level {fault.level}, which forbids {forbidden}"


class QuotedRefusal(Cause, frozen=True):
    """The API server's own words, where no quota or LimitRange gives better numbers."""

    refused_by: Code
    workload: Ref
    error: str
    # Set if the error is the API server's own for something that does not exist.
    missing_class: MissingClass | None = None
    missing_account: str = ""
    # Set if PodSecurity refuses, and it is the namespace's label that asks for this level.
    level: str = ""

    @property
    def code(self) -> Code:
        return self.refused_by

    def failure(self) -> str:
        refused = "Its pods are refused"
        if self.missing_class:
            return PredictedRefusal(self.missing_class).failure()
        if account := self.missing_account:
            names = f"ServiceAccount {account}", "its ServiceAccount"
            return fitting(*(f"{refused}: {each} does not exist." for each in names))
        if level := _POD_SECURITY.search(self.error):
            why = f"{refused}: they break the PodSecurity level {level[1]}"
            return fitting(f"{why} ({level[2]}).", f"{why}.")
        if denial := _DENIED.search(self.error):
            refused += f" by webhook {denial[1]}"
        return with_reason(refused, self.error)

    def explain(self) -> Explanation:
        advice = "Fix what the error describes. The controller then tries again by itself."
        step = NextStep(
            "Look at the workload", in_namespace("describe", str(self.workload)), advice
        )
        lead = f"The API server refuses its pods: {quoted(self.error, LONG_QUOTE)}."
        if broken := _POD_SECURITY.search(self.error):
            label = [_label_of(self.level)] if self.level else []
            return Explanation(lead, step=_meet_level(broken[1]), error=self.error, after=label)
        return Explanation(lead, step=step, error=self.error)


class PredecessorStranded(Cause, frozen=True):
    CODE = Code.NODE_NOT_READY
    kind: str
    pod: str
    node: str

    @property
    def topic(self) -> str:
        return UNREACHABLE

    def failure(self) -> str:
        return "Its old pod is stuck Terminating, so no new one is created."

    def explain(self) -> Explanation:
        lead = (
            f"Pod {self.pod} is stuck Terminating on {host(self.node)}, and the {self.kind}"
            " creates a new one only when it is gone."
        )
        return Explanation(lead, step=describe_node(self.node))


def stranded_predecessor(state: WorkloadState) -> PredecessorStranded | None:
    stranded = state.stranded if state.adapter.stateful or state.recreates else []
    if not stranded:
        return None
    return PredecessorStranded(state.ref.kind, stranded[0].name, stranded[0].spec.node_name)


def creation_events(situation: Situation) -> list[Event]:
    """Each one's newest. A Deployment's failures are recorded on its ReplicaSets."""
    makers = [
        r.source
        for r in reversed(situation.history.revisions)
        if isinstance(r.source, Workload) and r.source.spec.replicas
    ]
    return [
        event
        for maker in (situation.subject, *makers)
        for event in situation.events(maker, "FailedCreate")[:1]
    ]


def current_refusals(situation: Situation) -> list[Cause]:
    """List why admission refuses the subject's pods now, even if others of them are Pending."""
    workload = situation.workload
    if not situation.missing or situation.adapter.waits_for(workload, situation.pods):
        return []
    return why_not_created(situation, workload)


def next_pod(situation: Situation, workload: Workload) -> Pod:
    name = situation.adapter.next_pod_name(workload, situation.pods)
    return PodFactory.of(situation).make(workload.spec.template, name)[0]


def predicted(faults: list[AdmissionFault]) -> list[Cause]:
    found: list[Cause] = []
    if out_of_range := [each for each in faults if isinstance(each, OutOfRange)]:
        found.append(OutsideLimitRange(out_of_range))
    if over := [each for each in faults if isinstance(each, OverQuota)]:
        found.append(QuotaExceeded(over))
    others = [each for each in faults if isinstance(each, MissingClass | PodSecurityViolation)]
    return [*found, *map(PredictedRefusal, others[:1])]


def why_not_created(situation: Situation, workload: Workload) -> list[Cause]:
    snapshot, namespace = situation.snapshot, situation.namespace
    pod, quotas = next_pod(situation, workload), QuotaUsage(namespace, snapshot)
    faults = admission_faults(pod.spec, namespace, snapshot, quotas)
    faults += quotas.claim_refusals(stateful_claims(pod, workload, snapshot))
    found = predicted(faults)
    if not (error := _last_error(situation, workload)):
        return found or [*filter(None, [rejected_pods(situation)])]
    found = [each for each in found if not isinstance(each, PredictedRefusal)]
    code = Code.ADMISSION
    if any(fragment in error for fragment in _QUOTA_FRAGMENTS):
        code = Code.QUOTA
    elif any(fragment in error for fragment in _RANGE_FRAGMENTS) or (
        "must be less than or equal to" in error and found
    ):
        code = Code.LIMIT_RANGE
    if all(each.code is not code for each in found):
        found.append(_quoted(code, workload, error, faults, enforced_level(namespace, snapshot)))
    return sorted(found, key=lambda each: each.code is not code)


def _quoted(
    code: Code, workload: Workload, error: str, faults: list[AdmissionFault], level: str
) -> Cause:
    # Only a whole message counts. A webhook's words may hold any name by chance.
    classes = (f for f in faults if isinstance(f, MissingClass) and f.kind in _NO_CLASS)
    missing = next((c for c in classes if error == _NO_CLASS[c.kind].format(c.name)), None)
    account = _NO_ACCOUNT.fullmatch(error)
    broken = _POD_SECURITY.search(error)
    level = level if broken and broken[1] == level else ""
    return QuotedRefusal(code, workload.ref, error, missing, account[1] if account else "", level)


def is_simulated(refusal: Cause) -> bool:
    """Whether a simulation runs the whole rule behind a refusal, and so can prove that it ends."""
    if isinstance(refusal, PodsRejected):
        return False
    if isinstance(refusal, PredictedRefusal):
        return isinstance(refusal.fault, MissingClass)
    return not isinstance(refusal, QuotedRefusal) or refusal.missing_class is not None


def _last_error(situation: Situation, workload: Workload) -> str:
    event = next(iter(creation_events(situation)), None)
    error = event.message.split("Error creating: ", 1)[-1] if event else ""
    # The condition lasts longer than the events, but it keeps the first error of the series.
    failure = condition(workload.status.conditions, "ReplicaFailure")
    if failure and failure.status == "True":
        since = failure.last_transition_time
        if not (event and event.last_seen and since and event.last_seen > since):
            error = failure.message
    return error.partition("is forbidden: ")[2] or error
