"""Signals, timeouts that end a process, and the supervisor."""

import os
import signal
from unittest.mock import Mock

import psutil
import pytest
from django.db import OperationalError

from jobs import monitor
from jobs.models import Worker
from jobs.store import leases
from jobs.worker import dispatcher
from tests.handlers import worker as handlers
from tests.support.waiting import wait_for
from tests.worker.history import outcomes, reaches, tags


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
    monkeypatch.setattr(leases, "held_by", Mock(side_effect=OperationalError))
    worker = work(grace=600)
    wait_for(lambda: "Could not claim" in caplog.text)
    worker.stop()
    worker.finished.result(60)


@pytest.mark.slow
def test_a_thread_past_its_timeout_is_ended_with_its_process(start_worker, notes):
    stuck, beside = handlers.stuck.enqueue("stuck"), handlers.gated.enqueue("beside")
    worker = start_worker()
    assert reaches(stuck, "dead_lettered").error_type == "jobs.JobTimeout"
    assert "_wait" in monitor.get_sensitive_data(stuck).errors[0].traceback

    notes.open("stuck")
    notes.wait("late")
    after = handlers.echo.enqueue()
    notes.open("beside")
    reaches(after, "succeeded")

    assert (outcomes(stuck), tags(stuck)) == (["timed_out"], {("attempt", "1")})
    assert outcomes(beside) == ["succeeded"]
    assert monitor.list_attempts(after)[0].worker != monitor.list_attempts(beside)[0].worker
    worker.terminate()
    assert worker.wait() == 0


@pytest.mark.slow
def test_a_job_that_kills_its_process_spares_its_bystanders(start_worker, notes):
    bystanders = [handlers.gated.enqueue(gate) for gate in "ab"]
    killer = handlers.killer.enqueue("kill")
    supervisor = start_worker("--processes=1", "--lease=1")
    notes.pid("a"), notes.pid("b"), notes.pid("kill")
    for gate in ("a2", "b2", "kill"):
        notes.open(gate)

    notes.wait(f"dead {killer} dead_lettered jobs.WorkerLost")

    assert (outcomes(killer), tags(killer)) == (["lost"] * 3, set())
    for id in bystanders:
        assert (outcomes(id), tags(id)) == (["lost", "succeeded"], {("attempt", "2")})
        assert monitor.get_job(id).budget == 2
    supervisor.terminate()
    assert supervisor.wait() == 0


@pytest.mark.slow
@pytest.mark.postgres
def test_ctrl_c_reaches_the_whole_group_and_counts_once(start_worker, notes):
    ids = [handlers.gated.enqueue(gate) for gate in "ab"]
    supervisor = start_worker("--processes=2", "--concurrency=1", "--grace=600")
    assert len({notes.pid("a"), notes.pid("b"), supervisor.pid}) == 3

    os.killpg(supervisor.pid, signal.SIGINT)
    wait_for(lambda: supervisor.output.count("Stopping") == 2)
    notes.open("a")
    reaches(ids[0], "succeeded")
    assert outcomes(ids[1]) == [None]
    supervisor.terminate()

    assert supervisor.wait() == 0
    assert outcomes(ids[1]) == ["released"]


@pytest.mark.slow
@pytest.mark.postgres
def test_children_stop_when_their_supervisor_is_killed(start_worker):
    supervisor = start_worker("--processes=1")
    wait_for(monitor.has_live_worker)
    (child,) = psutil.Process(supervisor.pid).children()
    supervisor.kill()
    wait_for(lambda: "stopped." in supervisor.output)
    assert f":{child.pid}:" in supervisor.output
    assert not Worker.objects.exists()
