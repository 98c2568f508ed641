"""Several processes on one database, and a PostgreSQL that is restarted or pooled."""

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.db import connection
from django.urls import reverse

from jobs import JobQuery, db, enqueue_many, monitor, operations
from jobs.models import Attempt
from tests.handlers import limits
from tests.handlers import worker as handlers
from tests.support.pgbouncer import find_pgbouncer, pgbouncer
from tests.support.postgres import Cluster, find_programs
from tests.support.rows import make_job
from tests.support.waiting import wait_for
from tests.worker.history import outcomes, reaches

pytestmark = pytest.mark.slow

SUCCEEDED = JobQuery(state="succeeded")

# Its connections last, and nothing checks them, as in many projects. Its clock is a day ahead.
ODD_HOST = """
import datetime, time
from django.conf import settings
from django.core.management import execute_from_command_line

class Ahead(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return super().now(tz) + datetime.timedelta(days=1)

import django.utils.timezone, jobs.db
django.utils.timezone.datetime = jobs.db.datetime = Ahead
time.time = lambda real=time.time: real() + 86400
settings.DATABASES["default"].update(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=False)
execute_from_command_line(["manage.py", "backwave_worker", "--concurrency=1", "--skip-checks"])
"""

WITH_POOL = """
from django.conf import settings
from django.core.management import execute_from_command_line

settings.DATABASES["default"]["OPTIONS"] = {"pool": True}
execute_from_command_line(["manage.py", "backwave_worker"])
"""


@contextmanager
def connected_to(**place):
    usual = connection.settings_dict.copy()
    connection.close()
    connection.settings_dict.update(place)
    try:
        yield
    finally:
        connection.close()
        connection.settings_dict.update(usual)


@pytest.mark.postgres
@pytest.mark.skipif(not find_programs(), reason="PostgreSQL's server is not installed")
def test_a_restart_between_two_jobs_wastes_no_attempt_whatever_the_hosts_clock_says(processes):
    with Cluster(fsync="off") as cluster, connected_to(PORT=cluster.port, NAME="postgres"):
        call_command("migrate", verbosity=0)
        later = handlers.echo.using(run_after=timedelta(hours=1)).enqueue()
        elsewhere = make_job("running")
        processes.start([sys.executable, "-c", ODD_HOST], BACKWAVE_TEST_DATABASE_URL=cluster.url())
        first = reaches(handlers.creates_group.enqueue("first"), "succeeded")

        connection.close()
        cluster.stop("immediate")
        cluster.start()
        second = handlers.creates_group.enqueue("second")

        wait_for(lambda: monitor.get_job(second).finished_at)
        assert outcomes(first.id) == outcomes(second) == ["succeeded"]
        assert Group.objects.count() == 2
        assert (outcomes(later), outcomes(elsewhere)) == ([], [None])
        assert first.finished_at < monitor.now()


@pytest.mark.postgres
@pytest.mark.skipif(not find_programs(), reason="PostgreSQL's server is not installed")
def test_a_worker_that_starts_during_an_outage_does_not_wait_for_the_hosts_pool(processes):
    with Cluster(fsync="off") as cluster:
        url = cluster.url()
    worker = processes.start([sys.executable, "-c", WITH_POOL], BACKWAVE_TEST_DATABASE_URL=url)
    wait_for(lambda: "Could not check or send alerts" in worker.output or worker.poll())
    worker.terminate()
    assert worker.wait() == 0
    assert "The worker waits for it." in worker.output
    assert "pool" not in worker.output
    assert "Able to" not in worker.output


@pytest.mark.postgres
@pytest.mark.skipif(not find_pgbouncer(), reason="PgBouncer is not installed")
def test_behind_pgbouncer_every_job_runs_once(start_worker, notes, client, make_user):
    client.force_login(make_user("ann", "view_job"))
    with pgbouncer(connection.settings_dict["PORT"]) as port, connected_to(PORT=port):
        url = f"postgres://postgres@127.0.0.1:{port}/unused"
        workers = [start_worker(BACKWAVE_TEST_DATABASE_URL=url) for _ in range(2)]
        wait_for(lambda: len(monitor.list_workers()) == 2)
        for batch in range(10):
            enqueue_many(handlers.mark.prepare(f"{batch}-{number}") for number in range(30))
            assert client.get(reverse("backwave:jobs")).status_code == 200

        wait_for(lambda: monitor.count_jobs(SUCCEEDED) == 300)
        for worker in workers:
            worker.terminate()
            assert worker.wait() == 0
            assert "Could not" not in worker.output
            assert "only polls" in worker.output
        assert len(set(notes.read())) == len(notes.read()) == Attempt.objects.count() == 300
        with connection.cursor() as cursor:
            for _ in range(3):  # Each connection of the pool is as the workers found it.
                setting = "current_setting('enable_seqscan')"
                cursor.execute(f"SELECT {setting}, count(*) FROM pg_listening_channels()")
                assert cursor.fetchone() == ("on", 0)


@pytest.mark.postgres
@pytest.mark.skipif(not find_pgbouncer(), reason="PgBouncer is not installed")
def test_behind_pgbouncer_limits_hold_and_schedules_fire(start_worker, notes):
    code = {limits.SCHEDULES: json.dumps({"s": ["* * * * * *", "x"]})}
    ids = enqueue_many(limits.serial.prepare("a") for _ in range(10))
    with pgbouncer(connection.settings_dict["PORT"]) as port:
        url = f"postgres://postgres@127.0.0.1:{port}/unused"
        workers = [start_worker(BACKWAVE_TEST_DATABASE_URL=url, **code) for _ in range(2)]
        notes.wait(f"end a {ids[-1]} ")
        notes.wait("tick")
        for worker in workers:
            worker.terminate()
            worker.wait()
            assert "Could not" not in worker.output
    events = [line.split()[:3] for line in notes.read() if not line.startswith("tick")]
    assert events == [[event, "a", str(id)] for id in ids for event in ("start", "end")]


def test_two_workers_enqueues_and_a_bulk_requeue_at_once(start_worker, notes):
    with db.writing():
        for number in range(100):
            make_job("dead_lettered", wire_name="w.mark", kwargs={"text": f"dead{number}"})
    workers = [start_worker() for _ in range(2)]
    wait_for(lambda: len(monitor.list_workers()) == 2)

    def requeue():
        with closing(connection):
            return operations.requeue(JobQuery(state="dead_lettered")).moved

    with ThreadPoolExecutor() as pool:
        for number in range(500):
            handlers.mark.enqueue(f"new{number}")
            if number == 100:
                moved = pool.submit(requeue)

    assert moved.result() == 100
    wait_for(lambda: monitor.count_jobs(SUCCEEDED) == 600)
    assert Counter(Counter(notes.read()).values()) == {1: 600}
    assert not any("Could not" in worker.output for worker in workers)
