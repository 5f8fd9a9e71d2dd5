from diagnosis.scheduling.blockers import FeatureMissing
from tests.engine.filters.table import FITS, Case, each_of, wanting
from tests.engine.scenes import pending
from tests.lab import node

RESTART = "RestartAllContainersOnContainerExits"
RESTARTS = pending("new", container={"restartPolicyRules": [{"action": "RestartAllContainers"}]})
DECLARING = node("b")
DECLARING["status"]["declaredFeatures"] = [RESTART]
ONLY_B = {"a": [FeatureMissing(RESTART)], "b": FITS}
CASES = {
    "no feature is used": Case(wanting(), version="1.36.0", expect=FITS),
    "one node declares it": Case(RESTARTS, node("a"), DECLARING, version="1.36.0", expect=ONLY_B),
    "the gate is off on 1.35": Case(RESTARTS, version="1.35.2", expect=FITS),
    "the gate is on, on 1.35": Case(
        RESTARTS, node("a"), DECLARING, version="1.35.2", expect=ONLY_B
    ),
    "a rule that restarts one container": Case(
        pending("new", container={"restartPolicyRules": [{"action": "Restart"}]}),
        version="1.36.0",
        expect=FITS,
    ),
    "the host's network in a user namespace": Case(
        wanting(hostNetwork=True, hostUsers=False),
        version="1.37.0",
        expect=[FeatureMissing("UserNamespacesHostNetworkSupport")],
    ),
}


@each_of(CASES)
def test_node_declared_features(case):
    assert case.outcome("NodeDeclaredFeatures") == case.expected
