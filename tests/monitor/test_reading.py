"""Snapshots and their time limit."""

import time
from contextlib import nullcontext
from datetime import timedelta

import pytest
from django.db import InternalError, connection, transaction

from jobs import QueryTimeout, monitor
from jobs.dashboard.layout import panels
from jobs.db import sql
from jobs.index import cache
from jobs.models import Job
from tests.monitor.support import fold
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db(transaction=True)

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
LONG = ENDLESS.replace("FROM n)", "FROM n WHERE i < 500000)")
BRIEF = timedelta(milliseconds=20)


@pytest.fixture
def skip_time(monkeypatch):
    """Moves the clock of time limits on by so many seconds."""
    skipped = []

    class Time:
        @staticmethod
        def monotonic():
            return time.monotonic() + sum(skipped)

    monkeypatch.setattr("jobs.db.reading.time", Time)
    return skipped.append


@pytest.mark.parametrize("around", [nullcontext, transaction.atomic])
def test_a_statement_past_the_limit_stops_and_later_ones_have_no_limit(around):
    with around():
        make_job()
        with pytest.raises(QueryTimeout, match=r"longer than 0\.02 s"), monitor.snapshot(BRIEF):
            sql.fetch(ENDLESS)
        with monitor.snapshot(timedelta(milliseconds=1)):
            pass
        assert sql.fetch(LONG) == [(500_000,)]
        make_job()
    assert monitor.count_jobs() == 2


def test_a_series_of_short_statements_stops_too():
    def count_for_ever():
        while True:
            Job.objects.count()

    with pytest.raises(QueryTimeout), monitor.snapshot(BRIEF):
        count_for_ever()


def test_a_limit_of_years_is_accepted():
    with monitor.snapshot(timedelta(days=9999)):
        assert monitor.count_jobs() == 0


def test_loading_the_index_does_not_use_up_the_limit(monkeypatch, skip_time):
    id = make_job()
    fold()
    for name in ("_updated", "load_group"):
        real = getattr(cache, name)
        monkeypatch.setattr(cache, name, lambda *given, real=real: skip_time(100) or real(*given))
    with monitor.snapshot(timedelta(seconds=60)):
        assert monitor.count_jobs() == 1
        assert monitor.get_job(id).id == id


def test_each_panel_has_the_whole_limit_and_those_after_a_stopped_one_load(configure, skip_time):
    def taking(seconds):
        return lambda: skip_time(seconds) or Job.objects.count()

    make_job()
    configure(QUERY_TIME_LIMIT=100)
    found = panels(a=taking(60), b=taking(60), c=taking(101), d=taking(101), e=taking(60))
    assert found == {"a": 1, "b": 1, "c": None, "d": None, "e": 1}


@pytest.mark.postgres
def test_a_read_that_waits_for_a_lock_stops():
    other = connection.copy()
    try:
        with other.cursor() as cursor:
            cursor.execute("BEGIN; LOCK TABLE backwave_job")
            with pytest.raises(QueryTimeout), monitor.snapshot(timedelta(seconds=0.2)):
                monitor.list_jobs()
    finally:
        other.close()


@pytest.mark.postgres
def test_a_write_is_refused_rather_than_undone_with_the_snapshots_savepoint():
    with transaction.atomic():
        with pytest.raises(InternalError, match="read-only"), monitor.snapshot():
            make_job()
        make_job()
    assert monitor.count_jobs() == 1


@pytest.mark.postgres
def test_a_host_that_binds_parameters_on_the_server(monkeypatch):
    make_job(tags={"tenant": "42"})
    connection.close()
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "server_side_binding", True)
    monkeypatch.setitem(vars(connection.features), "uses_server_side_binding", True)
    try:
        with pytest.raises(QueryTimeout), monitor.snapshot(BRIEF):
            sql.fetch(ENDLESS)
        for _ in ("from the log", "from the bitmaps"):
            assert monitor.get_sidebar().groups[-1].key == "tenant"
            assert monitor.list_queues()[0].oldest_due_at
            fold()
    finally:
        connection.close()
