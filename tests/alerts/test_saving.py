"""Saving views and alerts: from Python, the API and the command line."""

from datetime import timedelta

import pytest
from django.core.checks import run_checks
from django.core.management import CommandError
from django.utils import timezone

from jobs import monitor, operations
from jobs.alerts import named
from jobs.alerts.rule import InvalidRule, as_typed, parse_rule
from jobs.operations import ActionRefused
from tests.alerts.conftest import alert, check, fail
from tests.api.conftest import api_client  # noqa: F401
from tests.management.conftest import run  # noqa: F401

pytestmark = pytest.mark.django_db


def actions():
    return [(entry.action, entry.detail) for entry in reversed(monitor.list_audit())]


def test_a_view_keeps_relative_times_and_each_change_is_audited_once():
    for changes in (True, False):
        assert (
            operations.save_view(" EU ", "?tag.region=eu&finished_since=-24h&before=7") == changes
        )
    [view] = monitor.list_views()
    assert (view.name, view.page, view.filter) == (
        "EU",
        "jobs",
        "tag.region=eu&finished_since=-24h",
    )
    operations.save_view("Slow", "by=queue", page="timings")
    with pytest.raises(ActionRefused, match="Another view"):
        operations.rename_view("EU", "Slow")
    assert operations.rename_view("EU", "Europe")
    assert [operations.delete_view("Europe") for _ in range(2)] == [True, False]
    assert actions()[2:] == [("rename_view", "“EU” to “Europe”"), ("delete_view", "“Europe”")]
    assert monitor.list_audit()[-1].query.finished_since is None


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"filter": "tenant=42"}, "write tag.tenant=42"),
        ({"filter": "https://example.com/ops/jobs/?label=a"}, "after its question mark"),
        ({"filter": "label=" + "a" * 50_000}, "over 40,000 characters"),
        ({"page": "nowhere"}, "page is one of"),
        ({"name": " "}, "cannot be empty"),
        ({"name": "a\nb"}, "line break"),
    ],
)
def test_a_view_that_cannot_work_is_refused(arguments, reason):
    with pytest.raises(ActionRefused, match=reason):
        operations.save_view(**{"name": "a"} | arguments)
    assert monitor.list_views() == actions() == []


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"filter": "labl=a"}, "Did you mean label=a"),
        ({"filter": "finished_since=-1h"}, "window set finished_since"),
        ({"filter": "state=succeeded"}, "in the state succeeded"),
        ({"filter": "&".join(f"label={n}" for n in range(20)), "per": "k"}, "at most 19 tags"),
        ({"channel": "opz"}, "has no “opz”. It has ops"),
        ({"measure": "failures"}, "one of dead_letters"),
        ({"window": timedelta(days=400)}, "one second to 31 days"),
        ({"window": timedelta(0)}, "one second to 31 days"),
        ({"window": 600}, "length of time"),
        ({"above": -1}, "whole number"),
        ({"above": float("nan"), "measure": "failure_rate"}, "0.05 for 5%"),
        ({"above": 5, "measure": "failure_rate"}, "0.05 for 5%"),
        ({"above": 30, "measure": "run_p95"}, "length of time"),
        ({"per": ""}, "cannot be empty"),
        ({"min_jobs": 0}, "min_jobs"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_with_the_reason(configure, rule, reason):
    configure(ALERT_CHANNELS={"ops": {"email": ["ops@example.com"]}})
    with pytest.raises(ActionRefused, match=reason):
        alert(**rule)
    assert monitor.list_alerts() == actions() == []


def test_past_the_limit_only_existing_ones_can_be_saved(monkeypatch):
    monkeypatch.setattr(named, "MAX_SAVED", 1)
    assert (alert(), alert(), alert(above=3)) == (True, False, True)
    with pytest.raises(ActionRefused, match="limit"):
        alert("b")
    assert [each.above for each in monitor.list_alerts()] == [3]


@pytest.mark.database_independent
@pytest.mark.parametrize(
    ("measure", "typed", "above"),
    [
        ("failure_rate", " 2,5 % ", 0.025),
        ("failure_rate", ".07", 0.07),
        ("failure_rate", "5", None),
        ("Dead-Letters", "1,000", 1000),
        ("dead_letters", "1.5", None),
        ("run_p95", "1m 0.5s", timedelta(seconds=60.5)),
        ("oldest_wait", "300", None),
    ],
)
def test_thresholds_as_people_type_them(measure, typed, above):
    if above is None:
        with pytest.raises(InvalidRule, match="above"):
            parse_rule({"measure": measure, "above": typed})
        return
    for text in (typed, as_typed(above)):
        assert parse_rule({"measure": measure, "above": text})["above"] == above


@pytest.mark.parametrize(
    ("channel", "found"),
    [
        ({"email": "ops@example.com"}, "W007"),
        ({"email": []}, "E001"),
        ({"slack": "token"}, "E001"),
        ({"apprise": "nosuch://token"}, "E009"),
    ],
)
def test_the_checks_name_a_faulty_channel_and_not_its_address(configure, channel, found):
    configure(ALERT_CHANNELS={"ops": channel})
    first = min(run_checks(tags=["backwave"]), key=lambda message: message.id)
    assert (first.id, "token" in str(first)) == (f"backwave.{found}", False)


def test_the_api(api_client):  # noqa: F811
    viewer, manager = api_client("view_job"), api_client("view_job", "manage_alerts")
    rule = {"name": "a/b", "measure": "failure_rate", "above": 0.05, "per": "tenant", "min_jobs": 1}
    view = {"name": "a/b", "filter": "label=x"}
    for url, body in (("/ops/api/alerts/", rule), ("/ops/api/views/", view)):
        assert viewer.post(url, body, "application/json").status_code == 403
        assert viewer.delete(f"{url}?name=a/b").status_code == 403
        assert manager.post(url, body, "application/json").json() == {"changed": True}
    fail(1), check()
    [found] = viewer.get("/ops/api/alerts/").json()["results"]
    assert (found["above"], found["window"], found["firing"]) == ("5%", "10 min", ["42"])
    again = {name: found[name] for name in (*rule, "window", "filter", "channel")}
    assert manager.post("/ops/api/alerts/", again, "application/json").json() == {"changed": False}
    refused = manager.post("/ops/api/alerts/", rule | {"window": "1y"}, "application/json")
    assert [*refused.json()["parameters"]] == ["window"]
    assert viewer.get("/ops/api/views/").json()["results"][0]["filter"] == "label=x"
    for url in ("/ops/api/alerts/", "/ops/api/views/"):
        assert manager.delete(f"{url}?name=a/b").json() == {"changed": True}
        assert viewer.get(url).json() == {"results": []}


def test_the_command_line(run):  # noqa: F811
    run("backwave_views", "save", "EU", "--filter", "tag.region=eu", "--page", "timings")
    run("backwave_views", "rename", "EU", "Europe")
    assert run("backwave_views", "list").splitlines()[1].split() == [
        "Europe",
        "timings",
        "tag.region=eu",
    ]
    assert run("backwave_views", "delete", "Europe", "--json") == {"changed": True}
    run(
        "backwave_alerts",
        "save",
        "a",
        "--measure",
        "dead_letters",
        "--window",
        "1h",
        "--actor",
        "ann",
    )
    fail(1), check()
    run("backwave_alerts", "silence", "a", "2h")
    assert "firing (1), silenced  more than 0 dead letters in 1 h" in run("backwave_alerts", "list")
    assert monitor.list_alerts()[0].silenced_until > timezone.now() + timedelta(minutes=119)
    with pytest.raises(CommandError, match="--min-jobs: “x” is not a whole number"):
        run("backwave_alerts", "save", "a", "--measure", "dead_letters", "--min-jobs", "x")
    assert run("backwave_alerts", "delete", "a") == "Deleted.\n"
    assert run("backwave_alerts", "list", "--json") == {"results": []}
