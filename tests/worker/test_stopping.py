"""Signals, and what is left when a worker ends."""

import os
import signal
from unittest.mock import Mock

import pytest
from django.db import OperationalError

from jobs import monitor
from jobs.models import Worker
from jobs.store import get_store
from jobs.worker.dispatcher import loop as dispatcher
from tests.handlers import executors
from tests.handlers import worker as handlers
from tests.support.waiting import wait_for
from tests.worker.history import family, outcomes, reaches, tags, wait_until_gone


def test_sigterm_while_idle(start_worker):
    worker = start_worker()
    wait_for(monitor.has_live_worker)
    worker.terminate()
    assert worker.wait() == 0
    assert not Worker.objects.exists()


def test_sigterm_waits_for_jobs_and_a_second_releases_them(start_worker, notes):
    quick, slow = handlers.gated.enqueue("quick"), handlers.gated.enqueue("slow")
    worker = start_worker("--grace=600")
    notes.pid("quick"), notes.pid("slow")

    worker.terminate()
    wait_for(lambda: "Stopping" in worker.output)
    unclaimed = handlers.echo.enqueue()
    notes.open("quick")
    reaches(quick, "succeeded")
    worker.terminate()

    assert worker.wait() == 0
    job = monitor.get_job(slow)
    assert (job.state, job.budget, job.retrying, job.error_type) == ("scheduled", 2, False, None)
    assert (outcomes(slow), tags(slow)) == (["released"], {("attempt", "1")})
    assert outcomes(unclaimed) == []


def test_a_stop_in_the_middle_of_a_claim_releases_the_job_after_the_grace(work, monkeypatch):
    def claim_then_stop(*arguments, real=dispatcher.finish_and_claim):
        written, batch = real(*arguments)
        if batch and batch.claims:
            worker.stop()
        return written, batch

    monkeypatch.setattr(dispatcher, "finish_and_claim", claim_then_stop)
    worker = work(grace=0.1)
    id = handlers.gated.enqueue("never")
    worker.finished.result()
    assert outcomes(id) == ["released"]


def test_an_idle_worker_stops_without_waiting_for_its_database(work, monkeypatch, caplog):
    monkeypatch.setattr(dispatcher, "finish_and_claim", Mock(side_effect=OperationalError))
    monkeypatch.setattr(get_store(), "held_by", Mock(side_effect=OperationalError))
    worker = work(grace=600)
    wait_for(lambda: "Could not claim" in caplog.text)
    worker.stop()
    worker.finished.result(60)


@pytest.mark.slow
def test_a_signal_to_every_process_counts_once_and_interrupts_no_job(start_worker, notes):
    """As from Ctrl-C, or from systemd, which signals the whole control group."""
    ids = [handlers.gated.enqueue(gate) for gate in "ab"]
    worker = start_worker("--processes=2", "--concurrency=1", "--grace=600")
    assert len({notes.pid("a"), notes.pid("b"), worker.pid}) == 3

    for process in family(worker):
        process.send_signal(signal.SIGTERM)
    wait_for(lambda: monitor.list_workers()[0].stopping)
    notes.open("a")
    reaches(ids[0], "succeeded")
    assert outcomes(ids[1]) == [None]
    os.killpg(worker.pid, signal.SIGINT)

    assert worker.wait() == 0
    assert outcomes(ids[1]) == ["released"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_a_worker_whose_handler_holds_the_gil(start_worker, notes, number):
    id = executors.hog.enqueue(600, with_subprocess=True)
    worker = start_worker("--grace=0.2")
    notes.wait("hogging")
    processes = family(worker)

    worker.send_signal(number)

    assert worker.wait() == (0 if number == signal.SIGTERM else -number)
    assert len(processes) == 4
    wait_until_gone(*(process.pid for process in processes))
    if number == signal.SIGTERM:
        assert (outcomes(id), tags(id)) == (["released"], {(None, "hogging")})


def test_the_health_file_is_touched_while_the_worker_runs(start_worker, tmp_path):
    path = tmp_path / "health"
    worker = start_worker(f"--health-file={path}")
    wait_for(monitor.has_live_worker)
    os.utime(path, (0, 0))
    wait_for(lambda: path.stat().st_mtime > 0)
    worker.terminate()
    assert (worker.wait(), path.exists()) == (0, False)
