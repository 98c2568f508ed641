"""Leases under stress, and a database that misbehaves."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import DataError, OperationalError, connection, connections
from django.utils import timezone

from jobs import db, monitor
from jobs.models import Job
from jobs.store import get_store, statements
from jobs.store.attempts import claim_jobs
from jobs.store.claim import ClaimRequest
from jobs.worker.dispatcher import loop as dispatcher
from jobs.worker.dispatcher import recovery, run_alone
from tests.handlers import executors
from tests.handlers import worker as handlers
from tests.support.waiting import wait_for
from tests.worker.history import outcomes, reaches, tags, wait_until_gone


def lease_of(id):
    return Job.objects.get(id=id).lease_expires_at


@pytest.mark.slow
def test_a_lease_is_renewed_until_its_worker_freezes(start_worker, work, notes):
    id = handlers.gated.enqueue("gate")
    frozen = start_worker("--lease=2")
    notes.pid("gate")
    first = lease_of(id)
    wait_for(lambda: lease_of(id) > first + timedelta(seconds=2))

    # On SQLite, a process that froze while it wrote would keep everyone else from writing.
    with db.writing():
        frozen.send_signal(signal.SIGSTOP)
        os.waitpid(frozen.pid, os.WUNTRACED)
    work()
    notes.pid("gate", attempt=2)
    notes.open("gate1")
    frozen.send_signal(signal.SIGCONT)
    wait_for(lambda: "nothing was written" in frozen.output)
    assert (outcomes(id), tags(id)) == (["lost", None], set())

    notes.open("gate2")
    reaches(id, "succeeded")
    assert (tags(id), monitor.get_sensitive_data(id).output) == ({("attempt", "2")}, 2)


@pytest.mark.slow
@pytest.mark.database_independent
def test_a_paused_dispatcher_does_not_time_out_a_job_that_ended_in_time(start_worker, notes):
    id = executors.sleeps.enqueue("sleeping", 0.7)
    worker = start_worker()
    notes.wait("sleeping")
    started = monitor.list_attempts(id)[0].started_at
    wait_for(lambda: timezone.now() > started + timedelta(seconds=0.3))
    worker.send_signal(signal.SIGSTOP)
    wait_for(lambda: timezone.now() > started + timedelta(seconds=2.5))
    worker.send_signal(signal.SIGCONT)
    assert wait_for(lambda: outcomes(id)[0]) == "succeeded"
    assert "does not answer" not in worker.output


@pytest.mark.slow
@pytest.mark.postgres
def test_a_job_is_not_blamed_for_an_executor_that_died_before_its_claim(start_worker, notes):
    start_worker()
    handlers.gated.enqueue("gate")
    executor = notes.pid("gate")
    notes.open("gate")
    wait_for(lambda: not Job.objects.filter(state="running").exists())

    with db.writing(), connection.cursor() as cursor:
        cursor.execute("LOCK backwave_attempt IN SHARE MODE")
        with ThreadPoolExecutor(1) as other:
            id = other.submit(executors.sleeps.enqueue, "ran", 0).result()
            other.submit(connections.close_all)
        waiting = (
            "SELECT FROM pg_locks WHERE relation = 'backwave_attempt'::regclass AND NOT granted"
        )
        wait_for(lambda: cursor.execute(waiting).rowcount, "a claim to wait")
        os.kill(executor, signal.SIGKILL)
        wait_until_gone(executor)

    assert wait_for(lambda: any(outcomes(id)) and outcomes(id)) == ["succeeded"]


def test_a_renewal_between_two_looks_restarts_the_wait_before_recovery(
    transactional_db, monkeypatch
):
    def expire(seconds_ago):
        Job.objects.update(lease_expires_at=db.now() - timedelta(seconds=seconds_ago))

    monkeypatch.setattr(recovery, "CONFIRM", 0.05)
    monkeypatch.setattr(recovery, "SLOW", 60)
    id = handlers.echo.enqueue()
    claim_jobs(ClaimRequest("owner", (), 1, 30))
    step = recovery.Recovery(SimpleNamespace(name="other", announce=len, wake=tuple)).step
    expire(20)
    assert step()
    confirmed_at = timezone.now() + timedelta(seconds=recovery.CONFIRM)
    wait_for(lambda: timezone.now() > confirmed_at)

    expire(10)
    assert (step(), outcomes(id)) == (True, [None])
    wait_for(lambda: not step())
    assert outcomes(id) == ["lost"]


def test_an_outcome_that_could_not_be_written_is_written_later(work, monkeypatch, caplog):
    faults = [OperationalError("It quotes tok_secret.")] * 2

    def finish_and_claim(results, *others, real=dispatcher.finish_and_claim):
        if results and faults:
            raise faults.pop()
        return real(results, *others)

    monkeypatch.setattr(dispatcher, "finish_and_claim", finish_and_claim)
    id = handlers.echo.enqueue()
    work()
    reaches(id, "succeeded")
    assert (outcomes(id), faults) == (["succeeded"], [])
    assert "OperationalError" in caplog.text
    assert "tok_secret" not in caplog.text


def test_a_claim_whose_reply_is_lost_costs_nothing(work, monkeypatch, notes):
    def finish_and_claim(*arguments, real=dispatcher.finish_and_claim):
        written, batch = real(*arguments)
        if batch and any(claim.attempt == 1 for claim in batch.claims):
            raise OperationalError
        return written, batch

    monkeypatch.setattr(dispatcher, "finish_and_claim", finish_and_claim)
    id = handlers.mark.enqueue("ran")
    work()
    assert reaches(id, "succeeded").budget == 5
    assert (outcomes(id), notes.read()) == (["released", "succeeded"], ["ran"])


def test_a_claim_that_commits_after_its_connection_broke_is_released(work, monkeypatch, caplog):
    faults = [OperationalError()]

    def finish_and_claim(results, request, real=dispatcher.finish_and_claim):
        if request and faults:
            raise faults.pop()
        return real(results, request)

    monkeypatch.setattr(dispatcher, "finish_and_claim", finish_and_claim)
    caplog.set_level("INFO", "jobs.worker")
    worker = work(lease=1)
    wait_for(lambda: "Able to claim" in caplog.text)
    with db.writing():
        id = handlers.echo.enqueue()
        claim_jobs(ClaimRequest(worker.name, (), 1, 1))
    wait_for(lambda: outcomes(id) == ["released", "succeeded"], timeout=10)


def test_a_dead_letter_is_announced_although_the_reply_was_lost(work, monkeypatch, notes):
    def finish_and_claim(*arguments, real=dispatcher.finish_and_claim):
        written, batch = real(*arguments)
        if written:
            raise OperationalError
        return written, batch

    monkeypatch.setattr(dispatcher, "finish_and_claim", finish_and_claim)
    id = handlers.permanent.enqueue()
    work()
    notes.wait(f"dead {id}")
    assert outcomes(id) == ["failed"]


def test_an_outcome_that_the_database_refuses_holds_up_no_other(work, monkeypatch):
    real = get_store().finish_and_take

    def refusing(results, *claiming):
        if any(result.output or result.tags for result in results):
            raise DataError
        return real(results, *claiming)

    monkeypatch.setattr(get_store(), "finish_and_take", refusing)
    refused, plain = handlers.echo.enqueue("output"), handlers.echo.enqueue()
    tagging = handlers.report.enqueue()
    work()
    assert reaches(refused, "dead_lettered").error_type == "django.db.utils.DataError"
    reaches(plain, "succeeded"), reaches(tagging, "succeeded")
    assert "runtime tags" in monitor.list_attempts(tagging)[0].warnings[0]


def test_outcomes_that_do_not_fit_one_statement_are_written_in_several(work, monkeypatch):
    monkeypatch.setattr(statements, "MAX_BATCH_TEXT", 1)
    monkeypatch.setattr(dispatcher, "MAX_BATCH", 3)
    ids = [handlers.echo.enqueue(number) for number in range(20)]
    work(burst=True).finished.result()
    assert [monitor.get_sensitive_data(id).output for id in ids] == list(range(20))
    assert all(outcomes(id) == ["succeeded"] for id in ids)


def test_a_job_that_must_run_alone_does_not_idle_a_worker_for_long(work, notes, monkeypatch):
    monkeypatch.setattr(run_alone, "FIRST_WAIT", 0.1)
    long = handlers.gated.enqueue("long")
    work()
    notes.pid("long")
    with db.writing():
        alone, behind = handlers.gated.enqueue("alone"), handlers.echo.enqueue()
        Job.objects.filter(id=alone).update(run_alone=True)

    reaches(behind, "succeeded")
    assert outcomes(alone) == []
    notes.open("long")
    notes.pid("alone")
    last = handlers.echo.enqueue()
    notes.open("alone")
    reaches(last, "succeeded")

    before, during, after = (monitor.list_attempts(id)[0] for id in (long, alone, last))
    assert before.finished_at <= during.started_at < during.finished_at <= after.started_at


def test_a_run_time_is_the_handlers_although_its_outcome_had_to_wait(work, monkeypatch):
    first_try = []

    def finish_and_claim(results, request, real=dispatcher.finish_and_claim):
        if results:
            first_try.append(time.monotonic())
            if first_try[-1] < first_try[0] + 1:
                raise OperationalError
        return real(results, request)

    monkeypatch.setattr(dispatcher, "finish_and_claim", finish_and_claim)
    id = handlers.echo.enqueue()
    work()
    job = reaches(id, "succeeded")
    assert job.finished_at - monitor.list_attempts(id)[0].finished_at >= timedelta(seconds=1)
