from diagnosis.scheduling import blockers
from tests.engine.filters.table import (
    FITS,
    Case,
    deleting,
    each_of,
    finished,
    holder,
    nominated,
    wanting,
)
from tests.engine.scenes import pending, running
from tests.lab import node


def container(name, *numbers, **port):
    ports = [{"containerPort": number, "hostPort": number, **port} for number in numbers]
    return {"name": name, "image": "app", "ports": ports}


def listening(*numbers, **port):
    return {"containers": [container("app", *numbers or [80], **port)]}


def old(spec, name="old", on="a", namespace="default"):
    return running(name, on, namespace, spec=spec)


def taken(port=80, protocol="TCP", by=("old",)):
    return blockers.PortTaken(port, protocol, holder(*by))


def addresses(ours, theirs, expect):
    return Case(wanting(**listening(hostIP=ours)), old(listening(hostIP=theirs)), expect=expect)


HTTP = listening(80)
NEW = wanting(**HTTP)
INIT = {"initContainers": [container("init", 80)]}
SIDECAR = {"initContainers": [container("proxy", 80) | {"restartPolicy": "Always"}]}
CASES = {
    "a port is taken on one node only": Case(
        NEW, node("a"), node("b"), old(HTTP), expect={"a": [taken()], "b": FITS}
    ),
    "container ports reserve nothing": Case(
        wanting(**listening(hostPort=0)), old(listening(hostPort=0)), expect=FITS
    ),
    "another port": Case(NEW, old(listening(81)), expect=FITS),
    "another protocol": Case(NEW, old(listening(protocol="UDP")), expect=FITS),
    "TCP is the default": Case(NEW, old(listening(protocol="TCP")), expect=[taken()]),
    "both use UDP": Case(
        wanting(**listening(protocol="UDP")),
        old(listening(protocol="UDP")),
        expect=[taken(80, "UDP")],
    ),
    "the same address": addresses("10.0.0.1", "10.0.0.1", [taken()]),
    "another address": addresses("10.0.0.1", "10.0.0.2", FITS),
    "the pod wants every address": addresses("0.0.0.0", "10.0.0.2", [taken()]),
    "the holder has every address": addresses("10.0.0.1", "0.0.0.0", [taken()]),
    "no address means every address": addresses("10.0.0.1", "", [taken()]),
    ":: is no wildcard": addresses("::", "fd00::1", FITS),
    "each taken port is listed": Case(
        wanting(**listening(80, 81, 82)), old(listening(80, 82)), expect=[taken(80), taken(82)]
    ),
    "of several holders, the first by name": Case(
        NEW,
        old(listening(hostIP="10.0.0.1"), "z"),
        old(listening(hostIP="10.0.0.2")),
        expect=[taken()],
    ),
    "a holder in another namespace": Case(
        NEW, old(HTTP, namespace="other"), expect=[taken(by=("old", "other"))]
    ),
    "a terminating pod still holds it": Case(NEW, deleting(old(HTTP)), expect=[taken()]),
    "a finished pod holds nothing": Case(NEW, finished(old(HTTP)), expect=FITS),
    "the pod's init container does not count": Case(wanting(**INIT), old(HTTP), expect=FITS),
    "the holder's init container does not count": Case(NEW, old(INIT), expect=FITS),
    "the pod's sidecar counts in 1.34": Case(
        wanting(**SIDECAR), old(HTTP), version="1.34.0", expect=[taken()]
    ),
    "the holder's sidecar counts in 1.34": Case(NEW, old(SIDECAR), expect=[taken()]),
    "the pod's sidecar does not count in 1.33": Case(
        wanting(**SIDECAR), old(HTTP), version="1.33.0", expect=FITS
    ),
    "the holder's sidecar does not count in 1.33": Case(
        NEW, old(SIDECAR), version="1.33.0", expect=FITS
    ),
    "a container counts in 1.33": Case(NEW, old(HTTP), version="1.33.0", expect=[taken()]),
    "a nominated pod holds it": Case(
        NEW, nominated(pending("old", spec=HTTP), "a"), expect=[taken()]
    ),
    "a nominated pod of lower priority does not": Case(
        NEW, nominated(pending("old", spec=HTTP), "a", -1), expect=FITS
    ),
}


@each_of(CASES)
def test_node_ports(case):
    assert case.outcome("NodePorts") == case.expected
