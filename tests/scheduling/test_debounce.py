from datetime import timedelta
from threading import Event

import pytest
from django.db import transaction

from jobs import enqueue_many, monitor, operations
from jobs.core import lifecycle
from jobs.limits.limiter import Limiter
from jobs.models import Job
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.results import AttemptResult
from jobs.testing import capture, drain
from tests.handlers.order import shared
from tests.handlers.worker import echo
from tests.operations.conftest import together  # noqa: F401
from tests.support.rows import dump

pytestmark = pytest.mark.django_db

SECOND = timedelta(seconds=1)
reindex = echo.using(debounce="doc-1")


def claim(**options):
    return claim_jobs(ClaimRequest("w", (), 5, 10**6, **options))


def output(id):
    return monitor.get_sensitive_data(id).output


def test_enqueues_join_the_job_that_waits_up_to_the_longest_delay(clock):
    later = reindex.using(run_after=30 * SECOND, debounce_max=60 * SECOND, expires=5 * SECOND)
    start, id = monitor.now(), later.using(labels=["a"]).enqueue(1)
    for due in (50, 60):
        clock.shift(20)
        assert (drain(), later.using(labels=["b"]).enqueue(due)) == (0, id)
        job = monitor.get_job(id)
        assert (job.due_at - start, job.deadline - job.due_at) == (due * SECOND, 5 * SECOND)
    clock.shift(20)
    assert (drain(), output(id)) == (1, 60)
    assert {tag.value for tag in monitor.get_job(id).tags} == {"a", "b", "echo"}
    assert "doc-1" not in dump()


def test_one_list_joins_itself_and_keys_are_apart():
    others = [echo.using(debounce=2), echo.using(unique="doc-1"), shared.using(debounce="doc-1")]
    jobs = [reindex.prepare(1), *(each.prepare() for each in others), reindex.prepare(2)]
    with capture() as captured:
        enqueue_many(jobs)
    ids = enqueue_many(jobs)
    assert (ids[0], len(set(ids)), captured[0].args) == (ids[-1], 4, (2,))
    assert (drain(), output(ids[0])) == (4, 2)


def test_a_change_during_the_run_runs_after_it_and_its_retries():
    first = reindex.enqueue(1)
    [running] = claim().claims
    dropped = reindex.enqueue(2)
    operations.cancel([dropped])
    last = reindex.enqueue(3)
    assert not claim().claims
    assert monitor.get_job(last).held
    assert reindex.enqueue(4) == last

    finish_attempts([AttemptResult(*running.ref, lifecycle.failed("E", retry_in=0))])
    [retry] = claim().claims
    finish_attempts([AttemptResult(*retry.ref, lifecycle.failed("E", retry_in=None))])
    assert (retry.job_id, drain(), output(last)) == (first, 1, 4)
    assert operations.requeue([first, dropped]).moved == 0
    assert operations.requeue([last]).moved == 1
    operations.erase([last])
    assert operations.requeue([first]).moved == 0


def test_the_limit_key_is_worked_out_anew_and_a_stale_candidate_does_not_start():
    sync, limiter = shared.using(debounce=1), Limiter("w", 30)
    id = sync.enqueue("a", "old")
    old_key, candidates = Job.objects.get().limit_key, claim(limited_types=limiter.types).candidates
    sync.enqueue("b", "new")
    claim(limited_types=limiter.types)
    assert limiter.run(candidates)[0] == []
    assert Job.objects.get().limit_key != old_key
    assert (drain(), output(id)) == (1, "new")


@pytest.mark.postgres
def test_a_job_that_was_joined_waits_for_the_callers_commit(together):  # noqa: F811
    id, joined, looked = reindex.enqueue("old"), Event(), Event()

    def change():
        with transaction.atomic():
            reindex.enqueue("new")
            joined.set()
            assert looked.wait(60)

    def look():
        assert joined.wait(60)
        claims = claim().claims
        looked.set()
        return claims

    assert together(change, look)[1] == []
    assert (drain(), output(id)) == (1, "new")
