"""Executors get their jobs before the claim commits, and start none until it has."""

import os
import signal
from contextlib import contextmanager

import pytest
from django.db import connection, transaction

from jobs.worker.pool import ExecutorPool
from tests.handlers import worker as handlers
from tests.support.waiting import wait_for
from tests.worker.history import outcomes, reaches, wait_until_gone

pytestmark = [pytest.mark.postgres, pytest.mark.slow]

WAITING_AFTER_A_CLAIM = """
SELECT pid FROM pg_locks waiting JOIN pg_locks held USING (database, pid)
WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND waiting.relation = 'backwave_tag'::regclass AND NOT waiting.granted
    AND held.relation = 'backwave_release'::regclass AND held.mode = 'RowExclusiveLock'
"""


@pytest.fixture
def jobs(transactional_db):
    handlers.echo.enqueue()  # Or the lock would stop the worker as it prepares its statements.
    return handlers.gated.enqueue("gate"), handlers.mark.enqueue("second")


@contextmanager
def commit_held_up(notes):
    """The first job's outcome waits for a lock, after the second job's claim. Gives the backend."""
    notes.pid("gate")
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("LOCK backwave_tag IN SHARE MODE")
        notes.open("gate")
        yield wait_for(lambda: cursor.execute(WAITING_AFTER_A_CLAIM).fetchone())[0]
        assert "second" not in notes.read()


def assert_each_ran_once(jobs, notes):
    for id in jobs:
        reaches(id, "succeeded")
        assert outcomes(id) == ["succeeded"]
    assert [note.split()[0] for note in notes.read()] == ["gate", "second"]


def test_a_claim_that_is_rolled_back_starts_nothing(jobs, work, notes, monkeypatch):
    handed_over = []

    def withdraw(pool, real=ExecutorPool.withdraw):
        handed_over.extend(key for executor in pool.executors for key in executor.assignments)
        real(pool)

    monkeypatch.setattr(ExecutorPool, "withdraw", withdraw)
    work(concurrency=1)
    with commit_held_up(notes):
        wait_for(lambda: (jobs[1], 1) in handed_over)
    assert_each_ran_once(jobs, notes)


@pytest.mark.parametrize("max_jobs", [3, 4])
def test_a_withdrawn_job_does_not_count_towards_max_jobs(jobs, work, notes, monkeypatch, max_jobs):
    seen = []

    def withdraw(pool, real=ExecutorPool.withdraw):
        real(pool)
        seen.append([(each.jobs_started, each.draining) for each in pool.executors])

    monkeypatch.setattr(ExecutorPool, "withdraw", withdraw)
    work(concurrency=1, max_jobs=max_jobs)
    with commit_held_up(notes):
        assert wait_for(lambda: seen)[0] == [(2, False)]
    assert_each_ran_once(jobs, notes)


def test_a_connection_that_breaks_after_the_claim_starts_nothing(jobs, work, notes, caplog):
    work(concurrency=1)
    with commit_held_up(notes) as backend, connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s)", [backend])
        wait_for(lambda: "Could not claim jobs" in caplog.text)
    assert_each_ran_once(jobs, notes)


def test_an_executor_that_dies_before_the_commit_costs_no_attempt(jobs, start_worker, notes):
    start_worker("--concurrency=1")
    with commit_held_up(notes):
        os.kill(executor := notes.pid("gate"), signal.SIGKILL)
        wait_until_gone(executor)
    assert_each_ran_once(jobs, notes)
