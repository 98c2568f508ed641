"""Batches and follow-ups, run by ``drain`` and by real workers."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from cryptography.fernet import Fernet
from django.db import connections, transaction

from jobs import Batch, JobContext, JobQuery, JobState, fair_key, monitor, operations
from jobs.client import batch as batch_module
from jobs.core import lifecycle
from jobs.integrations.celery.context import TaskContext
from jobs.models import Attempt, Job, StoredBatch
from jobs.operations import batches
from jobs.operations.redaction import TagsToErase, redact_tags
from jobs.store import settling
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.prune import prune
from jobs.store.rekey import rekey
from jobs.store.results import AttemptResult
from jobs.testing import capture, drain
from tests.handlers import batches as handlers
from tests.handlers.batches import make_batch, ran, step
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db

CALLBACKS = {"on_success": {"name": "success"}, "on_finish": {"name": "finish"}}


@pytest.fixture(autouse=True)
def _forget():
    ran.clear()


def start(*jobs, **options):
    jobs = [{"name": each} if isinstance(each, str) else each for each in jobs]
    return make_batch("run", jobs, **CALLBACKS | options).enqueue()


def state(id):
    return monitor.get_batch(id).state


def members(id, **more):
    return [job.id for job in reversed(monitor.list_jobs(JobQuery(batch_id=id, **more)))]


def claim():
    return claim_jobs(ClaimRequest("w", [], 1, 60)).claims[0]


def succeed(claimed, *follow_ups):
    return finish_attempts(
        [AttemptResult(*claimed.ref, lifecycle.SUCCEEDED, follow_ups=follow_ups)]
    )


def prune_all(*states):
    list(prune(dict.fromkeys(states or [JobState.SUCCEEDED], timedelta(0))))


def test_follow_ups_are_stored_with_a_success_and_only_then():
    with fair_key("acme"):
        first = step.enqueue("a", fails=1, then=[{"name": "b", "then": [{"name": "c", "dies": 1}]}])
    drain()
    assert ran == ["a", "a", "b", "c"]
    c, b, _ = monitor.list_jobs()
    assert (b.parent_id, c.parent_id, c.fair_key, c.batch_id) == (first, b.id, "acme", None)
    assert monitor.count_jobs(JobQuery(ancestor_id=first, state="dead_lettered")) == 1
    operations.requeue([b.id])
    drain()
    assert ran[4:] == ["b", "c"]


def test_a_stale_owner_and_an_erased_job_store_no_follow_up():
    step.enqueue("a"), step.enqueue("b")
    first, second = claim(), claim()
    assert succeed(first, step.prepare("x"))
    assert not succeed(first, step.prepare("x"))
    operations.erase([second.job_id])
    succeed(second, step.prepare("x"))
    assert monitor.count_jobs() == 2


def test_the_run_carries_on_once_its_dead_letters_are_mended():
    id = start("a", {"name": "b", "dies": 2, "then": [{"name": "c"}]}, tags={"tenant": "42"})
    assert state(id) == "running"
    for _ in range(2):
        drain()
        assert (state(id), ran.count("finish"), ran.count("success")) == ("failed", 1, 0)
        operations.requeue(JobQuery(batch_id=id))
        assert state(id) == "running"
    drain()
    batch = monitor.get_batch(id)
    assert (batch.state, batch.counts, ran[-2:]) == (
        "succeeded",
        {"succeeded": 5},
        ["c", "success"],
    )
    assert monitor.get_tag_facet("tenant")[0].count == 5
    assert {monitor.get_sensitive_data(each).output for each in members(id)} == {id}
    operations.requeue(members(id)[:1])
    drain()
    assert (ran.count("success"), state(id)) == (1, "succeeded")


def test_an_empty_batch_succeeds_at_once_and_a_plain_enqueue_joins_none():
    id, bare = start(), Batch("bare", []).enqueue()
    assert (len(members(id)), state(id), state(bare)) == (2, "running", "succeeded")
    other = Batch("other", [handlers.enqueues_plainly.prepare()]).enqueue()
    drain()
    assert len(members(other)) == 1
    prune_all()
    assert not StoredBatch.objects.exists()


def test_callbacks_count_for_the_state_and_never_for_the_triggers():
    id = start({"name": "a", "dies": 1}, on_finish={"name": "finish", "dies": 1})
    drain()
    operations.requeue(members(id)[:1])
    drain()
    assert (ran, state(id)) == (["a", "finish", "a", "success"], "failed")


def test_an_outer_batch_waits_for_inner_members_and_callbacks():
    inner = {"name": "inner", "jobs": [{"name": "x"}], "on_success": {"name": "y", "dies": 1}}
    id = start({"name": "a", "batch": inner}, tags={"tenant": "42"})
    drain()
    assert (ran, state(id)) == (["a", "x", "y", "finish"], "failed")
    assert [(b.name, b.parent_id) for b in monitor.list_batches()] == [("inner", id), ("run", None)]
    assert (
        monitor.count_jobs(JobQuery(batch_id=id)) == monitor.get_tag_facet("tenant")[0].count == 4
    )
    assert len(monitor.list_batches(JobQuery(state="dead_lettered"))) == 2
    assert not monitor.list_batches(JobQuery(queue="other"))
    operations.requeue(JobQuery(batch_id=id))
    drain()
    assert (ran[4:], state(id)) == (["y", "success"], "succeeded")


def test_the_limits_are_refused_with_their_cause(monkeypatch):
    id = Batch("outer", [handlers.nests.prepare()]).enqueue()
    too_many, fitting = handlers.many.enqueue(7), handlers.many.enqueue(6)
    monkeypatch.setattr(batch_module, "MAX_FOLLOW_UPS", 6)
    drain()
    assert monitor.get_batch(id).counts == {"succeeded": 19, "dead_lettered": 1}
    assert [monitor.get_job(j).state for j in (too_many, fitting)] == ["dead_lettered", "succeeded"]
    assert "at most 6 follow-up" in monitor.get_sensitive_data(too_many).errors[0].message
    before = monitor.count_jobs()
    monkeypatch.setattr(batch_module, "MAX_MEMBERS", 2500)
    with pytest.raises(ValueError, match="at most 2,500"):
        Batch("large", [step.prepare("x")] * 2501).enqueue()
    assert (monitor.count_jobs(), monitor.list_batches()[0].name) == (before, "deeper")


@pytest.mark.parametrize("options", [{"unique": "k"}, {"debounce": "k"}])
def test_what_cannot_be_a_member_is_refused(options):
    job = step.using(**options).prepare("x")
    for attempt in (
        Batch("b", [job]).enqueue,
        lambda: Batch("b", [], on_finish=job),
        lambda: JobContext(1, 1).then(job),
    ):
        with pytest.raises(ValueError, match="unique or debounced"):
            attempt()
    with pytest.raises(TypeError, match="prepare"):
        Batch("b", [step]).enqueue()
    with pytest.raises(RuntimeError, match="Celery"):
        TaskContext(1, "task").then(job)
    (once := make_batch("once", [{"name": "x"}])).enqueue()
    with pytest.raises(ValueError, match="has been used"):
        once.enqueue()


def test_it_joins_the_callers_transaction_and_is_captured():
    with transaction.atomic():
        start("a")
        transaction.set_rollback(True)
    with capture() as captured:
        async_to_sync(make_batch("run", [{"name": "a"}], tags={"k": "v"}).aenqueue)()
    assert [(job.batch, job.kwargs, len(job.tags)) for job in captured] == [
        ("run", {"name": "a"}, 1)
    ]
    assert Job.objects.count() == StoredBatch.objects.count() == 0


def test_a_large_batch_is_stored_in_flat_memory():
    def peak(count):
        tracemalloc.start()
        Batch("large", (step.prepare("x") for _ in range(count))).enqueue()
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(12_000) < 1.5 * peak(4000)


def test_a_cancel_withholds_success_and_an_operator_can_continue():
    id = start("a", "b", on_finish={"name": "finish", "then": [{"name": "tidy"}]})
    running = claim()
    assert operations.cancel_batch(id, actor="ann").moved == 2
    with pytest.raises(operations.ActionRefused, match="still running"):
        operations.continue_batch(id)
    succeed(running, step.prepare("later"), make_batch("inner", [{"name": "x"}])._prepare(None))
    drain()
    assert (ran, state(id)) == (["finish", "tidy"], "cancelled")
    assert monitor.get_batch(id).counts == {"succeeded": 3, "cancelled": 3}
    job = operations.continue_batch(id, actor="ann", reason="Good enough.")
    with pytest.raises(operations.ActionRefused, match=f"already, as job {job}"):
        operations.continue_batch(id)
    drain()
    assert ran[2:] == ["success"]
    assert [(e.action, e.moved) for e in monitor.list_audit()] == [
        ("continue_batch", 1),
        ("cancel_batch", 2),
    ]


def test_workers_finish_a_cancel_that_was_cut_short(monkeypatch):
    monkeypatch.setattr("jobs.operations.moving.SIZE", 2)
    id = start(*"abcde")
    assert batches.start_cancel(id, actor="ann", reason="", seconds=0).moved == 2
    while batches.advance_cancels():
        pass
    assert monitor.get_batch(id).counts == {"cancelled": 5, "scheduled": 1}


def test_a_callback_whose_worker_died_is_found_and_no_requeue_hides_it():
    first, second = start("a"), start("b")
    succeed(claim()), succeed(claim())
    operations.requeue(members(first))
    assert len(members(first)) == 3
    assert settling.Sweep().step()
    assert not settling.Sweep().step()
    assert len(members(second)) == 3


def test_an_expired_or_cancelled_member_ends_the_batch_as_cancelled():
    late = step.using(expires=timedelta(microseconds=1)).prepare("late")
    id = Batch("run", [late, step.prepare("a"), step.prepare("b")], on_finish=step.prepare("f"))
    id = id.enqueue()
    operations.cancel(members(id)[1:2])
    drain()
    assert (ran, state(id)) == (["b", "f"], "cancelled")


def test_an_erased_member_counts_as_cancelled_and_the_callbacks_go_with_the_last():
    id = start("a", "b")
    running = claim()
    operations.erase([running.job_id])
    succeed(running)
    drain()
    batch = monitor.get_batch(id)
    assert (ran, batch.state, batch.pruned) == (["b", "finish"], "cancelled", {"cancelled": 1})
    operations.erase(JobQuery(batch_id=id))
    operations.erase(JobQuery(batch_id=start("c")))
    assert Job.objects.count() == StoredBatch.objects.count() == 0


def test_pruned_members_are_remembered_until_the_last_goes():
    inner = {"name": "inner", "jobs": [{"name": "x"}]}
    id = start({"name": "a", "batch": inner}, {"name": "b", "dies": 1}, {"name": "c", "dies": 1})
    drain()
    prune_all()
    [batch] = monitor.list_batches()
    assert (batch.counts, batch.pruned) == ({"dead_lettered": 2}, {"succeeded": 3})
    operations.requeue(members(id)[:1])
    prune_all(JobState.DEAD_LETTERED)
    drain()
    assert ("success" in ran, state(id)) == (False, "failed")
    prune_all()
    assert not monitor.list_batches()


def test_waiting_callbacks_are_sealed_rekeyed_and_redacted(configure):
    old, new = Fernet.generate_key(), Fernet.generate_key()
    configure(ENCRYPTION_KEYS=[old])
    start("a", on_success={"name": "s3cret"}, tags={"email": "ann@example.com"})
    redact_tags(TagsToErase("email"), actor="ann")
    stored = repr([*StoredBatch.objects.defer(None).values()])
    assert not any(text in stored for text in ("s3cret", "ann@"))
    configure(ENCRYPTION_KEYS=[new, old])
    list(rekey())
    configure(ENCRYPTION_KEYS=[new])
    drain()
    assert "s3cret" in ran


@pytest.mark.slow
def test_three_workers_enqueue_each_callback_once_and_after_every_member(start_worker):
    inner = {"name": "inner", "jobs": [{"name": "x"}] * 3, **CALLBACKS}
    ids = [start("a", {"name": "b", "batch": inner}, {"name": "c", "fails": 1}) for _ in range(30)]
    for _ in range(3):
        start_worker()
    wait_for(lambda: not StoredBatch.objects.filter(state="running").exists(), "the batches")
    for id in ids:
        assert monitor.get_batch(id).counts == {"succeeded": 10}
        attempts = Attempt.objects.filter(job__in=members(id))
        own = attempts.filter(job__batch_id=id, job__callback__isnull=False)
        work = attempts.exclude(id__in=own).latest("finished_at")
        assert work.finished_at <= own.earliest("started_at").started_at


@pytest.mark.slow
def test_a_burst_runs_a_batch_to_its_end(start_worker):
    id = start({"name": "a", "then": [{"name": "b"}]})
    assert start_worker("--burst").wait(60) == 0
    assert (state(id), len(members(id))) == ("succeeded", 4)


@pytest.mark.postgres
def test_members_end_while_their_batch_is_locked(transactional_db):
    id = start("a")
    with ThreadPoolExecutor(1) as worker, transaction.atomic():
        settling.lock([id])
        assert worker.submit(lambda: succeed(claim(), step.prepare("b"))).result(10)
        assert worker.submit(lambda: succeed(claim())).result(10)
        assert worker.submit(settling.settle_ended, [id]).result(10) == (0, {id})
        worker.submit(connections.close_all)
    assert settling.settle_ended([id]) == (2, set())
