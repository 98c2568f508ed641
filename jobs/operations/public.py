"""The names that ``jobs.operations`` serves."""

from jobs.alerts.actions import delete_alert, save_alert, silence_alert
from jobs.alerts.saved_views import delete_view, rename_view, save_view
from jobs.core.actions import Action
from jobs.monitor.searches import Search
from jobs.operations.actions import cancel, erase, requeue, run_now
from jobs.operations.audit import record_sensitive_view
from jobs.operations.batches import cancel_batch, continue_batch
from jobs.operations.bulk import (
    advance_action,
    advance_pending,
    confirm_action,
    get_action,
    list_unfinished_actions,
    prepare_action,
)
from jobs.operations.editing import requeue_edited
from jobs.operations.failures import mute_failure, reopen_failure, resolve_failure
from jobs.operations.queues import (
    pause_key,
    pause_queue,
    pause_refusal,
    pause_type,
    resume_key,
    resume_queue,
    resume_type,
)
from jobs.operations.rules import refusal
from jobs.operations.searching import search
from jobs.operations.values import ActionRefused, ActionResult, BulkAction, BulkStatus
from jobs.schedules.actions import pause_schedule, resume_schedule, run_schedule

__all__ = [
    "Action",
    "ActionRefused",
    "ActionResult",
    "BulkAction",
    "BulkStatus",
    "Search",
    "advance_action",
    "advance_pending",
    "cancel",
    "cancel_batch",
    "confirm_action",
    "continue_batch",
    "delete_alert",
    "delete_view",
    "erase",
    "get_action",
    "list_unfinished_actions",
    "mute_failure",
    "pause_key",
    "pause_queue",
    "pause_refusal",
    "pause_schedule",
    "pause_type",
    "prepare_action",
    "record_sensitive_view",
    "refusal",
    "rename_view",
    "reopen_failure",
    "requeue",
    "requeue_edited",
    "resolve_failure",
    "resume_key",
    "resume_queue",
    "resume_schedule",
    "resume_type",
    "run_now",
    "run_schedule",
    "save_alert",
    "save_view",
    "search",
    "silence_alert",
]
