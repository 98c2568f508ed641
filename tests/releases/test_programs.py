"""A program that follows a release's manual keeps working, except as the changelog says."""

import json
from pathlib import Path

import pytest

from tests.releases import interface, signatures
from tests.releases.breaks import changed_names, changed_signatures, listed_since, read_manual
from tests.support.processes import ROOT
from tests.support.released import COMMITS, LATEST, released_checkout

pytestmark = pytest.mark.database_independent


def record(name):
    return json.loads(Path(__file__).with_name(f"{name}.json").read_text())


def changes_since(version, names, details):
    yield from changed_names(record(version)["interface"], names)
    yield from changed_signatures(record(f"{version}.signatures"), details)


@pytest.mark.parametrize("version", COMMITS)
def test_the_changelog_lists_every_break(version, tmp_path):
    manual = read_manual(released_checkout(tmp_path, version))
    listed = listed_since(version, (ROOT / "CHANGELOG.md").read_text())
    changes = changes_since(version, interface.describe(), signatures.describe())
    assert [each for each in changes if each.breaks(manual) and each.name not in listed] == []


def test_a_change_breaks_only_what_was_documented(tmp_path):
    manual = read_manual(released_checkout(tmp_path))
    names, details = record(LATEST)["interface"], record(f"{LATEST}.signatures")
    del names["jobs.monitor.aget_job"], names["backwave_jobs show"]
    names["routes"].remove("jobs/<int:id>/")
    names["backwave_worker"].remove("--lease")
    details["attributes"]["Suspect"].remove("baseline")
    details["values"]["setting notify"] = "False"
    # These two are in no page.
    names["routes"].remove("jobs/ticks/keep/")
    details["attributes"]["Rate"].remove("with_more")
    changes = changes_since(LATEST, names, details)
    assert {each.name for each in changes if each.breaks(manual)} == {
        *("monitor.aget_job", "backwave_jobs show", "jobs/<id>/"),
        *("--lease", "Suspect.baseline", "NOTIFY"),
    }


def test_only_a_later_break_is_listed_and_not_its_upgrade_step():
    changelog = "## 2.0\n- `gain`\n| `old` is gone. | Use `new`. |\n## 1.0\n| `older` | |\n"
    assert listed_since("1.0", changelog) == {"old"}


@pytest.mark.parametrize(
    ("later", "changes"),
    [
        (lambda a=0, b=1, c=2, *, limit=5, more=None: None, []),
        (lambda a, b=1, *, limit=5, actor: None, [("newly requires actor", "")]),
        (lambda a, b=1, *, limit=6: None, [("had the default 5, and has 6", "limit")]),
        (lambda a, b, *, limit=5: None, [("had the default 1, and has required", "b")]),
        (lambda a, c=2, b=1, *, limit=5: None, [("has moved a parameter", "b")]),
        (lambda a, b=1: None, [("has lost a parameter", "limit")]),
    ],
)
def test_an_addition_is_no_change(later, changes):
    then, now = (
        {"parameters": {"f": signatures.parameters(function)}, "attributes": {}, "values": {}}
        for function in (lambda a, b=1, *, limit=5: None, later)
    )
    assert [(each.what, each.part) for each in changed_signatures(then, now)] == changes
