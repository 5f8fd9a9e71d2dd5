"""What the button lists, from two pod templates."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.actions.rollback.changes import template_changes

SECRET = "hunter2"
RUN = {"exec": {"command": [SECRET]}}
A, B = {"name": "A", "value": SECRET}, {"name": "B", "value": SECRET}
SIDECAR = {"name": "proxy", "image": "proxy:1", "env": [A]}


def template(*others, metadata=None, spec=None, **container):
    containers = [{"name": "app", "image": "app:1", **container}, *others]
    return {"metadata": metadata or {}, "spec": {"containers": containers, **(spec or {})}}


CASES = {
    "image": (template(image="app:2"), template(), ["image: app:2 → app:1"]),
    "resources come before env": (
        template(env=[A], resources={"requests": {"memory": "9Gi"}, "limits": {"memory": "9Gi"}}),
        template(env=[A | {"value": "x"}], resources={"requests": {"memory": "1Gi"}}),
        ["memory limit: 9Gi → none", "memory request: 9Gi → 1Gi", "env A: changed"],
    ),
    "env names": (template(env=[A]), template(env=[B]), ["env A: removed", "env B: added"]),
    "env order": (template(env=[A, B]), template(env=[B, A]), ["env order: changed"]),
    "env twice": (template(env=[A | {"value": "x"}, A]), template(env=[A]), ["env A: changed"]),
    "what runs": (
        template(args=[SECRET], command=[SECRET], lifecycle={"preStop": RUN}),
        template(args=["x"], livenessProbe=RUN),
        ["args: changed", "command: removed", "lifecycle: removed", "livenessProbe: added"],
    ),
    "metadata": (
        template(metadata={"labels": {"tier": ""}, "annotations": {"token": SECRET}}),
        template(metadata={"creationTimestamp": None}),
        ['label tier: "" → none', "annotation token: removed"],
    ),
    "volumes": (
        template(spec={"volumes": [{"name": "v", "csi": {"volumeAttributes": {"k": SECRET}}}]}),
        template(spec={"volumes": [{"name": "v", "emptyDir": {}}]}),
        ["volume v: changed"],
    ),
    "containers": (
        template(SIDECAR, args=[SECRET]),
        template(spec={"initContainers": [SIDECAR]}),
        ["args of app: removed", "container proxy: removed", "init container proxy: added"],
    ),
    "pod settings": (
        template(spec={"serviceAccount": "a", "serviceAccountName": "a", "hostNetwork": True}),
        template(spec={"nodeSelector": {"pool": "b"}}),
        ["hostNetwork: true → none", "nodeSelector pool: none → b", "serviceAccountName: a → none"],
    ),
    "fields of a later Kubernetes": (
        template(spec={"newField": SECRET}, resources={"newKind": SECRET}),
        template(otherField=SECRET),
        ["otherField: added", "resources.newKind: removed", "newField: removed"],
    ),
}


@pytest.mark.parametrize(("old", "new", "lines"), CASES.values(), ids=CASES)
def test_each_change_is_one_line(old, new, lines):
    changes = template_changes(old, new)

    assert list(map(str, changes)) == lines
    assert SECRET not in repr(changes)


ENV = st.lists(st.sampled_from([A, B, A | {"value": "x"}]), min_size=1, max_size=3)
CONTAINERS = st.lists(
    st.fixed_dictionaries({"name": st.sampled_from("ab")}, optional={"env": ENV}),
    min_size=1,
    unique_by=lambda container: container["name"],
)


@given(CONTAINERS, CONTAINERS)
def test_the_list_is_empty_only_for_equal_templates(old, new):
    changes = template_changes({"spec": {"containers": old}}, {"spec": {"containers": new}})

    assert bool(changes) == (old != new)
