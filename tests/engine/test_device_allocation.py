"""Corners of the search for devices. The plain cases are in filters/test_dynamic_resources.py."""

import pytest

from diagnosis.model.devices import Device
from diagnosis.model.doubts import Unknowable
from diagnosis.model.kinds import from_builtins
from diagnosis.scheduling.blockers import AllocationError, DevicesLacking
from diagnosis.scheduling.devices.allocator import SearchTooLong, allocate
from diagnosis.scheduling.devices.cel import evaluate
from diagnosis.scheduling.devices.claims import unallocated
from tests.engine.devices import DRIVER, LARGE, choice, claim, device, device_class, devices_on
from tests.engine.filters.table import holder, wanting
from tests.engine.scenes import snapshot_of
from tests.lab import node

OWN, MEMORY = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"].memory'
ALL, ADMIN = choice(allocationMode="All"), choice(adminAccess=True)
SAME_NUMA = {"matchAttribute": f"{DRIVER}/numa"}
LACKING = "lacking"


def outcome(*objects, uses=("card",), version="1.34.3"):
    """Return the devices that the pod gets on node a, LACKING, or the kind of error."""
    mentions = [{"name": f"use-{i}", "resourceClaimName": name} for i, name in enumerate(uses)]
    pod = wanting(resourceClaims=mentions)
    snapshot = snapshot_of(pod, node("a"), device_class(), *objects, server_version=f"v{version}")
    host = snapshot.nodes["a"]
    match allocate(unallocated(snapshot.lookup(holder("new")), host, snapshot), host, snapshot):
        case DevicesLacking():
            return LACKING
        case AllocationError(why=why):
            return why
        case picks:
            return [pick.offer.id.name for pick in picks]


def cards(number, **options):
    return devices_on("a", *(device(f"d{i}") for i in range(number)), **options)


@pytest.mark.parametrize(("number", "expected"), [(1, LACKING), (2, ["d0", "d1"])])
def test_a_claim_that_is_named_twice_needs_devices_twice(number, expected):
    assert outcome(cards(number), claim(), uses=["card", "card"]) == expected


def test_an_earlier_claim_yields_to_a_later_one():
    both = devices_on("a", device("big", "40Gi"), device("small"))
    claims = [claim(), claim(choice(LARGE), name="large")]
    assert outcome(both, claims, uses=["card", "large"]) == ["small", "big"]


def test_an_alternative_yields_to_a_later_request():
    assert outcome(cards(2), claim([choice(count=2), choice()], choice())) == ["d0", "d1"]


def test_the_limit_of_32_is_for_each_mention_of_a_claim():
    assert len(outcome(cards(34), claim(choice(count=17)), uses=["card", "card"])) == 34


def test_the_limit_of_32_is_for_all_of_a_claims_requests():
    assert outcome(cards(34), claim(choice(count=17), choice(count=17))) == "too-many"


def test_all_of_more_than_32_is_an_error():
    assert outcome(cards(33), claim(ALL)) == "too-many"


def test_an_alternative_of_more_than_32_is_passed_over():
    assert outcome(cards(33), claim([ALL, choice()])) == ["d0"]


def test_the_first_claims_error_is_the_one_reported():
    claims = [claim(choice(count=33)), claim(ALL, name="all")]
    assert outcome(cards(1, slices=2), claims, uses=["card", "all"]) == "too-many"
    assert outcome(cards(1, slices=2), claims, uses=["all", "card"]) == "updating"


def test_an_incomplete_pool_stops_an_alternative_that_is_not_needed():
    assert outcome(cards(1, slices=2), claim([choice(), ALL])) == "updating"


@pytest.mark.parametrize(("version", "expected"), [("1.34.3", "duplicate"), ("1.35.0", LACKING)])
def test_a_pool_that_lists_a_device_twice(version, expected):
    twice = [cards(1, name=name, slices=2) for name in ("one", "two")]
    assert outcome(twice, claim(), version=version) == expected


def test_an_old_slice_counts_where_no_newer_one_reaches():
    moved = cards(1, name="moved", generation=2)
    moved["spec"]["nodeName"] = "b"
    assert outcome(cards(1), moved, claim()) == ["d0"]


def test_admin_access_shares_a_device_with_another_claim_but_not_within_its_own():
    assert outcome(cards(1), claim(), claim(ADMIN, name="spy"), uses=["card", "spy"]) == ["d0"] * 2
    assert outcome(cards(1), claim(choice(), ADMIN)) == LACKING


@pytest.mark.parametrize(
    ("other", "expected"),
    [({"numa": 1}, ["x", "y"]), ({f"{DRIVER}/numa": 1}, ["x", "y"]), ({"numa": "1"}, LACKING)],
    ids=["the same", "named with its domain", "of another type"],
)
def test_an_attribute_to_match(other, expected):
    pair = devices_on("a", device("x", numa=1), device("y", **other))
    assert outcome(pair, claim(choice(count=2), constraints=[SAME_NUMA])) == expected


@pytest.mark.parametrize(
    ("bound", "expected"), [("r1", LACKING), ("r1/c0", ["x", "y"]), ("r0", ["x", "y"])]
)
def test_a_constraint_binds_only_the_requests_and_alternatives_that_it_names(bound, expected):
    pair = devices_on("a", device("x", numa=0), device("y", numa=1))
    constraint = SAME_NUMA | {"requests": sorted({"r0", bound})}
    assert (
        outcome(pair, claim(choice(), [choice(), choice()], constraints=[constraint])) == expected
    )


def test_a_selector_after_a_false_one_cannot_fail():
    faulty = f"{OWN}.nope == 1"
    assert outcome(cards(1), claim(choice(LARGE, faulty))) == LACKING
    assert outcome(cards(1), claim(choice(faulty, LARGE))) == "no-key"


def test_a_search_with_too_many_combinations_is_given_up():
    with pytest.raises(Unknowable) as raised:
        outcome(cards(24), claim(choice(count=12), choice(count=13)))
    assert raised.value.doubt == SearchTooLong()


CARD = from_builtins(device("d", "40Gi", model="A100-80", firmware={"version": "2.0.0+b5"}), Device)


@pytest.mark.parametrize(
    "expression",
    [
        f'{MEMORY}.sub(quantity("24Gi")) == quantity("16384Mi")',
        f'{MEMORY}.add(quantity("500m")).isGreaterThan({MEMORY})',
        f"{MEMORY}.asApproximateFloat() == 42949672960.0",
        f'{OWN}.firmware == semver("2.0.0+other")',
        'semver("2.0.0-rc.9").isLessThan(semver("2.0.0-rc.10"))',
        f'{OWN}.model.find("[0-9]+") == "100"',
        f'{OWN}.model.find(r"-\\d*") == "-80"',
        f'{OWN}.model.find("H.") == ""',
    ],
)
def test_a_selector_that_holds(expression):
    assert evaluate(expression, DRIVER, CARD)


@pytest.mark.parametrize("pattern", ["(1+)+x", ".*.*.*.*x", "[[:digit:]]", "[9-0]"])
def test_a_search_that_may_be_slow_or_read_differently_is_not_judged(pattern):
    with pytest.raises(Unknowable):
        evaluate(f'{OWN}.model.find("{pattern}") == ""', DRIVER, CARD)
