"""What the release stored opens whole. No servers are needed."""

import json

import pytest

from tests.promises import surface
from tests.promises.product import reopened_record, reopened_snapshot
from tests.promises.released import KEY, LABEL, SNAPSHOT, load, lost

RECORDS, FINDINGS = load("records"), load("snapshot-findings")


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_loses_no_value(name):
    text, kind = RECORDS[name]["data"][KEY], RECORDS[name]["metadata"]["labels"][LABEL]
    assert lost(json.loads(text), reopened_record(kind, text)) == {}


def by_identity(objects):
    return {
        f"{o['kind']} {o['metadata'].get('namespace')} {o['metadata']['name']}": o for o in objects
    }


def test_the_snapshot_loses_no_value():
    assert (
        lost(by_identity(load("snapshot")["items"]), by_identity(reopened_snapshot(SNAPSHOT))) == {}
    )


@pytest.mark.parametrize("target", FINDINGS)
def test_the_snapshot_gives_the_same_findings(target):
    assert lost(FINDINGS[target], surface.facts_of(surface.explain(target))) == {}
