"""A large batch of results is written on a second connection, beside the next claim."""

import threading

import pytest
from django.db import OperationalError

from jobs import JobQuery, enqueue_many, monitor
from jobs.models import Attempt
from jobs.worker import dispatcher, parallel_writer
from tests.handlers import worker as handlers
from tests.support.waiting import wait_for
from tests.worker.history import outcomes, reaches

pytestmark = pytest.mark.postgres


@pytest.fixture(autouse=True)
def every_batch_is_large(monkeypatch):
    monkeypatch.setattr(parallel_writer, "LARGE_BATCH", 1)


@pytest.fixture
def second_connection(monkeypatch):
    """Its writes then go through the function that is given, which gets the real write."""

    def replace(wrap, real=parallel_writer.finish_and_claim):
        monkeypatch.setattr(
            parallel_writer, "finish_and_claim", lambda *given: wrap(lambda: real(*given))
        )

    return replace


def refuse(write):
    raise OperationalError("It quotes tok_secret.")


def test_the_next_job_runs_while_the_write_is_under_way(work, notes, second_connection):
    may_write = threading.Event()
    second_connection(lambda write: may_write.wait(60) and write())
    first, second = enqueue_many([handlers.mark.prepare("first"), handlers.mark.prepare("second")])
    work(concurrency=1)

    notes.wait("second")
    assert outcomes(first) == [None]
    may_write.set()
    reaches(second, "succeeded")
    assert outcomes(first) == outcomes(second) == ["succeeded"]


def test_a_burst_waits_for_a_retry_that_its_claim_could_not_see(
    work, monkeypatch, second_connection
):
    claims = threading.Semaphore(0)

    def finish_and_claim(*given, real=dispatcher.finish_and_claim):
        states, claimed = real(*given)
        if claimed and not claimed.claims:
            claims.release()
        return states, claimed

    monkeypatch.setattr(dispatcher, "finish_and_claim", finish_and_claim)
    second_connection(lambda write: claims.acquire(timeout=60) and write())
    id = handlers.flaky.enqueue("a", 2)

    work(concurrency=1, burst=True).finished.result(60)

    assert outcomes(id) == ["failed", "failed", "succeeded"]


def test_a_worker_goes_on_without_a_second_connection(work, second_connection, caplog):
    caplog.set_level("INFO", "jobs.worker")
    second_connection(refuse)
    enqueue_many([handlers.echo.prepare()] * 20)

    work(concurrency=2, burst=True).finished.result(60)

    assert monitor.count_jobs(JobQuery(state="succeeded")) == Attempt.objects.count() == 20
    assert caplog.text.count("A second connection could not write") == 1
    assert "tok_secret" not in caplog.text


def test_a_worker_that_cannot_write_stops_claiming(work, monkeypatch, second_connection):
    refusals = []

    def finish_and_claim(results, request, real=dispatcher.finish_and_claim):
        if results and len(refusals) < 3:
            refusals.append(Attempt.objects.count())
            raise OperationalError
        return real(results, request)

    monkeypatch.setattr(dispatcher, "finish_and_claim", finish_and_claim)
    second_connection(refuse)
    enqueue_many([handlers.echo.prepare()] * 10)
    work(concurrency=1)

    wait_for(lambda: monitor.count_jobs(JobQuery(state="succeeded")) == 10)
    assert refusals == [2, 2, 2]


def test_a_dead_letter_is_announced_once_although_the_reply_was_lost(
    work, notes, second_connection
):
    second_connection(lambda write: refuse(write()))
    id = handlers.permanent.enqueue()

    work(burst=True).finished.result(60)

    assert outcomes(id) == ["failed"]
    assert notes.read() == [f"dead {id} dead_lettered jobs.Permanent"]
