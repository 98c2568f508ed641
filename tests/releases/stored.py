"""A small database with every kind of row, as raw tables and as the Monitor reads it."""

import hashlib
import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from django.apps import apps
from django.conf import settings
from django.test import override_settings
from django.utils import timezone

from jobs import Batch, JobQuery, JobTagPredicate, JobTags, monitor, operations
from jobs.alerts.checking import check_alerts
from jobs.integrations.celery.store.recording import write_reports
from jobs.models import Job
from jobs.store import get_store
from jobs.testing import drain
from tests.celery_fleet.test_reports import Task
from tests.handlers.client import report
from tests.handlers.limits import hourly, sleepy
from tests.support.processes import ROOT
from tests.support.rows import make_job, make_schedule


def fill():
    sleepy.enqueue(snoozes=1, seconds=3e9)
    drain()
    tags = {"labels": ["env=prod", "請求"], "tags": [("tenant", "42"), ("tenant", "43")]}
    with override_settings(BACKWAVE=settings.BACKWAVE | {"ENCRYPTION_KEYS": []}):
        make_job("succeeded", kwargs={"stored": "in the clear"}, output={"rows": 12}, **tags)
    dead = [make_job("dead_lettered", kwargs={"n": n}, **tags) for n in range(3)]
    get_store().time_jobs(Job.objects.values_list("id", flat=True))
    make_job("scheduled", due_at=timezone.now() + timedelta(days=365_000))
    overdue = report.using(run_after=datetime(2000, 1, 1, tzinfo=UTC))
    overdue.using(tags=JobTags.EMPTY.with_tag("tenant", "7")).enqueue("7", rows=3)
    task = Task()
    write_reports([task.published(), start := task.started(), task.succeeded(start)])
    operations.cancel(dead[:1], actor="cron", reason="Too old.")
    operations.pause_queue("mail", actor="cron")
    _add_what_waits_in_the_paused_queue()
    _add_a_batch_and_jobs_with_an_order()
    _add_a_view_and_a_firing_alert()
    query = JobQuery(
        state="dead_lettered",
        finished_since=timezone.now() - timedelta(days=1),
        tag_predicates=[JobTagPredicate.has_key_value("tenant", "42")],
    )
    # It is left unfinished, as an upgrade might find it.
    bulk = operations.prepare_action("cancel", query, actor="cron")
    operations.confirm_action(bulk.id, actor="cron")


def _add_what_waits_in_the_paused_queue():
    for n in range(3):  # The last is held.
        hourly.using(queue="mail", unique=n, unique_for=timedelta(days=1)).enqueue(n)
    make_schedule("nightly", queue="mail", next_tick=datetime(2900, 1, 1, 1, tzinfo=UTC))
    for _ in range(2):  # The second is skipped.
        operations.run_schedule("nightly", actor="cron")


def _add_a_batch_and_jobs_with_an_order():
    mail = sleepy.using(queue="mail", priority=5, fair_key=42, timeout=9, max_attempts=2)
    nap = {"snoozes": 0, "seconds": 0}
    Batch("run", [mail.prepare(**nap)], on_success=mail.prepare(**nap), tags={"a": "b"}).enqueue()
    mail.using(debounce="key", expires=timedelta(days=300_000)).enqueue(**nap)
    operations.pause_type("other", actor="cron")
    operations.pause_key(43, actor="cron")


def _add_a_view_and_a_firing_alert():
    operations.save_view("mine", "tag.tenant=42&finished_since=-1h", actor="cron")
    operations.save_alert("dead", measure="dead_letters", per="tenant", actor="cron")
    assert any(list(check_alerts()))
    operations.resolve_failure(monitor.list_failures()[0].fingerprint, actor="cron")


def migrations():
    files = sorted(ROOT.glob("jobs/migrations/0*.py"))
    return {path.stem: hashlib.sha256(path.read_text().encode()).hexdigest() for path in files}


def dump():
    models = apps.get_app_config("backwave").get_models()
    return _plain({model.__name__: list(model.objects.order_by("pk").values()) for model in models})


def read():
    jobs = {
        f"job {job.id}": {
            "job": asdict(job) | {"tags": [asdict(tag) for tag in job.tags]},
            "attempts": [asdict(attempt) for attempt in monitor.list_attempts(job.id)],
            "sensitive": asdict(monitor.get_sensitive_data(job.id)),
            "external ids": monitor.list_external_ids(job.id),
        }
        for job in monitor.list_jobs()
    }
    return _plain(
        jobs
        | {
            "audit": [asdict(entry) for entry in monitor.list_audit()],
            "actions": [asdict(action) for action in operations.list_unfinished_actions()],
            "tenants": [asdict(facet) for facet in monitor.get_tag_facet("tenant")],
            "paused": [queue.name for queue in monitor.list_queues() if queue.paused_at],
            "pauses": [asdict(pause) for pause in monitor.list_pauses()],
            "batches": [asdict(batch) for batch in monitor.list_batches()],
            "views": [asdict(view) for view in monitor.list_views()],
            "alerts": [asdict(alert) for alert in monitor.list_alerts()],
            # The words are cronsim's, and may change with it.
            "schedules": [asdict(each) | {"description": ""} for each in monitor.list_schedules()],
        }
    )


def _plain(value):
    return json.loads(json.dumps(value, default=str))
