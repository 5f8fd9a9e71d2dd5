"""A new code fails here until it is in each table that would otherwise pass over it in silence."""

from pathlib import Path

from diagnosis.causes.placing.node_ranking import _DISTANCES
from diagnosis.causes.placing.ranking import EXPLAINERS
from diagnosis.model.codes import Code, Nature, codes_of
from diagnosis.report.summary import _RESTRICTIONS
from diagnosis.templates.fields import Field

DOCS = Path(__file__).parents[2] / "docs"
NEVER_FROM_A_ROLLOUT = {
    Code.NO_NODES, Code.QUEUE, Code.GANG, Code.SCHEDULER_REFUSAL, Code.NOT_SERVING,
    Code.DISRUPTION_BUDGET,
}  # fmt: skip


def test_each_code_that_blocks_a_node_has_an_explainer():
    assert set(EXPLAINERS) == set(Code) - codes_of(Nature.VETO, Nature.OTHER_STAGE)


def test_each_sign_of_a_wrong_node_has_a_distance_and_a_name():
    assert codes_of(Nature.WRONG_NODE) == set(_DISTANCES) <= set(_RESTRICTIONS)


def test_each_code_has_the_fields_that_can_cause_it():
    assert set(Code) - {code for field in Field for code in field.causes} == NEVER_FROM_A_ROLLOUT


def test_each_code_is_documented():
    page = (DOCS / "causes.md").read_text()
    assert [code for code in Code if f"`{code}`" not in page] == []
