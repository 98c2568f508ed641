import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from asgiref.sync import async_to_sync
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from jobs import InvalidPayload, JobState, JobTag, JobTags, enqueue_many, job, monitor
from jobs.models import Job, Tag
from jobs.store import insert
from tests.handlers.client import report, with_context
from tests.support.processes import ROOT

pytestmark = pytest.mark.django_db

TENANT = JobTags.EMPTY.with_tag("tenant", "42")


def test_type_labels_and_enqueue_tags_add_up():
    configured = report.using(tags=TENANT).using(tags=JobTags.EMPTY.with_label("billing"))
    stored = monitor.get_job(configured.enqueue("42", rows=3))
    assert stored.tags == TENANT.with_label("billing").with_label("report")
    assert (stored.state, stored.queue, stored.attempts) == (JobState.SCHEDULED, "reports", 0)
    assert monitor.get_sensitive_data(stored.id).payload == {"args": ["42"], "kwargs": {"rows": 3}}
    assert JobTag.keyed("tenant", "42") not in monitor.get_job(report.enqueue("7")).tags


def test_using_sets_the_queue_and_the_time():
    moment = datetime(2031, 5, 6, 7, 8, 9, 123456, UTC)
    at = monitor.get_job(report.using(queue="slow", run_after=moment).enqueue("1"))
    after = monitor.get_job(report.using(run_after=timedelta(hours=2)).enqueue("1"))
    assert (at.queue, at.due_at) == ("slow", moment)
    assert after.due_at - after.enqueued_at == timedelta(hours=2)
    with pytest.raises(ValueError, match="no time zone"):
        report.using(run_after=moment.replace(tzinfo=None))


def test_arguments_are_checked_against_the_signature():
    with pytest.raises(TypeError, match=r"client-report.*tenant"):
        report.enqueue()
    with pytest.raises(TypeError, match="colour"):
        with_context.enqueue(tenant="1", colour="red")
    assert monitor.get_job(with_context.enqueue("1")).wire_name == "client-with-context"


def test_a_forgotten_takes_context_is_named():
    forgetful = job("client-forgetful")(lambda context, tenant: None)
    with pytest.raises(TypeError, match="takes_context=True"):
        forgetful.enqueue(tenant="1")


def test_aenqueue_stores_the_job():
    assert monitor.get_job(async_to_sync(report.aenqueue)("1")).wire_name == "client-report"


def test_many_jobs_keep_their_order_across_batches(monkeypatch):
    monkeypatch.setattr(insert, "BATCH", 4)
    tags = [JobTags.EMPTY.with_tag("n", str(n)) for n in range(10)]
    ids = enqueue_many(report.using(tags=own).prepare(str(n)) for n, own in enumerate(tags))
    assert [monitor.get_sensitive_data(id).payload["args"] for id in ids] == [
        [str(n)] for n in range(10)
    ]
    assert all(own <= monitor.get_job(id).tags for id, own in zip(ids, tags, strict=True))
    assert enqueue_many([]) == []


def test_one_bad_entry_stores_none_of_many():
    with pytest.raises(TypeError, match="prepare"):
        enqueue_many([report.prepare("1"), report])
    assert monitor.count_jobs() == 0


def test_a_rollback_leaves_no_job_and_no_tag():
    with transaction.atomic():
        report.using(tags=TENANT).enqueue("42")
        transaction.set_rollback(True)
    assert (Job.objects.count(), Tag.objects.count()) == (0, 0)


def nested(depth):
    return [nested(depth - 1)] if depth > 1 else []


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: float("nan"), "NaN"),
        (lambda: {"a": [b"secret"]}, "no annotation"),
        (lambda: "x" * 15_000_000, "MAX_PAYLOAD_BYTES"),
        (lambda: "é" * 600_000, "MAX_PAYLOAD_BYTES"),
        (lambda: nested(101), "MAX_JSON_DEPTH"),
        (lambda: {1: "a", "1": "b"}, "keys"),
        (lambda: [{"k" * 10**6: 1}] * 3000, "MAX_PAYLOAD_BYTES"),
        (lambda: [10**4000] * 500_000, "MAX_PAYLOAD_BYTES"),
        (lambda: 10**5000, "digits"),
        (lambda: -(10**4300), "digits"),
    ],
)
def test_a_bad_payload_is_refused_before_any_sql(build, cause, django_assert_num_queries):
    with transaction.atomic():
        with django_assert_num_queries(0), pytest.raises(InvalidPayload, match=cause) as caught:
            report.enqueue(build())
        assert "secret" not in str(caught.value)
        assert monitor.get_job(report.enqueue(nested(100)))


@pytest.mark.parametrize("keys", [[], None])
def test_awkward_text_is_stored_unchanged(configure, keys):
    if keys is not None:
        configure(ENCRYPTION_KEYS=keys)
    text = "\0 \ud800 \"'\\ %s {} 請求"
    tags = (
        JobTags.EMPTY.with_tag("😀" * 100, "😀" * 500).with_label("NULL").with_label("{a,\"b'}\\")
    )
    id = report.using(tags=tags).enqueue(text)
    assert monitor.get_sensitive_data(id).payload["args"] == [text]
    assert tags <= monitor.get_job(id).tags


def test_a_wire_name_belongs_to_one_type():
    with pytest.raises(ImproperlyConfigured, match=r"client-report.*tests\.handlers\.client"):
        job("client-report")(lambda: None)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"labels": "billing"}, TypeError, "list of strings"),
        ({"labels": [JobTag.keyed("a", "b")]}, TypeError, "must be a string"),
        ({"max_attempts": 0}, ValueError, "max_attempts"),
        ({"timeout": -1}, ValueError, "timeout"),
        ({"timeout": float("inf")}, ValueError, "timeout"),
        ({"timeout": float("nan")}, ValueError, "timeout"),
        ({"queue": "a,b"}, ValueError, "commas"),
        ({"takes_context": True}, TypeError, "first, positional"),
    ],
)
def test_a_bad_declaration_is_refused(options, error, cause):
    with pytest.raises(error, match=cause):
        job("client-refused", **options)(lambda: None)


@pytest.mark.database_independent
def test_every_public_name_imports_before_django_is_set_up():
    code = "from jobs import *; job('a')(print).using(tags=JobTags.EMPTY.with_label('b'))"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env={}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
