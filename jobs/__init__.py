"""Background jobs for Django, with tags. Every name here imports before the models have loaded."""

from jobs import monitor, operations
from jobs.client.ambient import fair_key, tagged
from jobs.client.batch import Batch
from jobs.client.context import JobContext
from jobs.client.current import current_job
from jobs.client.declaring import job
from jobs.client.enqueue import PreparedJob, aenqueue_many, enqueue_many
from jobs.client.job_type import JobType
from jobs.core.limit import Limit
from jobs.core.query import JobQuery
from jobs.core.scope import JobScope
from jobs.core.states import BatchState, FailureStatus, JobPhase, JobState, Outcome
from jobs.core.tags import JobTag, JobTagPredicate, JobTags
from jobs.errors import (
    Cancelled,
    InvalidPayload,
    InvalidTag,
    Permanent,
    QueryTimeout,
    Snooze,
    UndecryptableData,
)
from jobs.monitor.values import AttemptSnapshot, BatchSnapshot, JobSnapshot, SensitiveData, TagFacet
from jobs.schedules.declarations import schedule
from jobs.signals import alert_changed, job_dead_lettered

__all__ = [
    "AttemptSnapshot",
    "Batch",
    "BatchSnapshot",
    "BatchState",
    "Cancelled",
    "FailureStatus",
    "InvalidPayload",
    "InvalidTag",
    "JobContext",
    "JobPhase",
    "JobQuery",
    "JobScope",
    "JobSnapshot",
    "JobState",
    "JobTag",
    "JobTagPredicate",
    "JobTags",
    "JobType",
    "Limit",
    "Outcome",
    "Permanent",
    "PreparedJob",
    "QueryTimeout",
    "SensitiveData",
    "Snooze",
    "TagFacet",
    "UndecryptableData",
    "aenqueue_many",
    "alert_changed",
    "current_job",
    "enqueue_many",
    "fair_key",
    "job",
    "job_dead_lettered",
    "monitor",
    "operations",
    "schedule",
    "tagged",
]
