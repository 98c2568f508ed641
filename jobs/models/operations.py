"""The audit log and bulk actions. With no foreign keys to jobs or users, they outlive both."""

from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.db.models import Q

from jobs.core.fields import FINGERPRINT_LENGTH, MAX_QUEUE_LENGTH, TIME_FILTERS
from jobs.core.query import PREDICATE_FIELDS, JobQuery
from jobs.core.tags import JobTagPredicate
from jobs.models.base import ExactTextField, MadeInScope, Model


class ActionFields(Model):
    """The columns that audit entries and bulk actions share."""

    actor = ExactTextField(max_length=300)
    action = ExactTextField(max_length=32)
    reason = models.TextField(default="")
    # In the form of dump_query(). NULL when no filter chose the jobs.
    query = models.JSONField(null=True)
    moved = models.BigIntegerField(default=0)
    skipped = models.BigIntegerField(default=0)
    # Of the moved jobs, those that a cancel found running. NULL in old rows.
    asked_to_stop = models.BigIntegerField(null=True)

    class Meta(Model.Meta):
        abstract = True


class Audit(ActionFields):
    at = models.DateTimeField()
    queue = ExactTextField(max_length=MAX_QUEUE_LENGTH, null=True)
    fingerprint = ExactTextField(max_length=FINGERPRINT_LENGTH, null=True)
    # The first few of its AuditedJob rows, so that a page of the log is one query.
    job_ids = models.JSONField(default=list)
    bulk_id = models.BigIntegerField(null=True, unique=True)
    detail = models.TextField(default="")

    class Meta(Model.Meta):
        indexes = [
            models.Index(name="backwave_audit_actor", fields=["actor", "id"]),
            models.Index(name="backwave_audit_action", fields=["action", "id"]),
        ]


class AuditedJob(Model):
    """Links an audit entry to a job that it affected, for that job's page and for ``action_id``."""

    job_column = "job_id"

    # Entries are only ever added, so the key needs no check on each row.
    audit = models.ForeignKey(
        Audit, models.DO_NOTHING, related_name="jobs", db_index=False, db_constraint=False
    )
    job_id = models.BigIntegerField()

    class Meta(Model.Meta):
        constraints = [
            models.UniqueConstraint(name="backwave_auditedjob_once", fields=["job_id", "audit"])
        ]
        indexes = [models.Index(name="backwave_auditedjob_audit", fields=["audit", "job_id"])]


class Bulk(ActionFields, MadeInScope):
    # NULL while its jobs are being recorded, and again while they are being discarded.
    status = ExactTextField(max_length=16, null=True)
    created_at = models.DateTimeField()
    total = models.BigIntegerField(default=0)
    problems = models.JSONField(default=dict)
    left_out = models.JSONField(default=dict)
    spread = models.DurationField(default=timedelta(0))
    # On SQLite no process starts the next batch before this, so that other writers get a turn.
    rest_until = models.DateTimeField(null=True)

    class Meta(Model.Meta):
        indexes = [
            models.Index(name="backwave_bulk_open", fields=["id"], condition=~Q(status="done"))
        ]


class BulkJob(Model):
    """A job that a bulk action has yet to change, with the fields of ``Seen``."""

    job_column = "job_id"

    bulk = models.ForeignKey(Bulk, models.DO_NOTHING, db_index=False, db_constraint=False)
    job_id = models.BigIntegerField()
    state = ExactTextField(max_length=16)
    attempts = models.IntegerField()
    # NULL in old rows.
    time = models.DateTimeField(null=True)

    class Meta(Model.Meta):
        constraints = [
            models.UniqueConstraint(name="backwave_bulkjob_once", fields=["bulk", "job_id"])
        ]


def dump_query(query: JobQuery | None) -> dict[str, Any] | None:
    """The stored form: ISO times, and a ``[key, value]`` pair for each tag predicate.

    Only what is set is stored, because an earlier release cannot load a filter that it lacks.
    """
    if query is None:
        return None
    stored = {
        each.name: value.isoformat() if each.name in TIME_FILTERS else value
        for each, value in query.filters.items()
    }
    for name in PREDICATE_FIELDS:
        if predicates := getattr(query, name):
            stored[name] = [[each.key, each.value] for each in predicates]
    return stored


def load_query(stored: dict[str, Any] | None) -> JobQuery | None:
    if stored is None:
        return None
    given = dict(stored)
    given |= {name: datetime.fromisoformat(stored[name]) for name in TIME_FILTERS if name in stored}
    for name in PREDICATE_FIELDS:
        given[name] = [JobTagPredicate(*pair) for pair in stored.get(name, ())]
    return JobQuery(**given)
