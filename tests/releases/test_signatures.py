"""A program written against a release finds the same attributes, defaults and URL names."""

import json
from pathlib import Path

import pytest

from tests.releases import signatures

pytestmark = pytest.mark.database_independent

RELEASES = sorted(Path(__file__).parent.glob("*[0-9].json"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_that_a_release_promised_has_changed(release):
    then = json.loads(release.with_suffix(".signatures.json").read_text())
    assert list(signatures.find_breaks(then, signatures.describe())) == []


def described(function):
    return {"parameters": {"f": signatures.parameters(function)}, "attributes": {}, "values": {}}


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda a=0, b=1, c=2, *, limit=5, more=None: None, []),
        (lambda a, b=1, *, limit=5, actor: None, ["f: actor is newly required"]),
        (lambda a, b=1, *, limit=6: None, ["f: the default of limit was 5 and is 6"]),
        (lambda a, b, *, limit=5: None, ["f: the default of b was 1 and is required"]),
        (lambda a, c=2, b=1, *, limit=5: None, ["f: b has moved"]),
        (lambda a, b=1: None, ["f: limit is gone"]),
    ],
)
def test_the_check_tells_an_addition_from_a_break(later, breaks):
    then = described(lambda a, b=1, *, limit=5: None)
    assert list(signatures.find_breaks(then, described(later))) == breaks


def test_the_check_covers_instance_attributes_result_types_and_url_names():
    then, now = signatures.describe(), signatures.describe()
    now["attributes"]["JobContext"].remove("cancelled")
    now["attributes"]["Sidebar"].remove("total")
    now["attributes"]["Suspect"].remove("baseline")
    del now["values"]["url backwave:jobs"]
    assert list(signatures.find_breaks(then, now)) == [
        "JobContext.cancelled is gone",
        "Sidebar.total is gone",
        "Suspect.baseline is gone",
        "url backwave:jobs was jobs/ and is gone",
    ]
