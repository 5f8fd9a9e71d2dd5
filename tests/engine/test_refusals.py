"""While admission refuses pods by a rule that we cannot run, no new pod is proved."""

import pytest

from tests.engine.scenes import deployment, explain, remedy, verified
from tests.lab.builders import node

WEB = "Deployment/web"


def refused(words, *revisions, **shared):
    objects = deployment(*revisions, **shared)
    message = f'pods "web-h2-x" is forbidden: {words}'
    objects[0]["status"] = {
        "conditions": [{"type": "ReplicaFailure", "status": "True", "message": message}]
    }
    return objects


def rollout(words, before, after):
    """One old pod serves, and a rollback would have to create a second."""
    return refused(words, {"spec": before, "on": ["a"]}, {"spec": after, "on": []}, replicas=2)


@pytest.mark.parametrize(
    "words",
    [
        "the signing webhook has not approved this image",
        'admission webhook "policy.example" denied the request: web has no owner label',
        'admission webhook "policy.example" denied the request: serviceaccount "web" is not listed',
    ],
)
def test_a_changed_value_in_the_refusals_words_proves_nothing(words):
    web = rollout(words, {"serviceAccountName": "front"}, {"serviceAccountName": "web"})
    report = explain(WEB, node("a"), web)
    assert (verified(report), report.rollback.helps) == ([], False)
    assert "may refuse the new pods too" in remedy(report, "rollback").unproved


def test_a_refusal_counts_while_another_pod_is_pending():
    tainted = node("a", taints=["t:NoSchedule"])
    report = explain(WEB, tainted, refused("the webhook is down", {"on": [None]}, replicas=2))
    assert (report.stage, verified(report)) == ("unschedulable", [])
    assert verified(explain(WEB, tainted, deployment({"on": [None]}, replicas=2))) != []


NO_ACCOUNT = 'error looking up service account default/web: serviceaccount "web" not found'


@pytest.mark.parametrize(("before", "helps"), [("front", True), ("web", False)])
def test_a_revision_without_the_missing_account_helps_and_is_still_no_proof(before, helps):
    after = {"serviceAccountName": "web", "nodeSelector": {"kubernetes.io/os": "linux"}}
    report = explain(WEB, node("a"), rollout(NO_ACCOUNT, {"serviceAccountName": before}, after))
    assert (verified(report), report.rollback.helps) == ([], helps)


@pytest.mark.parametrize(
    ("field", "words", "proved"),
    [
        ("priorityClassName", "no PriorityClass with name high was found", True),
        ("runtimeClassName", 'pod rejected: RuntimeClass "high" not found', True),
        ("priorityClassName", "policy.example denied the request: the risk is high", False),
    ],
)
def test_a_missing_class_is_a_refusal_that_the_simulation_can_run(field, words, proved):
    report = explain(WEB, node("a"), rollout(words, {}, {field: "high"}))
    assert report.rollback.verified == proved
