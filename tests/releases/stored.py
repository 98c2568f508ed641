"""A small database with every kind of row, as raw tables and as the Monitor reads it."""

import hashlib
import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from django.apps import apps
from django.conf import settings
from django.test import override_settings
from django.utils import timezone

from jobs import JobQuery, JobTagPredicate, JobTags, monitor, operations
from jobs.store.celery.recording import write_reports
from tests.celery_fleet.test_reports import Task
from tests.handlers.client import report
from tests.support.processes import ROOT
from tests.support.rows import make_job


def fill():
    tags = {"labels": ["env=prod", "請求"], "tags": [("tenant", "42"), ("tenant", "43")]}
    with override_settings(BACKWAVE=settings.BACKWAVE | {"ENCRYPTION_KEYS": []}):
        make_job("succeeded", kwargs={"stored": "in the clear"}, output={"rows": 12}, **tags)
    dead = [make_job("dead_lettered", kwargs={"n": n}, **tags) for n in range(3)]
    make_job("scheduled", due_at=timezone.now() + timedelta(days=365_000))
    overdue = report.using(run_after=datetime(2000, 1, 1, tzinfo=UTC))
    overdue.using(tags=JobTags.EMPTY.with_tag("tenant", "7")).enqueue("7", rows=3)
    task = Task()
    write_reports([task.published(), start := task.started(), task.succeeded(start)])
    operations.cancel(dead[:1], actor="cron", reason="Too old.")
    operations.pause_queue("mail", actor="cron")
    query = JobQuery(
        state="dead_lettered",
        finished_since=timezone.now() - timedelta(days=1),
        tag_predicates=[JobTagPredicate.has_key_value("tenant", "42")],
    )
    # It is left unfinished, as an upgrade might find it.
    bulk = operations.prepare_action("cancel", query, actor="cron")
    operations.confirm_action(bulk.id, actor="cron")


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
        }
    )


def _plain(value):
    return json.loads(json.dumps(value, default=str))
