"""PostgreSQL's work for a batch grows with the batch alone, whatever its statistics say."""

from datetime import timedelta

import pytest
from django.db import connection

from jobs import enqueue_many, operations
from jobs.core.lifecycle import SUCCEEDED
from jobs.models import Job
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.lanes import find_lanes
from jobs.store.postgres import attempts, claim, session
from jobs.store.postgres.session import Query, fetch
from jobs.store.results import AttemptResult
from tests.handlers.limits import one_at_a_time
from tests.handlers.worker import echo, mark

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]

BATCH = 50


def results(batch):
    return [AttemptResult(*claim.ref, SUCCEEDED) for claim in batch.claims]


def most_rows_in_a_step(statement):
    def most(step):
        rows = (step["Actual Rows"] + step.get("Rows Removed by Filter", 0)) * step["Actual Loops"]
        return max([rows, *map(most, step.get("Plans", []))])

    explain = Query(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement.text}", statement.parameters)
    return most(fetch(explain)[0][0][0][0]["Plan"])


def most_rows_of_a_claim(request):
    """Over the reads before it too."""
    sent = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "fetch", lambda *queries: sent.extend(queries) or fetch(*queries))
        lanes, _ = find_lanes(request)
    take = claim.query(request, request.turns.share(lanes, {}, request.total))
    return max(map(most_rows_in_a_step, [*sent, take]))


@pytest.mark.parametrize("queues", [(), ("default",)])
@pytest.mark.parametrize("upkeep", ["ANALYZE", "VACUUM ANALYZE"])
def test_no_step_reads_the_history_or_the_backlog(queues, upkeep):
    echo.enqueue()
    claim_jobs(ClaimRequest("w", queues, 1, 30))
    Job.objects.all().delete()
    with connection.cursor() as cursor:
        cursor.execute(f"{upkeep} backwave_job, backwave_attempt")
    enqueue_many([echo.prepare()] * 2000)
    finish_attempts(results(claim_jobs(ClaimRequest("w", queues, 1000, 30))))
    request = ClaimRequest("w", queues, BATCH, 30)

    assert most_rows_in_a_step(attempts.finish_query(results(claim_jobs(request)))) == BATCH
    assert most_rows_of_a_claim(request) == BATCH


@pytest.mark.parametrize("queues", [(), ("default",)])
@pytest.mark.parametrize("upkeep", ["ANALYZE", "SELECT FROM"])
def test_a_claim_reads_no_job_that_cannot_start(queues, upkeep):
    later = echo.using(run_after=timedelta(hours=1))
    enqueue_many(later.using(queue=f"q{n}", fair_key=n).prepare() for n in range(2000))
    enqueue_many([echo.using(queue="paused").prepare(), mark.prepare("paused")] * 1500)
    enqueue_many([echo.using(fair_key="paused").prepare(), one_at_a_time.prepare("held")] * 1500)
    operations.pause_queue("paused"), operations.pause_type("w.mark")
    operations.pause_key("paused")
    assert len(claim_jobs(ClaimRequest("w", queues, 10, 30)).claims) == 1
    assert not claim_jobs(ClaimRequest("w", queues, 10, 30)).claims
    enqueue_many([echo.prepare()] * 500)
    with connection.cursor() as cursor:
        cursor.execute(f"{upkeep} backwave_job")
    assert most_rows_of_a_claim(ClaimRequest("w", queues, BATCH, 30)) == BATCH


@pytest.mark.parametrize("queues", [(), ("default",)])
def test_a_claim_reads_no_more_with_thousands_of_fair_keys(queues):
    enqueue_many(echo.using(fair_key=number % 2000).prepare() for number in range(4000))
    assert most_rows_of_a_claim(ClaimRequest("w", queues, BATCH, 30)) <= 2 * BATCH
