"""backwave_scan_tags and backwave_redact_tags."""

import random

import pytest
from django.core.management import CommandError
from django.db import connection

from jobs import JobQuery, JobTag, JobTagPredicate, monitor, operations
from jobs.index import maintenance
from jobs.models import Tag
from jobs.operations import moving, redaction, scanning
from jobs.operations.personal import kinds
from tests.support.rows import make_job

ANN, BOB, CARD = "ann+shop@example.com", "bob@example.org", "4111 1111 1111 1111"


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(scanning, "PAGE", 2)
    monkeypatch.setattr(redaction, "PAGE", 2)
    monkeypatch.setattr(moving, "SIZE", 2)


def tagged(key, value):
    return JobQuery(tag_predicates=[JobTagPredicate(key, value)])


def tables_holding(text):
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names(cursor):
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            if text in repr(cursor.fetchall()).lower():
                found.add(table)
    return found


def long_ids():
    """Sixteen digits that begin as a card's do. Some pass its check by chance."""
    chance = random.Random(4)
    ids = [str(chance.randrange(4 * 10**15, 5 * 10**15)) for _ in range(40)]
    assert any(kinds("order", id) for id in ids)
    return [("order", id) for id in ids]


def test_a_scan_names_keys_and_prints_no_value(run):
    make_job(tags=[("user", ANN), ("user", "17"), ("tenant", "42"), *long_ids()])
    second = make_job(tags=[("user", ANN), ("user", BOB), ("pay", CARD)])
    third = make_job(labels=["+14155550132", "billing"], tags={BOB: "1"})

    assert [tuple(row.values()) for row in run("backwave_scan_tags", "--json")["results"]] == [
        ("user", "email", 2, 3, second),
        (None, "email", 1, 1, third),
        ("", "phone", 1, 1, third),
        ("pay", "card", 1, 1, second),
    ]
    text = run("backwave_scan_tags")
    assert "user              e-mail addresses       2     3" in text
    assert not any(part in text for part in ["example.", "4111 ", "5550132"])
    with pytest.raises(CommandError, match="personal data"):
        run("backwave_scan_tags", "--check")


def test_a_clean_scan(run):
    make_job(labels=["billing"], tags={"tenant": "42"})
    assert run("backwave_scan_tags", "--check") == "No tag looks like personal data.\n"


@pytest.mark.django_db(transaction=True)
@pytest.mark.smoke
def test_redacting_a_key_leaves_its_values_in_no_table(run):
    tags = [("user", ANN), ("user", BOB), ("user", "cy@example.net"), ("tenant", "42")]
    ids = [make_job("dead_lettered", tags=tags) for _ in range(3)]
    link = "see /jobs/?tag.user=ann%2Bshop%40example.com"
    operations.requeue(tagged("user", ANN), reason=f"{BOB.upper()} asked; {link}")
    operations.pause_queue("default", reason="客户cy@example.net的")
    # A filter that outlived its jobs, and so is the only place that knows its value.
    operations.prepare_action("cancel", tagged("user", "gone@example.com"), actor="ann")
    operations.resume_queue("default", reason="for gone@example.com")
    waiting = operations.prepare_action("cancel", tagged("user", BOB), actor="ann")
    operations.confirm_action(waiting.id, actor="ann", reason=BOB)
    maintenance.catch_up()
    holders = tables_holding("example.")
    assert {"backwave_tag", "backwave_audit", "backwave_bulk"} <= holders
    assert any("index" in table for table in holders)

    arguments = [
        "backwave_redact_tags",
        "--key",
        "user",
        "-y",
        "--json",
        "--reason",
        f"{ANN} wrote",
    ]
    predicted = run(*arguments, "--dry-run")
    assert predicted == {"tags": 9, "audit_entries": 4, "views_and_alerts": 0, "dry_run": True}
    assert run(*arguments) == predicted | {"dry_run": False}

    assert tables_holding("example.") == set()
    assert monitor.get_tag_facet("user") == []
    assert all(set(monitor.get_job(id).tags) == {JobTag("tenant", "42")} for id in ids)
    own, *_, requeue = monitor.list_audit(job_id=ids[0])
    assert (own.action, own.moved, own.reason) == ("redact_tags", 3, "[redacted] wrote")
    assert own.detail == "Erased all values of the key “user”."
    assert requeue.query == tagged("user", "[redacted]")
    assert requeue.reason == "[redacted] asked; see /jobs/?tag.user=[redacted]"
    assert operations.advance_action(waiting.id, 60).moved == 3
    assert run(*arguments) == predicted | {"tags": 0, "audit_entries": 0, "dry_run": False}


def test_redacting_one_value_leaves_everything_else(run):
    kept = {JobTag("tenant", "1042"), JobTag("order", "42"), JobTag.label("42")}
    id = make_job("dead_lettered", tags=[("tenant", "42"), *((t.key, t.value) for t in kept)])
    operations.requeue(tagged("tenant", "1042"), reason="42, not 1042 or 42nd")

    out = run("backwave_redact_tags", "--key", "tenant", "--value", "42", "-y")

    assert out.startswith("Erased one value of the key “tenant”: 1 tag, and text in 1 audit entry.")
    assert "use backwave_jobs erase" in out
    assert set(monitor.get_job(id).tags) == kept
    [entry] = monitor.list_audit(action="requeue")
    assert (entry.query, entry.reason) == (tagged("tenant", "1042"), "[redacted], not 1042 or 42nd")


def test_personal_erases_what_a_scan_reports_and_no_more(run):
    id = make_job(labels=[ANN, CARD, "billing"], tags=[("order", BOB), *long_ids()])
    run("backwave_redact_tags", "--labels", "--personal", "-y")
    run("backwave_redact_tags", "--key", "order", "--personal", "-y")
    assert set(monitor.get_job(id).tags) == {JobTag(*t) for t in [(None, "billing"), *long_ids()]}


def test_a_key_that_is_itself_an_address_is_erased_too(run):
    make_job("dead_lettered", tags={BOB: "yes"})
    operations.requeue(tagged(BOB, None), reason=f"for {BOB}")
    assert BOB not in run("backwave_redact_tags", "--key", BOB, "-y")
    assert tables_holding("example.") == set()


def test_an_interrupted_redaction_is_audited_and_can_be_finished(run, monkeypatch):
    for _ in range(5):
        make_job(tags={"user": ANN})
    remove = redaction.actions.remove_tags

    def once(ids):
        if Tag.objects.count() < 5:
            raise KeyboardInterrupt
        remove(ids)

    with monkeypatch.context() as patched:
        patched.setattr(redaction.actions, "remove_tags", once)
        with pytest.raises(CommandError, match="Interrupted"):
            run("backwave_redact_tags", "--key", "user", "-y")
    run("backwave_redact_tags", "--key", "user", "-y")
    assert [entry.moved for entry in monitor.list_audit()] == [3, 2]


def test_at_a_terminal_it_asks_first(run):
    make_job(tags={"user": ANN})
    with pytest.raises(CommandError, match="Nothing changed"):
        run("backwave_redact_tags", "--key", "user", terminal=True, typed="n\n")
    run("backwave_redact_tags", "--key", "user", terminal=True, typed="y\n")
    assert run.stderr.startswith("Erase all values of the key “user”: 1 tag")
    assert not Tag.objects.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--key --labels is required"),
        (["--key", ""], "say which"),
        (["--labels"], "say which"),
        (["--key", "user", "--value", ""], "cannot be empty"),
        (["--key", "user", "--value", "a", "--value", ANN], "once"),
        (["--key", "a", "--key", "user"], "once"),
        (["--key", "k" * 101, "--personal"], "limit is 100"),
    ],
)
def test_a_slip_erases_nothing(run, arguments, message):
    make_job(labels=["billing"], tags={"user": ANN})
    with pytest.raises(CommandError, match=message):
        run("backwave_redact_tags", *arguments)
    assert (Tag.objects.count(), monitor.list_audit()) == (2, [])


def test_a_mistyped_key_does_not_read_as_a_success(run):
    make_job(tags={"user": ANN})
    said = run("backwave_redact_tags", "--key", "User", "-y")
    assert said.startswith("Nothing matches")
    assert said.endswith("Did you mean --key user?\n")
