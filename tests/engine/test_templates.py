"""How two pod templates differ. tests/scheduler checks the normal form against the API server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagnosis import Template, changes, differences, fingerprint, from_builtins, starts_a_rollout
from diagnosis.model.pod import PREFERRED
from tests.engine.templates import RICH, TEMPLATE, leaves, with_leaf

SECRET = "hunter2"
RUN = {"exec": {"command": [SECRET]}}
A, B = {"name": "A", "value": SECRET}, {"name": "B", "value": SECRET}
SIDECAR = {"name": "proxy", "image": "proxy:1", "env": [A]}


def template(*others, metadata=None, spec=None, **container):
    containers = [{"name": "app", "image": "app:1", **container}, *others]
    return {"metadata": metadata or {}, "spec": {"containers": containers, **(spec or {})}}


CASES = {
    "image": (template(image="app:2"), template(), ["image: tag 2 → 1"]),
    "resources come before env": (
        template(env=[A], resources={"requests": {"memory": "9Gi"}, "limits": {"memory": "9Gi"}}),
        template(env=[A | {"value": "x"}], resources={"requests": {"memory": "1Gi"}}),
        ["memory request: 9Gi → 1Gi", "memory limit: 9Gi → none", "env A: changed"],
    ),
    "env names": (template(env=[A]), template(env=[B]), ["env A: removed", "env B: added"]),
    "env order": (template(env=[A, B]), template(env=[B, A]), ["order of env: changed"]),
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
        [
            "image of proxy: proxy:1 → none",
            "image of proxy: none → proxy:1",
            "args of app: removed",
            "container proxy: removed",
            "init container proxy: added",
        ],
    ),
    "pod settings": (
        template(spec={"serviceAccount": "a", "serviceAccountName": "a", "hostNetwork": True}),
        template(spec={"nodeSelector": {"pool": "b"}}),
        ["nodeSelector pool: none → b", "hostNetwork: true → none", "serviceAccountName: a → none"],
    ),
    "fields of a later Kubernetes": (
        template(spec={"newField": SECRET}, resources={"newKind": SECRET}),
        template(otherField=SECRET),
        ["otherField: added", "resources.newKind: removed", "newField: removed"],
    ),
}


@pytest.mark.parametrize(("old", "new", "lines"), CASES.values(), ids=CASES)
def test_each_change_is_one_line(old, new, lines):
    found = changes(old, new)

    assert list(map(str, found)) == lines
    assert SECRET not in repr(found)


ENV = st.lists(st.sampled_from([A, B, A | {"value": "x"}]), min_size=1, max_size=3)
CONTAINERS = st.lists(
    st.fixed_dictionaries({"name": st.sampled_from("ab")}, optional={"env": ENV}),
    min_size=1,
    unique_by=lambda container: container["name"],
)


@given(CONTAINERS, CONTAINERS)
def test_the_list_is_empty_only_for_equal_templates(old, new):
    found = changes({"spec": {"containers": old}}, {"spec": {"containers": new}})

    assert bool(found) == (old != new)


def assert_seen(old, new):
    assert changes(old, new) and changes(new, old)
    assert fingerprint(old) != fingerprint(new)
    assert starts_a_rollout(new, old) and list(differences(old, new, TEMPLATE))


@pytest.mark.parametrize("path", leaves(RICH), ids=lambda path: ".".join(map(str, path)))
def test_the_loss_of_any_leaf_is_seen(path):
    assert_seen(RICH, with_leaf(RICH, path, None))


@pytest.mark.parametrize("step", [1, 10**6])
@pytest.mark.parametrize("path", leaves(RICH), ids=lambda path: ".".join(map(str, path)))
def test_a_change_to_any_leaf_is_seen(path, step):
    def another(value):
        if isinstance(value, bool):
            return not value
        return value + step if isinstance(value, int) else f"{step}{value}"

    changed = with_leaf(RICH, path, another)

    assert_seen(RICH, changed)
    slim = [from_builtins(each, Template) for each in (RICH, changed)]
    # Slim templates are compared without the content of preferences.
    assert bool(changes(*slim)) == (slim[0] != slim[1] and PREFERRED not in path)


KEYS = st.text("xyz", min_size=1, max_size=2)
SCALARS = st.one_of(st.booleans(), st.integers(0, 2), KEYS)


@given(st.lists(KEYS, min_size=1, max_size=3), SCALARS, st.booleans())
def test_a_field_of_a_later_kubernetes_is_seen_even_if_it_is_false(keys, value, in_container):
    for key in reversed(keys):
        value = {key: value}

    assert_seen(template(), template(**value) if in_container else template(spec=value))


def test_a_digest_is_made_of_paths_and_values():
    assert fingerprint(template(resources={"requests": {"cpu": "0.5"}})) == {
        '["spec", "containers", "app", "name"]': '"app"',
        '["spec", "containers", "app", "image"]': '"app:1"',
        '["spec", "containers", "app", "resources", "requests", "cpu"]': "500",
        '["spec", "containers", "[order]"]': '["app"]',
    }


@pytest.mark.parametrize("key", ["securityContext", "lifecycle"])
def test_an_empty_mapping_is_a_change_and_filling_it_is_only_one(key):
    assert_seen(template(), template(**{key: {}}))
    assert len(changes(template(**{key: {}}), template(**{key: {"a": 1}}))) == 1
