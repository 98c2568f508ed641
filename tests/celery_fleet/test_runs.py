"""Each way that a run can end, on real workers."""

from datetime import timedelta
from uuid import uuid4

import celery
import pytest
from django.db import transaction

from jobs import JobQuery, JobTags, monitor, tagged
from jobs.integrations.celery import flush
from jobs.integrations.celery.recorder import recorder
from jobs.models import Attempt, CeleryTask, Job
from jobs.testing import drain
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import (
    history,
    job_of,
    output_of,
    start_worker,
    tag_texts,
    wait_for_history,
)
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

TENANT = JobTags.EMPTY.with_tag("tenant", "42")
SUCCEEDED = ("succeeded", None)
CHILD_LOST = ("lost", "billiard.exceptions.WorkerLostError")
PRESUMED_LOST = ("lost", "jobs.WorkerLost")


def redeliver(result):
    """Do for one message what Redis's transport does when its visibility timeout has passed."""
    unacked = tasks.board().hgetall("unacked")
    [tag] = [tag for tag, message in unacked.items() if result.id.encode() in message]
    with tasks.app.connection_for_write() as connection:
        connection.default_channel.qos.restore_by_tag(tag.decode())


def test_a_success_has_tags_from_all_three_attach_points(fleet):
    with tagged(JobTags.EMPTY.with_tag("tenant", "7").with_tag("region", "eu")):
        result = tasks.report.apply_async(kwargs={"tenant": "42"}, tags=TENANT, queue="mail")

    job = job_of(result, "succeeded")
    assert tag_texts(job) == {"billing", "report", "tenant=42", "region=eu", "amount-band=high"}
    assert (job.engine, job.wire_name, job.queue) == ("celery", tasks.report.name, "mail")
    data = monitor.get_sensitive_data(job.id)
    assert data.payload == {"args": [], "kwargs": {"tenant": "42"}}
    assert data.output == {"job": job.id, "attempt": 1, "tags": 5}
    [attempt] = monitor.list_attempts(job.id)
    assert job.enqueued_at <= attempt.started_at <= attempt.finished_at == job.finished_at
    assert "must be a string, not int" in attempt.warnings[0]
    assert monitor.list_external_ids(job.id) == [result.id]


@pytest.mark.parametrize("headers", [None, {"trace": "t1"}])
def test_retries_are_attempts_of_one_job(fleet, headers):
    result = tasks.flaky.apply_async([2, 0, headers], tags=TENANT)

    job = job_of(result, "succeeded")
    wait_for_history(job, ("failed", "ConnectionError"), ("failed", "ConnectionError"), SUCCEEDED)
    job = monitor.get_job(job.id)
    assert tag_texts(job) == {"tenant=42", "try=0", "try=1", "try=2"}
    assert (job.error_type, job.max_attempts, monitor.count_jobs()) == (None, 3, 1)
    assert output_of(job) == 2, "the last retry's message still carried the tenant"


def test_a_job_waits_for_its_retry(fleet):
    job = job_of(tasks.flaky.delay(1, countdown=3600), "scheduled", attempts=1)

    assert (job.retrying, job.error_type, job.budget) == (True, "ConnectionError", 2)
    assert timedelta(minutes=59) < job.due_at - job.enqueued_at < timedelta(minutes=62)


def test_a_final_failure_is_an_encrypted_dead_letter(fleet):
    job = job_of(tasks.fragile.delay("token-123"), "dead_lettered")

    wait_for_history(job, ("failed", "KeyError"), ("failed", "KeyError"))
    assert (job.error_type, job.budget, tag_texts(job)) == ("KeyError", 0, {"tried"})
    for error in monitor.get_sensitive_data(job.id).errors:
        assert error.message == "'secret token-123'"
        assert "in fragile" in error.traceback
    stored = [
        *Job.objects.values_list("_payload", flat=True),
        *Attempt.objects.values_list("_error", flat=True),
        *CeleryTask.objects.values_list("_message", flat=True),
    ]
    assert [text[:7] for text in stored] == ["fernet:"] * 4


def test_a_rolled_back_publisher_leaves_one_job_as_the_task_still_runs(fleet):
    with transaction.atomic():
        result = tasks.add.apply_async([1, 2], tags=TENANT)
        transaction.set_rollback(True)

    assert tag_texts(job_of(result, "succeeded")) == {"math", "tenant=42"}
    assert monitor.count_jobs() == 1


def test_a_publish_that_is_reported_after_the_run_changes_nothing(fleet):
    # Holding the lock keeps this process's thread from writing.
    with recorder._changed:
        result = tasks.add.apply_async([1, 2], tags=TENANT)
        before = job_of(result, "succeeded")

    assert flush(60)
    [job] = monitor.list_jobs()
    assert (job.id, job.state, history(job)) == (before.id, "succeeded", [SUCCEEDED])
    assert (tag_texts(job), output_of(job)) == ({"math", "tenant=42"}, 3)


def test_our_own_worker_leaves_celery_jobs_alone(broker):
    result = tasks.add.apply_async([1, 2], queue="unserved")
    job_of(result, "scheduled")

    assert drain() == 0
    assert job_of(result, "scheduled").attempts == 0


def test_a_child_that_is_killed_takes_no_earlier_success_with_it(broker, shared_workers):
    quick = [tasks.add.delay(number, 1) for number in range(8)]
    killers = [tasks.die.delay(uuid4().hex) for _ in range(4)]

    for result in killers:
        assert history(job_of(result, "dead_lettered")) == [CHILD_LOST]
    assert [output_of(job_of(result, "succeeded")) for result in quick] == [*range(1, 9)]


def test_a_task_and_an_output_too_large_for_the_relay(fleet):
    job = job_of(tasks.add.delay("x" * 100_000, "y"), "succeeded")

    assert (history(job), len(output_of(job))) == ([SUCCEEDED], 100_001)


@pytest.mark.postgres
class TestOtherEndings:
    def test_a_killed_child_whose_task_is_redelivered_or_retried(self, fleet):
        redelivered = tasks.die_redelivered.delay(uuid4().hex)
        retried = tasks.die_retried.delay(uuid4().hex)

        wait_for_history(job_of(redelivered, "succeeded"), PRESUMED_LOST, SUCCEEDED)
        if celery.VERSION >= (5, 7):
            wait_for_history(job_of(retried, "succeeded"), CHILD_LOST, SUCCEEDED)
        else:
            wait_for_history(job_of(retried, "dead_lettered"), CHILD_LOST)

    def test_time_limits(self, fleet):
        hard = tasks.hold.apply_async(["never"], time_limit=2)
        soft = tasks.hold.apply_async(["never"], soft_time_limit=2)

        for result, error in ((hard, "TimeLimitExceeded"), (soft, "SoftTimeLimitExceeded")):
            expected = "timed_out", f"billiard.exceptions.{error}"
            assert history(job_of(result, "dead_lettered")) == [expected]

    def test_rejections(self, fleet):
        again = tasks.reject.delay(uuid4().hex, requeue=True)
        dropped = tasks.reject.delay(uuid4().hex, requeue=False)

        wait_for_history(job_of(again, "succeeded"), ("failed", "OSError"), SUCCEEDED)
        assert history(job_of(dropped, "dead_lettered")) == [("failed", "OSError")]

    def test_expired_and_revoked_tasks_are_cancelled(self, fleet):
        expired = tasks.add.apply_async([1, 2], countdown=0.5, expires=0.1)
        terminated = tasks.hold.delay("never")
        job_of(terminated, "running")
        tasks.app.control.revoke(terminated.id, terminate=True)

        assert history(job_of(expired, "cancelled")) == []
        assert history(job_of(terminated, "cancelled")) == [("cancelled", None)]

    def test_a_task_that_no_worker_knows_is_a_dead_letter(self, fleet):
        result = tasks.app.send_task("retired", [1], tags=TENANT)

        job = job_of(result, "dead_lettered")
        assert history(job) == [("failed", "celery.exceptions.NotRegistered")]
        assert (job.wire_name, tag_texts(job)) == ("retired", {"tenant=42"})

    @pytest.mark.release
    def test_a_killed_worker_loses_its_runs_and_a_live_one_keeps_them(self, fleet, processes):
        name = uuid4().hex
        doomed = start_worker(processes, name)
        # It starts first and has the same lease, so only its renewals keep it running.
        alive = tasks.hold.delay(name)
        job_of(alive, "running")
        early = tasks.hold.apply_async(["never"], queue=name)
        late = tasks.hold_late.apply_async([name], queue=name)
        job_of(early, "running"), job_of(late, "running")

        doomed.kill_group()
        processes.manage("backwave_worker", "--maintenance-only", settings={"CELERY_LEASE": 3})

        assert history(job_of(early, "dead_lettered")) == [PRESUMED_LOST]
        waiting = job_of(late, "scheduled")
        assert (history(waiting), waiting.retrying) == ([PRESUMED_LOST], True)
        job_of(alive, "running")
        tasks.board().set(f"open:{name}", 1)
        assert history(job_of(alive, "succeeded")) == [SUCCEEDED]

        redeliver(late)
        start_worker(processes, name, concurrency=1)
        assert history(job_of(late, "succeeded")) == [PRESUMED_LOST, SUCCEEDED]

    @pytest.mark.release
    def test_pools_that_do_not_fork(self, broker, processes):
        results = []
        for pool in ("threads", "solo"):
            start_worker(processes, pool, pool=pool)
            results.append(tasks.flaky.apply_async([1], tags=TENANT, queue=pool))

        for result in results:
            job = job_of(result, "succeeded")
            wait_for_history(job, ("failed", "ConnectionError"), SUCCEEDED)
            assert tag_texts(monitor.get_job(job.id)) == {"tenant=42", "try=0", "try=1"}


@pytest.mark.smoke
def test_many_tasks_over_two_workers_are_counted_exactly(fleet):
    name, sent = uuid4().hex, 600
    for number in range(sent):
        tasks.count.apply_async([name], tags=JobTags.EMPTY.with_tag("tenant", str(number % 3)))

    wait_for(lambda: monitor.count_jobs(JobQuery(state="succeeded")) == sent, "all of them", 150)
    assert monitor.count_jobs() == Attempt.objects.count() == sent
    assert [(f.value, f.count) for f in monitor.get_tag_facet("tenant")] == [
        (tenant, sent // 3) for tenant in "012"
    ]
    assert {f.value: f.count for f in monitor.get_tag_facet("")} == {
        "counted": sent,
        "processed": sent,
    }
    workers = Attempt.objects.values_list("worker", flat=True)
    assert len({worker.partition(":")[0] for worker in workers}) == 2
