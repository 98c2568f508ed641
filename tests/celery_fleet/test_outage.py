"""Recording never harms a task."""

import sys
from uuid import uuid4

import psycopg
import pytest
from django.db import connection

from jobs import db, monitor
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import history, job_of, start_worker, tag_texts, wait_until_ready
from tests.support.pgbouncer import find_pgbouncer, pgbouncer
from tests.support.postgres import Cluster, find_programs
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

GAP = "Celery tasks are not being recorded"

PUBLISHER = """
import sys

import django

from jobs import JobTags
from tests.celery_fleet import tasks, worker

django.setup()
for _ in range(20):
    tasks.count.apply_async([sys.argv[1]], queue=sys.argv[1], tags=JobTags.EMPTY.with_label("sent"))
"""


def runs(name):
    return int(tasks.board().get(f"runs:{name}") or 0)


@pytest.mark.release
@pytest.mark.postgres
def test_tasks_run_while_our_database_is_stopped_and_are_recorded_after(broker, processes):
    if not find_programs():
        pytest.skip("PostgreSQL's server is not installed.")
    name = uuid4().hex
    with Cluster(fsync="off") as cluster:
        own = {
            "BACKWAVE_TEST_DATABASE_URL": cluster.url(),
            "BACKWAVE_TEST_DATABASE_NAME": "postgres",
        }

        def publish():
            publisher = processes.start([sys.executable, "-c", PUBLISHER, name], **own)
            assert publisher.wait(60) == 0, publisher.output
            return publisher.output

        def count(table, condition):
            with psycopg.connect(cluster.url()) as direct:
                query = f"SELECT count(*) FROM backwave_{table} WHERE {condition}"
                return direct.execute(query).fetchone()[0]

        assert processes.manage("migrate", "backwave", **own).wait(60) == 0
        assert publish() == ""
        assert count("job", "state = 'scheduled'") == 20, "a script's reports are written at exit"
        worker = start_worker(processes, name, concurrency=1, **own)
        wait_for(lambda: count("job", "state = 'succeeded'") == 20, "the first tasks")

        cluster.stop()
        assert publish().count(GAP) == 1
        wait_for(lambda: runs(name) == 40, "the tasks to run without our database")
        cluster.start()

        wait_for(lambda: count("job", "state = 'succeeded'") == 40, "the late reports")
        assert (count("job", "true"), count("attempt", "true")) == (40, 40)
        assert count("tag", "value IN ('sent', 'counted', 'processed')") == 120
        wait_for(lambda: "Reports lost: 0." in worker.output, "the end of the gap")
        assert worker.output.count(GAP) == 1


def test_tasks_run_while_our_database_is_stuck(broker, processes):
    name = uuid4().hex
    worker = start_worker(processes, name, concurrency=1, settings={"CELERY_MAX_DELAY": 1})
    wait_until_ready(worker)

    with db.writing(), connection.cursor() as cursor:
        if db.is_postgres():
            cursor.execute("LOCK TABLE backwave_job")
        # Were each of them to wait its second, they would not be done in time.
        results = [tasks.count_carefully.apply_async([name], queue=name) for _ in range(100)]
        wait_for(lambda: runs(name) == 100, "the tasks to run past the lock", 60)
        assert worker.output.count(GAP) == 1

    for result in results:
        job = job_of(result, "succeeded")
        assert (history(job), tag_texts(job)) == ([("succeeded", None)], {"counted", "processed"})
    assert monitor.count_jobs() == 100


@pytest.mark.release
@pytest.mark.postgres
@pytest.mark.skipif(not find_pgbouncer(), reason="PgBouncer is not installed.")
def test_behind_pgbouncer_children_that_come_and_go_lose_nothing(broker, processes):
    name = uuid4().hex
    with pgbouncer(connection.settings_dict["PORT"]) as port:
        url = f"postgres://postgres@127.0.0.1:{port}/postgres"
        options = ["--max-tasks-per-child", "4"]
        start_worker(processes, name, *options, BACKWAVE_TEST_DATABASE_URL=url)

        for result in [tasks.count.apply_async([name], queue=name) for _ in range(12)]:
            assert history(job_of(result, "succeeded")) == [("succeeded", None)]
    assert monitor.count_jobs() == 12
