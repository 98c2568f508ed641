"""The JSON of requests and replies."""

from datetime import UTC
from enum import StrEnum
from typing import Any

from rest_framework import ISO_8601
from rest_framework import serializers as s

from jobs.core.fields import MAX_JOB_ID
from jobs.core.states import Engine, JobState, Outcome
from jobs.core.times import clamped
from jobs.operations.values import MAX_REASON_LENGTH

MAX_IDS = 10_000


class _UtcTimeField(s.DateTimeField):
    def to_representation(self, value: Any) -> Any:
        return super().to_representation(clamped(value))


def utc_time(**options: Any) -> s.DateTimeField:
    return _UtcTimeField(format=ISO_8601, default_timezone=UTC, **options)


def one_of(choices: type[StrEnum], **options: Any) -> s.ChoiceField:
    return s.ChoiceField([choice.value for choice in choices], **options)


class Tag(s.Serializer[Any]):
    key = s.CharField(allow_null=True, help_text="null for a label.")
    value = s.CharField()


class Job(s.Serializer[Any]):
    id = s.IntegerField()
    wire_name = s.CharField()
    queue = s.CharField()
    state = one_of(JobState)
    attempts = s.IntegerField(help_text="How many there have been.")
    error_type = s.CharField(allow_null=True)
    enqueued_at = utc_time()
    due_at = utc_time()
    finished_at = utc_time(allow_null=True)
    tags = Tag(many=True)
    max_attempts = s.IntegerField()
    budget = s.IntegerField(help_text="How many more failures the job may have.")
    retrying = s.BooleanField()
    cancel_requested = s.BooleanField()
    engine = one_of(Engine)
    fingerprint = s.CharField(allow_null=True, help_text="That of the latest failure.")
    priority = s.IntegerField()
    fair_key = s.CharField(allow_null=True)
    deadline = utc_time(allow_null=True)
    parent_id = s.IntegerField(allow_null=True, help_text="The job that enqueued this one.")
    progress = s.ListField(
        child=s.IntegerField(allow_null=True),
        allow_null=True,
        help_text="Two numbers: done, and the total or null.",
    )
    run_ms = s.IntegerField(allow_null=True, help_text="Of the latest attempt that ran to an end.")
    wait_ms = s.IntegerField(allow_null=True, help_text="Of that attempt, from due to start.")
    worker_ms = s.IntegerField(allow_null=True, help_text="All run times, added up.")
    release = s.CharField(allow_null=True, help_text="That of the latest attempt.")
    held = s.BooleanField(help_text="Whether it is due and waits for its type's limit.")
    tick = utc_time(allow_null=True, help_text="The time that a schedule enqueued it for.")


class Attempt(s.Serializer[Any]):
    number = s.IntegerField()
    worker = s.CharField()
    due_at = utc_time()
    started_at = utc_time()
    finished_at = utc_time(allow_null=True)
    outcome = one_of(Outcome, allow_null=True)
    error_type = s.CharField(allow_null=True)
    warnings = s.ListField(child=s.CharField())
    fingerprint = s.CharField(allow_null=True)
    release = s.CharField(allow_null=True)


class AttemptError(s.Serializer[Any]):
    attempt = s.IntegerField()
    message = s.CharField()
    traceback = s.CharField()


class AttemptLog(s.Serializer[Any]):
    attempt = s.IntegerField()
    text = s.CharField()


class SensitiveData(s.Serializer[Any]):
    payload = s.JSONField(allow_null=True)
    output = s.JSONField(allow_null=True)
    errors = AttemptError(many=True)  # type: ignore[assignment]
    unreadable = s.ListField(child=s.CharField(), help_text="What cannot be decrypted, and why.")
    logs = AttemptLog(many=True)


class JobDetail(Job):
    history = Attempt(many=True)
    sensitive_data = SensitiveData(
        allow_null=True, help_text="null without view_errors, which gives only errors and logs."
    )


class Facet(s.Serializer[Any]):
    value = s.CharField()
    count = s.IntegerField()


class JobPage(s.Serializer[Any]):
    results = Job(many=True)
    next = s.CharField(allow_null=True, help_text="The next page's URL.")


class FacetPage(s.Serializer[Any]):
    results = Facet(many=True)
    next = s.CharField(allow_null=True, help_text="The next page's URL.")


class Percentiles(s.Serializer[Any]):
    """Milliseconds, by nearest rank. null without jobs."""

    p50 = s.IntegerField(allow_null=True)
    p95 = s.IntegerField(allow_null=True)
    p99 = s.IntegerField(allow_null=True)
    max = s.IntegerField(allow_null=True)


class Timings(s.Serializer[Any]):
    value = s.CharField(allow_null=True)
    jobs = s.IntegerField(help_text="Those with an attempt that ran to an end.")
    worker_ms = s.IntegerField()
    run = Percentiles()
    wait = Percentiles()


class TimingsPage(s.Serializer[Any]):
    total = Timings()
    results = Timings(many=True, help_text="Empty without the parameter by.")
    next = s.CharField(allow_null=True, help_text="The next page's URL.")


class Action(s.Serializer[Any]):
    reason = s.CharField(
        default="", allow_blank=True, max_length=MAX_REASON_LENGTH, help_text="For the audit log."
    )


class BulkAction(Action):
    ids = s.ListField(
        child=s.IntegerField(min_value=1, max_value=MAX_JOB_ID),
        required=False,
        max_length=MAX_IDS,
        help_text="In place of a filter.",
    )
    everything = s.BooleanField(default=False, help_text="Allows an empty filter.")


class ActionResult(s.Serializer[Any]):
    moved = s.IntegerField()
    skipped = s.IntegerField()
    problems = s.DictField(
        child=s.IntegerField(), help_text="Each reason for skipping, with its number of jobs."
    )


class Error(s.Serializer[Any]):
    detail = s.CharField()
    parameters = s.DictField(
        child=s.CharField(), required=False, help_text="What is wrong with each faulty parameter."
    )
