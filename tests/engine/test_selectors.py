import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagnosis.model.pod import Pod
from diagnosis.model.selectors import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    Taint,
    Toleration,
)
from tests.engine.scenes import running, snapshot_of
from tests.lab.builders import node

keys, values = st.sampled_from("abc"), st.sampled_from(["x", "y", "", "7"])
labels = st.dictionaries(keys, values)
value_lists = st.lists(values, min_size=1, max_size=2).map(tuple)
requirements = st.builds(
    Requirement, keys, st.sampled_from(["In", "NotIn"]), value_lists
) | st.builds(Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"]))
selectors = st.builds(LabelSelector, labels, st.lists(requirements, max_size=2).map(tuple))
OPPOSITE = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


@given(requirements, st.none() | values)
def test_exactly_one_of_an_operator_and_its_opposite_holds(requirement, value):
    opposite = Requirement(requirement.key, OPPOSITE[requirement.operator], requirement.values)
    assert requirement.accepts(value) != opposite.accepts(value)


@given(labels, labels)
def test_match_labels_is_a_subset_test(wanted, actual):
    assert LabelSelector(wanted).matches(actual) == (wanted.items() <= actual.items())


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**63 - 1))
def test_gt_and_lt_compare_as_numbers(actual, bound):
    assert Requirement("a", "Gt", (str(bound),)).accepts(str(actual)) == (actual > bound)
    assert Requirement("a", "Lt", (str(bound),)).accepts(str(actual)) == (actual < bound)


@pytest.mark.parametrize("value", ["40Gi", "1.5", " 9", "1_0", "", str(2**63), None])
def test_gt_refuses_what_is_no_int64(value):
    assert not Requirement("a", "Gt", ("1",)).accepts(value)


@given(st.lists(st.lists(requirements, max_size=2), max_size=3), labels)
def test_terms_are_ored_and_an_empty_one_matches_nothing(terms, actual):
    selector = NodeSelector(tuple(NodeSelectorTerm(tuple(term)) for term in terms))
    expected = any(term and LabelSelector({}, tuple(term)).matches(actual) for term in terms)
    assert selector.matches(actual, "n") == expected


@given(st.lists(labels, max_size=5), labels, selectors)
def test_the_label_index_finds_what_a_scan_finds_and_old_snapshots_stay(all_labels, new, selector):
    def names(snapshot):
        found = sorted(each.name for each in snapshot.occupants("default", selector))
        assert found == sorted(p.name for p in snapshot.all(Pod) if selector.matches(p.labels))
        return found

    pods = [running(f"p{i}", "a", labels=each) for i, each in enumerate(all_labels)]
    before = snapshot_of(node("a"), pods)
    expected = names(before)
    relabelled = snapshot_of(running("p0", "a", labels=new)).all(Pod)
    names(before.updated(relabelled, [each.ref for each in before.all(Pod)[1:2]]))
    assert names(before) == expected


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        (Toleration("k", "", "5"), True),
        (Toleration("k", "Equal", "6"), False),
        (Toleration("k", "Exists", "", "NoExecute"), False),
        (Toleration("", "Exists"), True),
        (Toleration("k", "Gt", "4"), True),
        (Toleration("k", "Lt", "4"), False),
    ],
)
def test_tolerations(toleration, tolerated):
    assert toleration.tolerates(Taint("k", "5", "NoSchedule")) == tolerated
