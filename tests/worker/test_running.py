"""A worker on a good day."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from backwave_dash.sample.jobs import tagged_report
from jobs import JobQuery, JobTagPredicate, JobTags, enqueue_many, monitor, operations
from jobs.core import steps
from jobs.models import Attempt, Job, Worker
from jobs.testing import drain
from jobs.worker.dispatcher import loop, recovery
from tests.handlers import worker as handlers
from tests.support.rows import make_job
from tests.support.waiting import wait_for
from tests.worker.history import outcomes, reaches, tags


def test_a_burst_waits_for_what_its_maintenance_is_making_due(work, monkeypatch):
    first, rounds, claims, made_due = handlers.echo.enqueue(), [], [], []
    claim = loop.finish_and_claim
    monkeypatch.setattr(loop, "finish_and_claim", lambda *given: claims.append(1) or claim(*given))

    def step():
        rounds.append(1)
        if len(rounds) > 1 and not made_due:
            reaches(first, "succeeded")
            looks = len(claims) + 2
            wait_for(lambda: len(claims) >= looks, "the worker to look again", 5)
            made_due.append(handlers.echo.enqueue())

    monkeypatch.setitem(steps.registered, "make a job due", lambda worker: step)
    work(burst=True).finished.result()
    assert [monitor.get_job(id).state for id in made_due] == ["succeeded"]


def test_a_burst_runs_what_is_due_and_exits(start_worker, notes):
    plain = handlers.echo.enqueue({"a": [1, "é"]})
    awaited = handlers.counts_groups.enqueue()
    retried = handlers.flaky.enqueue("a", 1)
    dead = handlers.permanent.enqueue()
    later = handlers.echo.using(run_after=timedelta(hours=1)).enqueue()
    orphan = make_job("running", wire_name="w.echo", budget=2, lease_expires_at=timezone.now())

    assert start_worker("--burst").wait() == 0

    assert monitor.get_sensitive_data(plain).output == {"a": [1, "é"]}
    assert (monitor.get_sensitive_data(awaited).output, tags(awaited)) == (0, {(None, "awaited")})
    assert outcomes(retried) == ["failed", "succeeded"]
    assert outcomes(later) == []
    assert outcomes(orphan) == ["lost", "succeeded"]
    assert f"dead {dead} dead_lettered jobs.Permanent" in notes.read()
    assert not Worker.objects.exists()


def test_inherited_keys_and_wrappers(start_worker, notes):
    mine = JobTags.EMPTY.with_tag("tenant", "42").with_tag("order", "1").with_label("loud")
    parent = handlers.parent.using(tags=mine).enqueue()
    async_parent = handlers.async_parent.using(tags=mine).enqueue()
    settings = {
        "INHERIT_KEYS": ["tenant", "batch"],
        "JOB_WRAPPERS": ["tests.handlers.worker.tracker"],
    }

    assert start_worker("--burst", settings=settings).wait() == 0

    child, explicit = monitor.get_sensitive_data(parent).output
    (async_child,) = monitor.get_sensitive_data(async_parent).output
    assert tags(child) == {(None, "echo"), ("tenant", "42"), ("batch", "7")}
    assert tags(explicit) == {(None, "echo"), ("tenant", "9"), ("batch", "7")}
    assert tags(async_child) == {(None, "echo"), ("tenant", "42")}
    assert sorted(notes.read()) == sorted(f"enter {job.id}" for job in monitor.list_jobs())


def test_no_log_line_holds_sensitive_data(start_worker):
    failed, fine = handlers.permanent.enqueue("tok_secret"), handlers.echo.enqueue("tok_secret")
    worker = start_worker("--burst", "--verbosity=2")
    worker.wait()
    assert f"Job {failed} (w.permanent), attempt 1: failed (jobs.Permanent)" in worker.output
    assert f"Job {fine} (w.echo), attempt 1: succeeded" in worker.output
    assert "tok_secret" not in worker.output


def test_a_tagged_report_ends_with_all_six_tags(transactional_db):
    given = JobTags.EMPTY.with_tag("tenant", "42").with_label("priority")
    id = tagged_report.using(tags=given).enqueue(tenant="42")
    call_command("backwave_worker", "--burst", "--queues", " reports ,, reports,")
    assert tags(id) == {
        *((None, label) for label in ("billing", "report", "priority", "processed")),
        ("tenant", "42"),
        ("amount-band", "high"),
    }


def test_warns_of_a_queue_that_nothing_uses(transactional_db, caplog):
    handlers.echo.using(queue="ad-hoc").enqueue()
    call_command("backwave_worker", "--burst", "--queues=reports,ad-hoc,defualt")
    (warning,) = (message for message in caplog.messages if "uses the queue" in message)
    assert warning.endswith("'defualt'. Did you mean 'default'?")


def test_runtime_tags_are_found_only_once_the_attempt_has_ended(work, notes):
    query = JobQuery(tag_predicates=[JobTagPredicate.has_key("attempt")])
    id = handlers.gated.enqueue("gate")
    work()
    notes.pid("gate")
    assert monitor.count_jobs(query) == 0
    notes.open("gate")
    reaches(id, "succeeded")
    assert monitor.count_jobs(query) == 1


def test_an_invalid_runtime_tag_is_only_a_warning(work, caplog):
    id = handlers.bad_tag.enqueue()
    work()
    reaches(id, "succeeded")
    assert tags(id) == {(None, "fine")}
    assert len(monitor.list_attempts(id)[0].warnings) == 2
    assert caplog.text.count("A runtime tag was rejected") == 2


def test_claims_no_more_than_it_has_slots_and_says_who_it_is(work, notes):
    ids = [handlers.gated.enqueue(gate) for gate in "abc"]
    work(concurrency=2, queues=("high", "default"))
    notes.pid("a"), notes.pid("b")

    (worker,) = monitor.list_workers()
    assert (list(worker.queues), worker.concurrency) == (["high", "default"], 2)
    assert list(Attempt.objects.values_list("worker", flat=True)) == [worker.name] * 2
    assert monitor.get_job(ids[2]).state == "scheduled"
    notes.open("a")
    notes.pid("c")


def test_a_cancelled_job_is_told_and_not_retried_but_a_success_stands(work, notes):
    heeds, ignores = handlers.gated.enqueue("a", heed=True), handlers.gated.enqueue("b")
    work()
    notes.pid("a"), notes.pid("b")

    operations.cancel([heeds, ignores])

    assert reaches(heeds, "cancelled").finished_at
    assert (outcomes(heeds), tags(heeds)) == (["cancelled"], {("attempt", "1")})
    notes.open("b")
    assert reaches(ignores, "succeeded").cancel_requested


def test_an_async_handler_is_cancelled_at_its_timeout(work):
    id = handlers.async_stuck.enqueue()
    work()
    reaches(id, "dead_lettered")
    assert (outcomes(id), tags(id)) == (["timed_out"], {(None, "unwound")})


def test_a_transaction_that_a_handler_leaves_open_does_not_reach_the_next_job(work):
    handlers.leaks_transaction.enqueue()
    id = handlers.creates_group.enqueue("kept")
    work(concurrency=1)
    reaches(id, "succeeded")
    assert [group.name for group in Group.objects.all()] == ["kept"]


@pytest.mark.postgres
def test_a_notification_wakes_an_idle_worker(work):
    work(poll=3600)
    for _ in range(3):
        reaches(handlers.echo.enqueue(), "succeeded")


@pytest.mark.postgres
def test_works_with_server_side_binding(work, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {"server_side_binding": True})

    def enqueue_and_drain():
        with closing(connection):
            assert connection.features.uses_server_side_binding
            due = handlers.report.using(run_after=timedelta(hours=-1))
            drained = due.enqueue()
            drain()
            return [drained, *enqueue_many([due.prepare(), due.prepare()])]

    with ThreadPoolExecutor() as pool:
        ids = pool.submit(enqueue_and_drain).result()
    work()
    assert [len(reaches(id, "succeeded").tags) for id in ids] == [4, 4, 4]


def test_maintenance_goes_on_past_a_broken_step_and_runs_no_job(work, configure, monkeypatch):
    configure(RETENTION={"succeeded": 0})
    monkeypatch.setattr(recovery, "find_lost", lambda **_: 1 / 0)
    pruned = make_job("succeeded")
    kept = {make_job("dead_lettered"), handlers.echo.enqueue()}

    work(concurrency=0)

    wait_for(lambda: not monitor.get_job(pruned) and monitor.has_live_worker())
    assert set(Job.objects.values_list("id", flat=True)) == kept
    assert monitor.count_jobs(JobQuery(state="scheduled")) == 1


@pytest.mark.database_independent
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--lease=0.5"], "seconds from 1 to"),
        (["--lease=nan"], "seconds from 1 to"),
        (["--concurrency=0"], "whole number from 1"),
        (["--max-memory=1GB"], "whole number from 1"),
        (["--health-file=/no/such/folder/health", "--burst"], "cannot be written"),
        (["--health-file=manage.py", "--burst"], "not empty"),
        (["--queues= ,"], "names no queue"),
        (["--queues=" + "q" * 101], "the limit is 100"),
        (["--queues=a", "--maintenance-only"], "takes no --queues"),
    ],
)
def test_refuses_bad_options(db, arguments, message):
    with pytest.raises(CommandError, match=message):
        call_command("backwave_worker", *arguments)


@pytest.mark.sqlite
def test_names_what_is_wrong_with_its_setup(start_worker, configure, tmp_path):
    worker = start_worker(BACKWAVE_TEST_DATABASE_NAME=str(tmp_path / "empty"))
    configure(JOB_WRAPPERS=["no.such.wrapper"])
    with pytest.raises(CommandError, match=r"JOB_WRAPPERS.*no\.such\.wrapper"):
        call_command("backwave_worker")
    assert worker.wait() == 1
    assert worker.output.endswith("Run `migrate` first.\n")
