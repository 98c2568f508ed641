from jobs.models.alerts import Alert, AlertChecker, AlertMessage, AlertState, SavedView
from jobs.models.attempt import Attempt
from jobs.models.batch import StoredBatch
from jobs.models.celery import CeleryTask, CeleryWorker
from jobs.models.failure import FailureRecord
from jobs.models.index import IndexBitmap, IndexLog, IndexVersion
from jobs.models.job import Backfill, Job, PrunedUntil, Tag
from jobs.models.keys import KeySecret, LimitKey, UniqueKey
from jobs.models.operations import Audit, AuditedJob, Bulk, BulkJob
from jobs.models.schedules import Schedule, Tick
from jobs.models.sensitive import Erasure, StoredSearch
from jobs.models.sign_in import SignInTry
from jobs.models.workers import Pause, Queue, Release, Worker

__all__ = [
    "Alert",
    "AlertChecker",
    "AlertMessage",
    "AlertState",
    "Attempt",
    "Audit",
    "AuditedJob",
    "Backfill",
    "Bulk",
    "BulkJob",
    "CeleryTask",
    "CeleryWorker",
    "Erasure",
    "FailureRecord",
    "IndexBitmap",
    "IndexLog",
    "IndexVersion",
    "Job",
    "KeySecret",
    "LimitKey",
    "Pause",
    "PrunedUntil",
    "Queue",
    "Release",
    "SavedView",
    "Schedule",
    "SignInTry",
    "StoredBatch",
    "StoredSearch",
    "Tag",
    "Tick",
    "UniqueKey",
    "Worker",
]
