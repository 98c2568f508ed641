"""The names that ``jobs.operations`` serves."""

from jobs.lifecycle import Action
from jobs.operations.actions import cancel, requeue, run_now
from jobs.operations.audit import record_sensitive_view
from jobs.operations.bulk import (
    advance_action,
    advance_pending,
    confirm_action,
    get_action,
    list_unfinished_actions,
    prepare_action,
)
from jobs.operations.queues import pause_queue, pause_refusal, resume_queue
from jobs.operations.rules import refusal
from jobs.operations.values import ActionRefused, ActionResult, BulkAction, BulkStatus

__all__ = [
    "Action",
    "ActionRefused",
    "ActionResult",
    "BulkAction",
    "BulkStatus",
    "advance_action",
    "advance_pending",
    "cancel",
    "confirm_action",
    "get_action",
    "list_unfinished_actions",
    "pause_queue",
    "pause_refusal",
    "prepare_action",
    "record_sensitive_view",
    "refusal",
    "requeue",
    "resume_queue",
    "run_now",
]
