"""PostgreSQL's work for a batch grows with the batch alone, whatever its statistics say."""

import pytest
from django.db import connection

from jobs import enqueue_many, operations
from jobs.core.lifecycle import SUCCEEDED
from jobs.models import Job
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import PAUSED_BACKLOG, ClaimRequest
from jobs.store.postgres import attempts, claim
from jobs.store.postgres.session import Query, fetch
from jobs.store.results import AttemptResult
from tests.handlers.worker import echo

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
    assert most_rows_in_a_step(claim.query(request)) == BATCH


@pytest.mark.parametrize("paused", [0, 1])
def test_a_claim_reads_no_more_with_thousands_of_queues(paused):
    enqueue_many(echo.using(queue=f"queue-{number}").prepare() for number in range(2000))
    if paused:
        operations.pause_queue("queue-0")
    assert not claim.has_paused_backlog(PAUSED_BACKLOG)
    request = ClaimRequest("w", (), BATCH, 30)
    assert most_rows_in_a_step(claim.query(request)) == BATCH + paused


def test_a_claim_does_not_read_a_paused_backlog():
    enqueue_many([echo.using(queue="paused").prepare()] * 2000 + [echo.prepare()] * 100)
    operations.pause_queue("paused")
    request = ClaimRequest(
        "w", (), BATCH, 30, paused_backlog=claim.has_paused_backlog(PAUSED_BACKLOG)
    )
    assert most_rows_in_a_step(claim.query(request)) == BATCH
