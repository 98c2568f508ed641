"""What every implementation of ``Store`` must do. Each suite runs it on its own database."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from jobs import JobState, JobTag, Outcome, db, monitor, operations
from jobs.core import lifecycle
from jobs.models import Attempt, Job, Queue, Worker
from jobs.store import get_store
from jobs.store.attempts import claim_jobs, finish_and_claim, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.recover import find_lost
from jobs.store.results import AttemptResult, AttemptUpdate, Heartbeat
from jobs.store.statements import NOW, Statement
from tests.support.rows import make_job
from tests.worker.history import outcomes, tags

pytestmark = pytest.mark.django_db


def claim(limit=10, queues=(), worker="w", **options):
    return [c.job_id for c in claim_jobs(ClaimRequest(worker, queues, limit, 30, **options)).claims]


def expire(*ids):
    Job.objects.filter(id__in=ids).update(lease_expires_at=timezone.now() - timedelta(minutes=1))


def success(id, attempt):
    tag = JobTag.keyed("attempt", str(attempt))
    output = f"plain:{attempt}"
    return AttemptResult(id, attempt, lifecycle.SUCCEEDED, output=output, tags=[tag])


def test_a_batch_fills_from_the_first_queue_before_the_next():
    low = [make_job(queue="low") for _ in range(3)]
    high = [make_job(queue="high") for _ in range(2)]
    assert claim(4, ["empty", "high", "low"]) == high + low[:2]
    assert outcomes(low[0]) == [None]
    assert outcomes(low[2]) == []


def test_without_names_the_queue_with_the_longest_wait_goes_first():
    ids = [make_job(queue=queue) for queue in ("z", "a", "m", "z", "a")]
    assert [claim(1)[0] for _ in ids] == ids


@pytest.mark.parametrize("queues", [(), ("paused", "default")])
def test_leaves_paused_queues_other_engines_and_later_jobs(queues):
    paused = make_job(queue="paused")
    make_job(engine="celery")
    make_job(due_at=timezone.now() + timedelta(minutes=1))
    due = make_job()
    operations.pause_queue("paused")
    assert claim(queues=queues) == [due]
    operations.resume_queue("paused")
    assert claim(queues=queues) == [paused]


def test_a_job_that_must_run_alone_is_claimed_alone_and_only_when_idle():
    before, alone, behind, last = (make_job(run_alone=n == 1) for n in range(4))
    assert claim() == [before]
    assert claim_jobs(ClaimRequest("w", (), 10, 30, idle=False)).cut_short
    assert claim(1, idle=False, skip_alone=True) == [behind]
    assert claim() == [alone]
    assert claim() == [last]


@pytest.mark.parametrize("options", [{}, {"queues": ["default"]}])
def test_isolated_jobs_past_the_limit_wait_and_hold_back_no_other(options):
    by_type, plain, marked, waiting, behind = (
        make_job(wire_name="heavy"),
        make_job(),
        make_job(isolate=True),
        make_job(isolate=True),
        make_job(),
    )
    options = {"isolated_types": ["heavy"], "idle": False, **options}
    assert claim(isolated_limit=2, **options) == [by_type, plain, marked]
    assert claim(isolated_limit=0, **options) == [behind]
    assert claim(isolated_limit=1, **options) == [waiting]


def test_no_statement_of_a_claim_reads_a_tag():
    texts = [text for name, text in vars(get_store().claim).items() if name.isupper()]
    tables = re.findall(r"(?:FROM|JOIN|INTO|UPDATE) backwave_(\w+)", str(texts))
    assert set(tables) == {"job", "queue", "pause", "attempt", "release", "batch"}


def test_a_stale_owner_writes_nothing_and_a_repeat_is_harmless():
    id = make_job(budget=5)
    claim()
    expire(id)
    finish_attempts(find_lost())
    assert finish_attempts([success(id, 1)]) == {}
    claim()

    assert finish_attempts([success(id, 1), success(id, 2)]) == {(id, 2): "succeeded"}
    finished = monitor.get_job(id)
    assert finish_attempts([success(id, 2)]) == {}

    assert monitor.get_job(id) == finished
    assert (outcomes(id), tags(id)) == (["lost", "succeeded"], {("attempt", "2")})
    assert monitor.get_sensitive_data(id).output == 2


def test_an_exchange_says_that_its_own_outcomes_made_a_job_due():
    done, retried = make_job(), make_job()
    claim()
    failure = AttemptResult(retried, 1, lifecycle.failed("KeyError", retry_in=0))

    written, batch = finish_and_claim([success(done, 1), failure], ClaimRequest("w", (), 10, 30))

    assert written == {(done, 1): "succeeded", (retried, 1): "scheduled"}
    assert (batch.claims, batch.has_more, claim()) == ([], True, [retried])


def test_an_exchange_of_final_outcomes_writes_them_and_claims_the_next_jobs():
    done, dead, first, second, _ = (make_job() for _ in range(5))
    claim(2)
    failure = AttemptResult(dead, 1, lifecycle.failed("KeyError", retry_in=None))

    written, batch = finish_and_claim([success(done, 1), failure], ClaimRequest("w", (), 2, 30))

    assert written == {(done, 1): "succeeded", (dead, 1): "dead_lettered"}
    assert [claim.ref for claim in batch.claims] == [(first, 1), (second, 1)]


def test_a_workers_attempts_are_lost_together_and_only_a_lone_one_costs():
    first, second, lone = make_job(), make_job(), make_job()
    claim(2), claim(1, worker="other")
    celery = make_job("running", engine="celery")
    expire(first, celery)
    assert find_lost() == []

    expire(second, lone)
    finish_attempts(find_lost())

    found = [monitor.get_job(id) for id in (first, second, lone, celery)]
    assert [(job.state, job.budget, job.retrying) for job in found] == [
        ("scheduled", 1, True),
        ("scheduled", 1, True),
        ("dead_lettered", 0, False),
        ("running", 1, False),
    ]


def test_a_renewal_beats_a_recovery_that_has_not_written_yet():
    mine, theirs = make_job(), make_job()
    claim(1), claim(1, worker="other")
    expire(mine, theirs)
    lost = find_lost()
    get_store().renew(Heartbeat("w", ["mail"], 1, 30, {"stopping": False}))
    assert list(finish_attempts(lost)) == [(theirs, 1)]
    assert get_store().held_by("w") == {(mine, 1): False}
    assert Worker.objects.values_list("queues", "status").get() == (["mail"], {"stopping": False})


@pytest.mark.parametrize("outcome", [Outcome.RELEASED, Outcome.TIMED_OUT, Outcome.LOST])
def test_a_cancelled_job_is_not_retried_however_its_attempt_ends(outcome):
    id = make_job(budget=5)
    claim()
    operations.cancel([id])
    expire(id)
    finish_attempts(
        [replace(success(id, 1), transition=lifecycle.Transition(outcome, JobState.SCHEDULED))]
    )
    job = monitor.get_job(id)
    assert (job.state, job.retrying, outcomes(id)) == ("cancelled", False, [outcome])


ADD_QUEUES = Statement(
    postgres="""INSERT INTO backwave_queue (name)
        SELECT name FROM json_to_recordset(%(items)s::json) AS given(name text) RETURNING name""",
    sqlite="INSERT INTO backwave_queue (name) VALUES (%(name)s) RETURNING name",
)
AMONG = Statement(
    postgres="SELECT name FROM backwave_queue WHERE name = ANY (%(names)s::text[]) ORDER BY name",
    sqlite="""SELECT name FROM backwave_queue
        WHERE name IN (SELECT value FROM json_each(%(names)s)) ORDER BY name""",
)


def add_queues(*names):
    return ADD_QUEUES.each([{"name": name} for name in names])


def queues():
    return set(Queue.objects.values_list("name", flat=True))


def test_each_call_gives_its_own_rows_and_sees_the_calls_before_it():
    texts = sorted(["it's", "a\\b", "\\'; --", "100%s %(a)s", "$1", "é😀", '"{,}', "NULL"])
    nothing = Statement("", "").once()
    rows = get_store().run(add_queues(), add_queues(*texts), nothing, AMONG.once(names=texts))
    assert rows == [[], [(text,) for text in texts], [], [(text,) for text in texts]]


def test_a_statement_has_the_time_of_a_tests_clock(monkeypatch, time_machine):
    monkeypatch.setattr(db, "follows_python_clock", True)
    time_machine.move_to(later := timezone.now() + timedelta(days=30), tick=False)
    Queue.objects.create(name="q", paused_at=later - timedelta(days=1))
    before = "SELECT paused_at FROM backwave_queue WHERE paused_at < "
    [[(at,)]] = get_store().run(Statement(before + NOW, before + "%(now)s").once())
    assert at == later - timedelta(days=1)


@pytest.mark.django_db(transaction=True)
def test_a_dispatchers_calls_are_undone_with_their_transaction():
    store = get_store()
    with store.dispatching():
        store.run(add_queues("kept"))
        with store.transaction():
            store.run(add_queues("a"), add_queues("b"))
            transaction.set_rollback(True, db.alias())
        with pytest.raises(IntegrityError), store.transaction():
            store.run(add_queues("c"), add_queues("kept"))
        store.run(add_queues("later"))
    assert queues() == {"kept", "later"}


def test_a_limited_job_is_taken_but_starts_only_when_told(configure):
    configure(RELEASE="v1")
    limited, plain = make_job(wire_name="limited"), make_job()
    request = ClaimRequest("w", (), 10, 30, limited_types=["limited"])
    claimed = claim_jobs(request)
    assert ([c.job_id for c in claimed.candidates], outcomes(limited)) == ([limited], [])

    get_store().start([limited], request, now := db.now())

    jobs = Job.objects.values_list("state", "attempts", "release", "history__worker")
    assert jobs.get(id=limited) == jobs.get(id=plain) == ("running", 1, "v1", "w")
    assert Attempt.objects.get(job=limited).started_at == now


def test_progress_is_written_only_while_the_attempt_runs():
    running, ended = make_job("running"), make_job("succeeded")
    get_store().update_running([AttemptUpdate(id, 1, 3, 9, None) for id in (running, ended)])
    done = dict(Attempt.objects.values_list("job", "progress_done"))
    assert done == {running: 3, ended: None}


def test_timings_worked_out_anew_equal_those_added_up_attempt_by_attempt():
    id = make_job(budget=5)
    ends = [lifecycle.failed("KeyError", retry_in=0), lifecycle.released(), lifecycle.SUCCEEDED]
    for number, transition in enumerate(ends, 1):
        claim()
        Attempt.objects.filter(number=number).update(
            started_at=db.now() - timedelta(seconds=number)
        )
        finish_attempts([AttemptResult(id, number, transition)])
    timings = Job.objects.values_list("run_ms", "wait_ms", "worker_ms")
    added_up = timings.get()
    Job.objects.update(run_ms=None, wait_ms=None, worker_ms=None)
    get_store().time_jobs([id])
    assert timings.get() == added_up
    assert added_up[2] - 1000 >= added_up[0] >= 3000
