from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from threading import Barrier

import pytest
from django.db import IntegrityError, connection, transaction

from jobs import JobTags, enqueue_many, monitor
from jobs.models import Job, Tag
from jobs.store import insert, statements
from jobs.store.attempts import claim_jobs
from jobs.store.claim import ClaimRequest
from tests.handlers.worker import echo

pytestmark = pytest.mark.django_db(transaction=True)


def at_once(function, arguments):
    def call(argument):
        with closing(connection):
            return function(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(call, arguments))


def test_a_rollback_leaves_no_job_and_no_tag():
    with transaction.atomic():
        echo.enqueue()
        transaction.set_rollback(True)
    assert (Job.objects.count(), Tag.objects.count()) == (0, 0)


@pytest.mark.parametrize("limit", [(insert, "BATCH", 2), (statements, "MAX_BATCH_TEXT", 1)])
def test_many_jobs_keep_their_order_tags_and_times_across_batches(monkeypatch, limit):
    monkeypatch.setattr(*limit)
    texts = ["NULL", 'a"b', "{x,y}", "back\\slash", "%s '; --", "\n\t", "😀"]
    due = datetime(2030, 1, 2, 3, 4, 5, 6, tzinfo=UTC)
    prepared = [
        echo.using(tags=JobTags.EMPTY.with_tag(text, text), run_after=due).prepare(text)
        for text in texts
    ]
    ids = enqueue_many(prepared)
    assert ids == sorted(ids)
    assert [monitor.get_job(id).tags for id in ids] == [job.tags for job in prepared]
    assert [monitor.get_sensitive_data(id).payload["args"][0] for id in ids] == texts
    assert {monitor.get_job(id).due_at for id in ids} == {due}


def test_a_batch_that_fails_takes_the_earlier_ones_with_it(monkeypatch):
    monkeypatch.setattr(insert, "BATCH", 2)
    good = echo.prepare()
    with pytest.raises(IntegrityError):
        enqueue_many([good, good, good, replace(good, queue=None)])
    assert not Job.objects.exists()


@pytest.mark.postgres
def test_open_transactions_with_the_same_new_tags_do_not_wait_for_each_other():
    both = Barrier(2, timeout=30)

    def enqueue(labels):
        with transaction.atomic():
            for label in labels:
                echo.using(tags=JobTags.EMPTY.with_label(label)).enqueue()
                both.wait()

    at_once(enqueue, ["pq", "qp"])
    assert Tag.objects.filter(value__in="pq").count() == 4


def test_concurrent_claims_never_share_a_job():
    ids = enqueue_many(echo.prepare() for _ in range(200))

    def claim_all(worker):
        mine = []
        while claims := claim_jobs(ClaimRequest(worker, (), 7, 30)).claims:
            mine += [claim.job_id for claim in claims]
        return mine

    assert sorted(id for mine in at_once(claim_all, "abcd") for id in mine) == ids
