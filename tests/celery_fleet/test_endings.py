"""Ids that are used twice, and states that a task stores itself."""

from uuid import uuid4

import pytest
from django.urls import reverse

from jobs import monitor, operations
from jobs.integrations.celery import flush
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import history, job_of, output_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("marked", [True, False], ids=["installed", "plain-publisher"])
def test_one_id_for_three_tasks_gives_three_jobs(fleet, monkeypatch, marked):
    task_id = uuid4().hex
    with monkeypatch.context() as patch:
        if not marked:
            patch.setattr(tasks.app.amqp, "send_task_message", tasks.app.amqp._create_task_sender())
        first = job_of(tasks.add.apply_async([1, 2], task_id=task_id), "succeeded")
        for value in ("ann", "bob"):
            tasks.fragile.apply_async([value], task_id=task_id)

    def settled():
        return [job for job in monitor.list_jobs() if job.state == "dead_lettered"]

    wait_for(lambda: len(settled()) == 2, "two dead letters")
    tasks.board().set("mended", 1)
    for job in settled():
        [value] = monitor.get_sensitive_data(job.id).payload["args"]
        assert operations.requeue([job.id]).moved == 1
        job_of(monitor.list_external_ids(job.id)[-1], "succeeded", attempts=3)
        assert output_of(job) == value
    assert (monitor.get_job(first.id), monitor.count_jobs()) == (first, 3)


def test_ignore_keeps_the_state_that_the_task_stored(fleet):
    as_celery = {"exc_type": "JSONDecodeError", "exc_module": "json", "exc_message": ["Oh", "", 0]}
    cases = [
        ("FAILURE", as_celery, "dead_lettered", ("failed", "json.JSONDecodeError")),
        ("FAILURE", "exception", "dead_lettered", ("failed", "OSError")),
        ("FAILURE", {"exc_type": "a b"}, "dead_lettered", ("failed", "celery.exceptions.Ignore")),
        ("REVOKED", None, "cancelled", ("cancelled", None)),
        ("PROGRESS", 1, "succeeded", ("succeeded", None)),
        ("SUCCESS", 7, "succeeded", ("succeeded", None)),
    ]
    results = [tasks.store_and_ignore.delay(state, meta) for state, meta, *_ in cases]

    jobs = [job_of(result, case[2]) for result, case in zip(results, cases, strict=True)]
    assert [history(job) for job in jobs] == [[case[3]] for case in cases]
    assert "Oh" in monitor.get_sensitive_data(jobs[0].id).errors[0].message
    assert [output_of(job) for job in jobs[-2:]] == [None, 7]


def test_an_id_of_digits_is_found(broker, client, make_user):
    def publish(task_id):
        return job_of(tasks.add.apply_async([1, 1], task_id=task_id, queue="unserved"), "scheduled")

    def find(text):
        return client.get(reverse("backwave:find"), {"id": text}, follow=True)

    client.force_login(make_user("ann", "view_job"))
    for task_id in ("987654321", "9" * 30):
        job = publish(task_id)
        assert find(task_id).request["PATH_INFO"] == reverse("backwave:job", args=[job.id])
    other = publish(str(job.id))
    both = find(job.id)
    assert both.request["PATH_INFO"] == reverse("backwave:job", args=[job.id])
    assert f"also the Celery task id of job #{other.id}" in both.text
    assert flush(60)


def test_an_expected_error_is_a_success_with_a_warning_and_a_snooze_a_failure(fleet):
    job = job_of(tasks.sold_out.delay(), "succeeded")
    assert "KeyError" in monitor.list_attempts(job.id)[0].warnings[0]
    assert monitor.list_failures() == []
    job = job_of(tasks.snoozes.delay(), "dead_lettered")
    assert "self.retry" in monitor.get_sensitive_data(job.id).errors[0].message


def test_a_cancel_that_would_discard_another_task_is_refused(broker):
    task_id = uuid4().hex
    for number in (1, 2):
        tasks.add.apply_async([number, 2], task_id=task_id, queue="unserved")
    assert flush()
    result = operations.cancel([monitor.find_job_id(task_id.upper())])
    assert (result.moved, "the same Celery id" in str(result.problems)) == (0, True)
