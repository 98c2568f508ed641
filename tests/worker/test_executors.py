"""Whatever a handler does to its process, the dispatcher and the other jobs go on."""

import os
import signal
import sys
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import JobQuery, enqueue_many, monitor, operations
from jobs.models import Job
from tests.handlers import executors
from tests.handlers import worker as handlers
from tests.support.processes import is_alive
from tests.support.waiting import wait_for
from tests.worker.history import family, outcomes, reaches, tags, wait_until_gone

pytestmark = pytest.mark.slow

# A library has started a thread, as Sentry does, so the worker must not fork.
WITH_THREAD = """
import sys, threading, time
from django.core.management import execute_from_command_line

threading.Thread(target=time.sleep, args=[600], daemon=True).start()
execute_from_command_line(["manage.py", "backwave_worker", "--skip-checks"])
"""


def output(id):
    reaches(id, "succeeded")
    return monitor.get_sensitive_data(id).output


def shown_executors():
    return {each.pid: each for worker in monitor.list_workers() for each in worker.executors}


@pytest.mark.database_independent
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_code_that_works_in_a_script_works_in_a_job(start_worker, processes, notes, method):
    ids = {name: executors.script.enqueue(name) for name in executors.SCRIPTS}
    on_main_thread = executors.uses_main_thread.enqueue()
    executors.leaves_work.enqueue()
    spawns = method == "spawn"
    worker = processes.start([sys.executable, "-c", WITH_THREAD]) if spawns else start_worker()

    assert {name: output(id) for name, id in ids.items()} == {
        name: expected for name, (_, expected) in executors.SCRIPTS.items()
    }
    assert (output(on_main_thread), outcomes(on_main_thread)) == ("alarm", ["succeeded"])
    assert outcomes(ids["alarm"]) == ["failed", "succeeded"]
    assert ("executors are spawned" in worker.output) == spawns
    notes.wait("atexit")
    assert notes.read()[-2:] == ["thread", "atexit"]
    wait_for(lambda: len(shown_executors()) == 1)
    pids = [process.pid for process in family(worker)]
    worker.terminate()
    assert worker.wait() == 0
    wait_until_gone(*pids)


@pytest.mark.smoke
def test_a_timeout_drains_its_executor_while_a_fresh_one_takes_new_work(start_worker, notes):
    stuck, beside = handlers.stuck.enqueue("stuck"), handlers.gated.enqueue("beside")
    start_worker()
    old = notes.pid("beside")
    assert reaches(stuck, "dead_lettered").error_type == "jobs.JobTimeout"
    assert "wait_at_gate" in monitor.get_sensitive_data(stuck).errors[0].traceback

    assert output(executors.pid.enqueue()) != old
    wait_for(lambda: shown_executors()[old].draining)
    assert (shown_executors()[old].jobs, shown_executors()[old].memory > 10**7) == (1, True)
    notes.open("stuck")
    notes.wait("late")
    notes.open("beside")

    wait_until_gone(old)
    assert (outcomes(stuck), tags(stuck)) == (["timed_out"], {("attempt", "1")})
    assert output(beside) == 1


def test_a_timeout_leaves_no_subprocess_and_isolates_the_later_attempts(start_worker):
    ids = [executors.waits_for_subprocess.enqueue(detached) for detached in (False, True)]
    ids.append(executors.awaits_subprocess.enqueue())
    start_worker()
    for id in ids:
        reaches(id, "dead_lettered")
        assert outcomes(id) == ["timed_out"] * 3
        assert Job.objects.get(id=id).isolate
        assert len(tags(id)) == 3
        wait_until_gone(*(int(pid) for _, pid in tags(id)))


def test_no_job_is_timed_out_or_lost_for_a_neighbours_hold_on_the_gil(start_worker, notes):
    hog = executors.hog.enqueue(4, gate="go")
    start_worker("--lease=1")
    held = notes.pid("go")
    bystanders = [executors.sleeps.enqueue(f"bystander{n}", 0.7) for n in range(5)]
    notes.wait("bystander")
    notes.open("go")

    wait_for(lambda: not shown_executors()[held].answering)
    assert output(executors.pid.enqueue()) != held
    assert outcomes(hog) == [None]
    for id in (hog, *bystanders):
        reaches(id, "succeeded")
        assert outcomes(id) == ["succeeded"]


def test_a_job_that_holds_the_gil_past_its_timeout_keeps_its_tags_stack_and_backoff(start_worker):
    id = executors.backtracks.enqueue()
    start_worker()
    wait_for(lambda: outcomes(id) == ["timed_out"])
    assert tags(id) == {(None, "matching")}
    assert "in backtracks" in monitor.get_sensitive_data(id).errors[0].traceback
    wait = monitor.get_job(id).due_at - monitor.list_attempts(id)[0].finished_at
    assert timedelta(hours=7) <= wait < timedelta(hours=7, seconds=1)


def test_an_executor_that_is_wedged_past_a_timeout_frees_its_other_jobs(start_worker, notes):
    beside = handlers.gated.enqueue("beside")
    start_worker("--lease=1", "--grace=1")
    notes.pid("beside")
    wedged = executors.timed_hog.enqueue(600)
    notes.open("beside2")

    assert reaches(wedged, "dead_lettered").error_type == "jobs.JobTimeout"
    assert outcomes(wedged) == ["lost", "timed_out"]
    assert (reaches(beside, "succeeded").budget, outcomes(beside)) == (2, ["lost", "succeeded"])


@pytest.mark.smoke
def test_a_job_that_kills_its_executor_spares_its_bystanders(start_worker, notes):
    bystanders = [handlers.gated.enqueue(gate) for gate in "ab"]
    killer = executors.killer.enqueue("kill")
    worker = start_worker()
    assert notes.pid("a") == notes.pid("b") == notes.pid("kill")
    notes.open("kill")

    notes.wait(f"dead {killer} dead_lettered jobs.WorkerLost")
    # The bystanders run isolated, at the same time, and other work goes on beside them.
    assert len({notes.pid("a", 2), notes.pid("b", 2), output(executors.pid.enqueue())}) == 3
    notes.open("everything")

    assert outcomes(killer) == ["lost"] * 3
    assert "killed by SIGKILL" in monitor.get_sensitive_data(killer).errors[0].message
    for id in bystanders:
        assert (reaches(id, "succeeded").budget, outcomes(id)) == (2, ["lost", "succeeded"])
    assert worker.poll() is None


@pytest.mark.smoke
def test_a_dead_workers_jobs_run_side_by_side_and_alone_after_a_second_loss(start_worker, notes):
    gates = "abc"
    ids = [handlers.gated.enqueue(gate) for gate in gates]
    for attempt, processes in ((1, 1), (2, 3)):
        worker = start_worker("--lease=1")
        assert len({notes.pid(gate, attempt) for gate in gates}) == processes
        worker.kill()

    start_worker()
    notes.pid("a", 3)
    assert monitor.count_jobs(JobQuery(state="running")) == 1
    notes.open("everything")
    for id in ids:
        assert (reaches(id, "succeeded").budget, outcomes(id)) == (2, ["lost", "lost", "succeeded"])


@pytest.mark.smoke
def test_isolated_jobs_are_limited_and_one_that_ignores_a_cancel_is_killed(start_worker, notes):
    first, second, third = (executors.isolated.enqueue(gate) for gate in "abc")
    start_worker("--max-isolated=2", "--grace=0.2")
    assert len({notes.pid("a"), notes.pid("b"), output(executors.pid.enqueue())}) == 3
    assert outcomes(third) == []

    operations.cancel([first])

    assert reaches(first, "cancelled").error_type is None
    assert (outcomes(first), tags(first)) == (["cancelled"], {("attempt", "1")})
    assert not is_alive(notes.pid("a"))
    notes.pid("c")
    assert outcomes(second) == [None]


@pytest.mark.database_independent
def test_executors_are_retired_between_jobs_by_their_count_or_memory(start_worker):
    sizes = [0, 0, 0, 300, 0, 0]
    ids = enqueue_many(executors.grows.prepare(size) for size in sizes)
    start_worker("--concurrency=1", "--max-jobs=3", "--max-memory=300")
    pids = [output(id) for id in ids]
    assert [pids.index(pid) for pid in pids] == [0, 0, 0, 3, 4, 4]
    wait_until_gone(pids[0], pids[3])


@pytest.mark.database_independent
def test_a_worker_outlives_its_launcher(start_worker):
    worker = start_worker()
    first = output(executors.pid.enqueue())
    _, launcher, _ = family(worker)
    launcher.kill()
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: shown_executors().keys() - {first})
    assert output(executors.pid.enqueue()) != first


def test_a_burst_sends_every_signal_however_slow_its_receiver(start_worker, notes):
    ids = enqueue_many(executors.dies.prepare() for _ in range(40))
    worker = start_worker("--burst", "--max-jobs=15")
    assert worker.wait() == 0
    heard = [note.split() for note in notes.read()]
    assert sorted(int(id) for _, id, _ in heard) == ids
    assert str(worker.pid) not in {pid for *_, pid in heard}


def test_large_payloads_reach_a_busy_executor_without_holding_up_the_leases(start_worker, notes):
    hog = executors.hog.enqueue(2, gate="go")
    start_worker("--lease=1")
    notes.pid("go")
    notes.open("go")
    notes.wait("hogging")
    text = "x" * 900_000
    ids = enqueue_many(handlers.echo.prepare(text) for _ in range(3))
    wait_for(lambda: outcomes(ids[0]))
    later = timezone.now() + timedelta(seconds=1.2)
    wait_for(lambda: (Job.objects.get(id=hog).lease_expires_at or later) >= later)
    assert [output(id) == text for id in ids] == [True] * 3
    assert outcomes(hog) == ["succeeded"]
