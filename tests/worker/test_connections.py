"""Handlers reuse connections, and each job's session is as new."""

import sys
from contextlib import closing
from uuid import uuid4

import psycopg
import pytest
from django.db import connection

from jobs import enqueue_many, monitor
from tests.handlers import habits
from tests.support.waiting import wait_for
from tests.worker.history import reaches
from tests.worker.test_executors import output

pytestmark = pytest.mark.slow

HOST = """
import sys
from django.conf import settings
from django.core.management import execute_from_command_line
from django.db.backends.signals import connection_created

def set_up(connection, **kwargs):
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET work_mem = '7MB'")

connection_created.connect(set_up)
database = settings.DATABASES["default"]
exec(sys.argv[1])
execute_from_command_line(["manage.py", "backwave_worker", "--skip-checks", *sys.argv[2:]])
"""


@pytest.fixture
def start(processes):
    return lambda *arguments: processes.start([sys.executable, "-c", HOST, *arguments])


@pytest.fixture
def role(transactional_db):
    """One that may use the tables, over twelve connections at most."""
    name = f"host_{uuid4().hex}"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE ROLE {name} LOGIN CONNECTION LIMIT 12 IN ROLE postgres")
    yield name
    with connection.cursor() as cursor:
        cursor.execute(f"DROP ROLE {name}")


def in_turn(job_type, count):
    return [output(job_type.enqueue()) for _ in range(count)]


def is_open(pid):
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_stat_activity WHERE pid = %s", [pid])
        return bool(cursor.fetchone())


@pytest.mark.parametrize("age", [0, 600])
def test_a_job_inherits_nothing(start, age):
    start(f"database['CONN_MAX_AGE'] = {age}", "--concurrency=1")
    first, *later = in_turn(habits.litters, 4)
    pids = {each.pop("pid", None) for each in (first, *later)}
    assert later == [first] * 3
    assert first.items() >= {"language": "en-us", "zone": "UTC", "marked": False}.items()
    assert len(pids) < 4


@pytest.mark.postgres
def test_the_hosts_role_and_set_up_survive_and_idle_connections_close(start, role):
    start(f"database['OPTIONS']['assume_role'] = {role!r}", "--concurrency=1")
    found = in_turn(habits.litters, 4)
    expected = {"role": role, "TimeZone": "UTC", "work_mem": "7MB", "locks": 0}
    assert all(each.items() >= expected.items() for each in found)
    wait_for(lambda: not any(is_open(each["pid"]) for each in found), "idle connections to close")


@pytest.mark.postgres
def test_jobs_wait_for_a_connection_and_the_log_says_so_once(start, role):
    ids = enqueue_many(habits.queries.prepare(0.5) for _ in range(30))
    worker = start(f"database['USER'] = {role!r}", "--concurrency=30")
    assert len({output(id) for id in ids}) <= 12
    assert worker.output.count("so jobs wait for one") == 1


@pytest.mark.postgres
def test_a_database_that_cannot_be_reached_fails_the_job_with_the_cause(start):
    id = habits.queries.enqueue()
    start(
        "settings.DATABASES['jobs'] = dict(database); database['NAME'] = 'missing';"
        "settings.BACKWAVE['DATABASE'] = 'jobs'"
    )
    reaches(id, "dead_lettered")
    assert '"missing" does not exist' in monitor.get_sensitive_data(id).errors[0].message


@pytest.mark.postgres
def test_a_fork_and_a_killed_connection_harm_no_job(start):
    start("database['CONN_MAX_AGE'] = 600")
    before, child, after, _ = output(habits.forks.enqueue())
    assert child not in (before, after)
    with closing(psycopg.connect(**connection.get_connection_params())) as other:
        other.execute("SELECT pg_terminate_backend(%s, 5000)", [after])
    assert after not in in_turn(habits.queries, 3)
