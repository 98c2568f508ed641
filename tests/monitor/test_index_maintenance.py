"""The index through what happens to a real database, and the command that maintains it."""

from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.migrations import Migration
from django.utils import timezone

from jobs import JobQuery, JobTagPredicate, TagFacet, monitor
from jobs.db import sql
from jobs.index import folding, maintenance, status, triggers
from jobs.models import Job, Tag
from jobs.monitor.selection.verify import find_differences
from tests.monitor.support import index_answers, log_rows, shrink_index
from tests.support.rows import make_job
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)

TENANTS = [TagFacet("42", 6), TagFacet("7", 3)]


@pytest.fixture(autouse=True)
def ids(monkeypatch, transactional_db):
    shrink_index(monkeypatch)
    made = [make_job(tags={"tenant": "42" if number % 3 else "7"}) for number in range(9)]
    maintenance.catch_up()
    assert monitor.get_tag_facet("tenant") == TENANTS
    return made


def maintain_until_ready():
    wait_for(lambda: not maintenance.maintain() and index_answers(), "the index to be built")
    assert find_differences() == []


def drop_a_trigger():
    table = " ON backwave_job" if connection.vendor == "postgresql" else ""
    sql.execute(f"DROP TRIGGER backwave_log_job_update{table}")


def stored_text():
    bitmaps = sql.fetch("SELECT key, value FROM backwave_index_bitmap")
    return repr(bitmaps + sql.fetch("SELECT identifiers FROM backwave_index_version"))


def test_counts_read_no_job_and_no_tag(django_assert_max_num_queries):
    monitor.get_sidebar()
    with django_assert_max_num_queries(6) as captured:
        assert monitor.get_sidebar().total == 9
    assert not [q for q in captured if "backwave_tag " in q["sql"] or "backwave_job " in q["sql"]]
    assert not [q for q in captured if "GROUP BY" in q["sql"]]


def test_a_lease_renewal_is_not_a_change():
    Job.objects.update(lease_expires_at=timezone.now())
    assert not log_rows()
    Job.objects.update(queue="mail")
    assert log_rows()


@pytest.mark.postgres
@pytest.mark.parametrize("count", [0, 3, 4, 9])
def test_a_large_statement_is_logged_in_parts(monkeypatch, ids, count):
    monkeypatch.setattr(triggers, "IDS_PER_LOG_ROW", 3)
    with transaction.atomic():
        triggers.install()
        sql.execute(
            "INSERT INTO backwave_tag (job_id, value) "
            f"SELECT id, 'new' FROM backwave_job ORDER BY id LIMIT {count}"
        )
        logged = [
            sql.parse_ids(row[0]) for row in sql.fetch("SELECT job_ids FROM backwave_index_log")
        ]
        assert all(1 <= len(part) <= 3 for part in logged)
        assert sorted(id for part in logged for id in part) == ids[:count]
        transaction.set_rollback(True)


def test_edits_by_hand_are_seen_before_and_after_a_fold(ids):
    sql.execute(f"UPDATE backwave_tag SET value = '8' WHERE job_id = {ids[0]}")
    sql.execute(f"UPDATE backwave_tag SET job_id = {ids[3]} WHERE job_id = {ids[1]}")
    sql.execute(f"UPDATE backwave_job SET id = {2**40} WHERE id = {ids[1]}")
    for _ in range(2):
        assert [facet.count for facet in monitor.get_tag_facet("tenant")] == [6, 2, 1]
        assert monitor.list_jobs(JobQuery(queue="default"), limit=1)[0].id == 2**40
        assert find_differences() == []
        maintenance.catch_up()
    sql.execute(f"DELETE FROM backwave_job WHERE id = {2**40}")


def test_maintenance_lets_a_short_log_wait_but_not_for_long(monkeypatch):
    make_job()
    monkeypatch.setattr(maintenance, "SHORT_LOG_WAIT", 10**12)
    maintenance.maintain()
    assert log_rows()
    monkeypatch.setattr(maintenance, "SHORT_LOG_WAIT", 0)
    maintenance.maintain()
    assert not log_rows()


def test_a_call_of_maintain_is_short_and_says_when_work_remains(monkeypatch):
    monkeypatch.setattr(maintenance, "MAINTAIN_SECONDS", 0)
    maintenance.switch_off()
    assert [maintenance.maintain() for _ in range(5)] == [True, True, True, False, False]
    assert find_differences() == []


@pytest.mark.parametrize("limit", ["MAX_LOG_ROWS", "MAX_LOG_TEXT"])
def test_a_long_log_goes_to_sql_until_it_is_folded(monkeypatch, limit):
    monkeypatch.setattr(status, limit, 2)
    for _ in range(3):
        make_job()
    assert not index_answers()
    assert monitor.count_jobs() == 12
    maintain_until_ready()


def test_a_missing_trigger_goes_to_sql_and_maintenance_starts_over():
    drop_a_trigger()
    Job.objects.update(queue="mail")
    assert monitor.get_field_facet("queue") == [TagFacet("mail", 9)]
    maintain_until_ready()


@pytest.mark.postgres
def test_a_disabled_trigger_counts_as_missing():
    sql.execute("ALTER TABLE backwave_job DISABLE TRIGGER backwave_log_job_update")
    Job.objects.update(queue="mail")
    assert not index_answers()
    maintain_until_ready()


@pytest.mark.postgres
@pytest.mark.parametrize("unseen", [False, True])
def test_a_truncated_table_is_noticed(unseen):
    sql.execute("TRUNCATE backwave_tag")
    assert monitor.get_tag_facet("tenant") == []
    if unseen:
        # As when the marker lies behind more log than a reader looks at.
        fold = folding.Fold(status.read_status())
        fold.fold_log()
        fold.finish()
    maintain_until_ready()


def test_switching_off_removes_the_cost_and_switching_on_rebuilds(configure):
    configure(FACET_INDEX=False)
    maintenance.maintain()
    make_job(tags={"tenant": "7"})
    assert not log_rows()
    assert stored_text() == "[]"
    configure(FACET_INDEX=True)
    assert monitor.get_tag_facet("tenant") == [TagFacet("42", 6), TagFacet("7", 4)]
    maintain_until_ready()


def test_flush_leaves_an_empty_index_that_is_ready():
    call_command("flush", interactive=False)
    assert index_answers()
    assert monitor.count_jobs() == 0
    make_job(tags={"tenant": "1"})
    assert monitor.get_tag_facet("tenant") == [TagFacet("1", 1)]


def test_a_dump_holds_no_index_and_loads_into_an_exact_one(tmp_path):
    dump = tmp_path / "jobs.json"
    call_command("dumpdata", "backwave", "--all", output=dump, verbosity=0)
    assert "backwave.index" not in dump.read_text()
    call_command("flush", interactive=False)
    call_command("loaddata", dump, verbosity=0)
    assert monitor.get_tag_facet("tenant") == TENANTS
    assert find_differences() == []


def test_migrate_keeps_the_index_unless_it_changes_our_tables():
    call_command("migrate", verbosity=0)
    assert index_answers()
    call_command("migrate", "backwave", "0001", verbosity=0)
    try:
        # With the log's table gone, a trigger that was left behind would fail this.
        Job.objects.update(queue="mail")
    finally:
        call_command("migrate", verbosity=0)
    assert monitor.get_field_facet("queue") == [TagFacet("mail", 9)]
    maintain_until_ready()


def test_an_upgrade_keeps_the_index_on_postgres_and_starts_over_on_sqlite():
    upgrade = {"using": "default", "plan": [(Migration("9999_next", "backwave"), False)]}
    maintenance.before_migrate(**upgrade)
    Job.objects.update(queue="mail")
    maintenance.after_migrate(**upgrade)
    assert index_answers() == (connection.vendor == "postgresql")
    maintain_until_ready()


def test_a_bulk_load_logs_nothing_and_leaves_the_index_built():
    with maintenance.bulk_load():
        make_job()
        assert not log_rows()
        assert monitor.count_jobs() == 10
    assert find_differences() == []


def test_a_change_that_was_read_and_then_rolled_back_is_forgotten():
    for tenant in ("1", "2"):
        with transaction.atomic():
            make_job(tags={"tenant": tenant})
            assert monitor.get_tag_facet("tenant") == [*TENANTS, TagFacet(tenant, 1)]
            transaction.set_rollback(True)
    assert monitor.get_tag_facet("tenant") == TENANTS


def test_a_cache_older_than_the_history_loads_afresh(monkeypatch):
    monkeypatch.setattr(folding, "HISTORY", 0)
    Tag.objects.filter(value="7").delete()
    for _ in range(3):
        make_job()
        maintenance.catch_up()
    assert not sql.fetch("SELECT 1 FROM backwave_index_bitmap WHERE dimension = 'tag' AND size = 0")
    assert len(sql.fetch("SELECT 1 FROM backwave_index_version")) == 2
    assert monitor.get_tag_facet("tenant") == TENANTS[:1]


def test_removed_tags_leave_no_text():
    make_job(labels=["ann@example.com"], tags=[("phone", str(number)) for number in range(5)])
    maintenance.catch_up()
    assert "ann@" in stored_text()
    assert "phone" in stored_text()
    Tag.objects.exclude(key="tenant").delete()
    maintenance.forget_removed_tags()
    assert "ann@" not in stored_text()
    assert "phone" not in stored_text()
    assert find_differences() == []


def test_a_key_with_a_value_per_job_gets_no_bitmaps_and_is_still_counted():
    made = [make_job(tags={"order": f"A-{number}"}) for number in range(12)]
    maintenance.catch_up()
    assert status.read_status().identifiers == {"order"}
    assert "A-" not in stored_text()
    assert len(monitor.get_tag_facet("order")) == 12
    one = JobQuery(
        tag_predicates=[JobTagPredicate.has_key_value("order", "A-3")],
        enqueued_since=timezone.now() - timedelta(hours=1),
    )
    assert [job.id for job in monitor.list_jobs(one)] == [made[3]]


def test_the_command_catches_up_and_verifies(capsys):
    make_job()
    call_command("backwave_index", "--verify")
    assert not log_rows()
    assert (
        capsys.readouterr().out == "The index is up to date, with 10 jobs.\nIt equals plain SQL.\n"
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"queue": "mail"}, "queue 'mail': the index counts 0 jobs, SQL 9"),
        ({"enqueued_at": timezone.now() - timedelta(days=9)}, "enqueued: wrong for some jobs"),
    ],
)
def test_verify_finds_damage_and_rebuild_repairs_it(capsys, damage, message):
    Job.objects.update(**damage)
    sql.execute("DELETE FROM backwave_index_log")
    with pytest.raises(CommandError, match="Run backwave_index --rebuild"):
        call_command("backwave_index", "--verify")
    assert message in capsys.readouterr().err
    call_command("backwave_index", "--rebuild", "--verify")
    assert "It equals plain SQL." in capsys.readouterr().out


def test_the_command_with_the_index_switched_off(configure, capsys):
    configure(FACET_INDEX=False)
    with pytest.raises(CommandError, match="FACET_INDEX"):
        call_command("backwave_index", "--rebuild")
    call_command("backwave_index")
    assert "switched off" in capsys.readouterr().out
    assert stored_text() == "[]"


@pytest.mark.slow
def test_a_worker_builds_the_index(processes, monkeypatch):
    monkeypatch.undo()
    maintenance.switch_off()
    processes.manage("backwave_worker", "--skip-checks", "--maintenance-only")
    wait_for(index_answers, "the worker to build the index")
    assert find_differences() == []
