"""What handlers themselves see of limits, under real workers."""

import json
import os
import signal
from collections import Counter, defaultdict
from contextlib import suppress

import pytest
from django.db import Error, connection

from jobs import JobQuery, db, enqueue_many, monitor
from jobs.limits import statements
from jobs.limits.reads import get_hold
from jobs.models import Attempt, Job
from jobs.store import get_store
from jobs.store.attempts import claim_jobs
from jobs.store.claim import ClaimRequest
from jobs.store.postgres.session import Query
from tests.handlers.limits import importer, overrun, paced, pairs, serial, shared_a, shared_b
from tests.handlers.worker import gated, mark
from tests.store.test_plans import most_rows_in_a_step, most_rows_of_a_claim
from tests.support.processes import is_alive
from tests.support.waiting import wait_for
from tests.worker.history import outcomes, reaches

pytestmark = pytest.mark.slow


def wait_until_succeeded(count):
    wait_for(lambda: monitor.count_jobs(JobQuery(state="succeeded")) == count)


def start_workers(start_worker, *argument_lists):
    workers = [start_worker(*arguments) for arguments in argument_lists]
    wait_for(lambda: len(monitor.list_workers()) == len(workers))
    return workers


def replay(notes):
    """By account: the most jobs that ran at once, and the ids in the order of their starts."""
    running, most, order = Counter(), Counter(), defaultdict(list)
    for event, account, id, *_ in map(str.split, notes.read()):
        running[account] += 1 if event == "start" else -1
        most[account] = max(most[account], running[account])
        if event == "start":
            order[account].append(int(id))
    return most, order


def test_three_workers_keep_every_limit_and_the_order(start_worker, notes):
    start_workers(start_worker, [], [], [])
    jobs = [serial.prepare(f"s{n % 4}", 0.005) for n in range(60)]
    jobs += [pairs.prepare("p", 0.1) for _ in range(12)]
    jobs += [paced.prepare("r") for _ in range(50)]
    ids = enqueue_many(jobs)
    wait_until_succeeded(len(ids))

    most, order = replay(notes)
    assert [most[account] for account in ("s0", "s1", "s2", "s3", "p")] == [1, 1, 1, 1, 2]
    assert [order[f"s{n}"] for n in range(4)] == [ids[n:60:4] for n in range(4)]
    attempts = Attempt.objects.order_by("started_at")
    assert attempts.count() == len(ids)
    starts = [each.started_at for each in attempts.filter(job__wire_name="l.paced")]
    assert min(late - early for early, late in zip(starts, starts[20:], strict=False)).seconds >= 1


def test_a_limit_holds_for_a_type_that_a_handler_was_first_to_import(start_worker, notes):
    importer.enqueue()
    start_worker()
    wait_until_succeeded(9)
    assert replay(notes)[0] == {"a": 1}


@pytest.mark.parametrize("stops_by", ["returning", "being killed"])
def test_a_handler_past_its_timeout_keeps_its_place_until_it_stops(start_worker, notes, stops_by):
    gated.enqueue("neighbour")
    first, _ = overrun.enqueue("stuck"), overrun.enqueue()
    start_worker()
    stuck = int(notes.wait(f"start a {first} 1").split()[-1])
    # New work goes to another executor once the timeout has passed.
    wait_for(lambda: any(each.draining for w in monitor.list_workers() for each in w.executors))
    mark.enqueue("later")
    notes.wait("later")
    assert (outcomes(first), sum(note.startswith("start") for note in notes.read())) == ([None], 1)

    notes.open("stuck" if stops_by == "returning" else "neighbour")
    reaches(first, "succeeded")
    assert outcomes(first) == ["timed_out", "succeeded"]
    assert is_alive(stuck) == (stops_by == "returning")


def test_types_that_share_a_limit_take_turns_across_queues_and_workers(start_worker, notes):
    start_workers(start_worker, ["--queues=a"], ["--queues=b"])
    a, b = shared_a.using(queue="a"), shared_b.using(queue="b")
    wait_for(lambda: [queue.workers for queue in monitor.list_queues()] == [1, 1])
    ids = enqueue_many(each.prepare("both") for each in (a, a, b, a, b, b, a, a))
    wait_until_succeeded(8)
    assert replay(notes) == ({"both": 1}, {"both": ids})


def test_a_burst_runs_a_whole_line(start_worker, notes):
    ids = enqueue_many(serial.prepare("a") for _ in range(20))
    assert start_worker("--burst").wait() == 0
    assert replay(notes) == ({"a": 1}, {"a": ids})


def test_held_jobs_take_no_slot(start_worker, notes):
    holder, next_in_line, *_ = enqueue_many(serial.prepare("a", gate="go") for _ in range(50))
    mark.enqueue("passed")
    start_worker("--concurrency=2")
    notes.wait("passed")
    notes.wait("start a")
    assert get_hold(next_in_line).running == [holder]
    assert monitor.count_jobs(JobQuery(phase="held")) == 49


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_workers_place_is_freed_exactly_once(start_worker, notes, fault):
    first, second, third = enqueue_many(serial.prepare("a", gate=gate) for gate in "123")
    victim = start_worker("--lease=1")
    executor = int(notes.wait(f"start a {first} 1 ").split()[-1])
    with db.writing():  # Frozen in a write on SQLite, it would hold up every worker.
        os.kill(executor, signal.SIGSTOP)
        victim.send_signal(fault)
    if fault == signal.SIGKILL:
        with suppress(ProcessLookupError):
            os.kill(executor, fault)
    start_worker("--lease=1")
    notes.wait(f"start a {first} 2 ")
    notes.open("1")
    notes.wait(f"start a {second} 1 ")
    if fault == signal.SIGSTOP:
        os.kill(executor, signal.SIGCONT)
        victim.send_signal(signal.SIGCONT)
        wait_for(lambda: "nothing was written" in victim.output)
    mark.enqueue("later")
    notes.wait("later")
    assert get_hold(third).running == [second]
    notes.open("everything")
    wait_until_succeeded(4)


@pytest.mark.postgres
def test_a_worker_frozen_inside_a_keys_lock_loses_it(work, notes):
    serial.enqueue("a")
    key = [{"key": Job.objects.get().limit_key, "description": ""}]

    def freeze():
        with get_store().transaction():
            get_store().run(statements.LOCK_KEYS.each(key))
            work()
            notes.wait("end a")

    with pytest.raises(Error, match=r"idle-in-transaction|closed"):
        freeze()
    connection.close()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("queues", [[], ["default"]])
def test_no_statement_reads_through_the_held_jobs(queues):
    enqueue_many(serial.prepare("a") for _ in range(3000))
    enqueue_many(mark.prepare("") for _ in range(50))
    request = ClaimRequest("test", queues, 10, 60, limited_types=["l.serial"])
    assert len(claim_jobs(request).claims) == 9
    assert most_rows_of_a_claim(request) <= 10
    key = Job.objects.exclude(limit_key=None).first().limit_key
    line = {"key": key, "length": 10, "room": 10, "queue": "default", "lane": "100", "place": 0}
    given = {"items": json.dumps([line]), "after": "", "limit": 10}
    for name in ("READ_USE", "READ_LINES", "COUNT_AHEAD", "LIST_KEYS"):
        assert most_rows_in_a_step(Query(getattr(statements, name).postgres, given)) <= 11, name
