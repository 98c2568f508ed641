"""A lock makes workers wait. It repeats no job, and a locked row holds up no other."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection, connections, transaction
from django.utils import timezone

from jobs import JobQuery, db, enqueue_many, monitor, operations
from jobs.models import Job
from jobs.store.recover import find_lost
from tests.handlers import worker as handlers
from tests.support.rows import make_job
from tests.support.waiting import wait_for
from tests.worker.history import outcomes, reaches

pytestmark = pytest.mark.slow


def elsewhere(function, *arguments):
    """Call it outside this thread's open transaction."""

    def call():
        with closing(connections["default"]):
            return function(*arguments)

    with ThreadPoolExecutor() as pool:
        return pool.submit(call).result()


def wait_until_expired(ids, by):
    expiries = Job.objects.filter(id__in=ids).values_list("lease_expires_at", flat=True)
    wait_for(lambda: max(expiries.all()) + timedelta(seconds=by) < timezone.now())


@pytest.mark.parametrize(
    "mode", ["SHARE", pytest.param("ACCESS EXCLUSIVE", marks=pytest.mark.postgres)]
)
def test_a_table_lock_longer_than_the_lease_repeats_nothing(work, notes, mode):
    gates = [f"job{number}-" for number in range(4)]
    ids = [handlers.gated.enqueue(gate) for gate in gates]
    for _ in range(2):
        work(lease=1, concurrency=2)
    for gate in gates:
        notes.pid(gate)

    with db.writing(), connection.cursor() as cursor:
        if db.is_postgres():
            cursor.execute(f"LOCK backwave_job IN {mode} MODE")
        notes.open(gates[0])
        wait_until_expired(ids, by=2)
        assert len(find_lost()) == 4, "every lease has run out"
        # This one has not seen what held the others up.
        work(concurrency=0)

    wait_for(lambda: not find_lost())
    notes.open("everything")
    for id in ids:
        reaches(id, "succeeded")
        assert outcomes(id) == ["succeeded"]


@pytest.mark.sqlite
def test_handlers_that_hold_sqlites_write_lock_past_the_lease_run_once(work, notes, configure):
    configure(JOB_WRAPPERS=["django.db.transaction.atomic"])
    ids = [handlers.gated.enqueue(gate) for gate in "ab"]
    for _ in range(2):
        work(lease=1, concurrency=1)
    first = notes.wait("").split()[0]
    wait_until_expired([ids["ab".index(first)]], by=2)
    notes.open("everything")
    for id in ids:
        reaches(id, "succeeded")
        assert outcomes(id) == ["succeeded"]


@pytest.mark.postgres
def test_a_cancel_in_an_open_transaction_holds_up_only_its_own_job(work, notes):
    id = handlers.gated.enqueue("gate")
    work(lease=1, concurrency=1)
    work(concurrency=0)
    notes.pid("gate")

    with transaction.atomic():
        operations.cancel([id])
        notes.open("gate")
        reaches(elsewhere(handlers.echo.enqueue), "succeeded")
        wait_until_expired([id], by=0)
        assert find_lost() == []
        assert outcomes(id) == [None]

    reaches(id, "succeeded")
    assert outcomes(id) == ["succeeded"]


@pytest.mark.postgres
@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_a_stricter_default_isolation_level_changes_nothing(work, caplog, monkeypatch, level):
    with db.writing():
        for _ in range(150):
            make_job("dead_lettered", wire_name="w.echo")
    option = "-c default_transaction_isolation=" + level.replace(" ", "\\ ")
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {"options": option})
    monkeypatch.setattr("jobs.operations.moving.SIZE", 5)
    for _ in range(2):
        work()

    def enqueue():
        return [enqueue_many([handlers.report.prepare()] * 2) for _ in range(25)]

    with ThreadPoolExecutor() as pool:
        enqueues = [pool.submit(elsewhere, enqueue) for _ in range(2)]
        assert elsewhere(operations.requeue, JobQuery(state="dead_lettered")).moved == 150
        assert [len(each.result()) for each in enqueues] == [25, 25]

    wait_for(lambda: monitor.count_jobs(JobQuery(state="succeeded")) == 250)
    assert "Could not" not in caplog.text
