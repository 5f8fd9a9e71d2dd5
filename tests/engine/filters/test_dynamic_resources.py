from diagnosis.scheduling import blockers
from tests.engine.filters.table import (
    FITS,
    Case,
    deleting,
    each_of,
    named,
    wanting,
)
from tests.engine.scenes import owned
from tests.lab import node, resource

API = "resource.k8s.io/v1"
GPU_CLASS = resource(API, "DeviceClass", "gpu")
ON_B = {"nodeSelector": {"nodeSelectorTerms": [named("b")]}}


def claiming(*names):
    return wanting(resourceClaims=[{"name": name, "resourceClaimName": name} for name in names])


def from_template(*statuses):
    pod = wanting(resourceClaims=[{"name": "device", "resourceClaimTemplateName": "template"}])
    pod["status"] = {"resourceClaimStatuses": [{"name": "device", **each} for each in statuses]}
    return pod


def device_claim(name="card", request=None, namespace="default", **status):
    requests = [{"name": "one"} | (request or {"exactly": {"deviceClassName": "gpu"}})]
    spec = {"devices": {"requests": requests}}
    return resource(API, "ResourceClaim", name, namespace, spec=spec, status=status)


def problem(why, device_class="", name="card"):
    return [blockers.DeviceProblem(name, why, device_class)]


NEW = claiming("card")
GENERATED_CARD = from_template({"resourceClaimName": "card"})
EITHER = {"firstAvailable": [{"name": kind, "deviceClassName": kind} for kind in ("gpu", "tpu")]}
CASES = {
    "no claims": Case(wanting(), unread=["ResourceClaim"], expect=FITS),
    "a missing claim": Case(NEW, expect=problem("absent")),
    "a claim in another namespace": Case(
        NEW, device_claim(namespace="other"), expect=problem("absent")
    ),
    "a claim that is being deleted": Case(
        NEW, deleting(device_claim(allocation={})), expect=problem("deleting")
    ),
    "a template's claim is yet to be made": Case(
        from_template(), expect=problem("not-generated", name="template")
    ),
    "a template needs no claim": Case(from_template({}), expect=FITS),
    "a template's claim is the pod's": Case(
        GENERATED_CARD, owned(device_claim(allocation={}), wanting()), expect=FITS
    ),
    "a template's claim is not the pod's": Case(
        GENERATED_CARD, device_claim(allocation={}), expect=problem("foreign")
    ),
    "devices that every node reaches": Case(NEW, device_claim(allocation={}), expect=FITS),
    "devices on one node": Case(
        NEW,
        node("a"),
        node("b"),
        device_claim(allocation=ON_B),
        expect={"a": problem("elsewhere"), "b": FITS},
    ),
    "a missing class": Case(NEW, device_claim(), expect=problem("no-class", "gpu")),
    "every alternative's class must exist": Case(
        NEW, GPU_CLASS, device_claim(request=EITHER), expect=problem("no-class", "tpu")
    ),
    "free devices are not searched for": Case(
        NEW, GPU_CLASS, device_claim(), expect=FITS, unchecked=True
    ),
    "no search is needed when another claim fails": Case(
        claiming("card", "gone"), GPU_CLASS, device_claim(), expect=problem("absent", name="gone")
    ),
    "an allocated claim still blocks beside one that is not": Case(
        claiming("card", "more"),
        node("a"),
        node("b"),
        GPU_CLASS,
        device_claim(allocation=ON_B),
        device_claim("more"),
        expect={"a": problem("elsewhere"), "b": FITS},
        unchecked=True,
    ),
    "claims were not read": Case(NEW, unread=["ResourceClaim"], expect=FITS, unchecked=True),
    "classes were not read": Case(
        NEW, device_claim(), unread=["DeviceClass"], expect=FITS, unchecked=True
    ),
}


@each_of(CASES)
def test_dynamic_resources(case):
    assert case.outcome("DynamicResources") == case.expected
