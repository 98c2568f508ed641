"""The closed sets of values that describe a job and its attempts."""

from enum import StrEnum


class JobState(StrEnum):
    SCHEDULED = "scheduled"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    DEAD_LETTERED = "dead_lettered"
    CANCELLED = "cancelled"


FINISHED_STATES = (JobState.SUCCEEDED, JobState.DEAD_LETTERED, JobState.CANCELLED)


class JobPhase(StrEnum):
    """Why a scheduled job waits. Each scheduled job is in exactly one phase."""

    DUE = "due"
    LATER = "later"
    RETRYING = "retrying"


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    RELEASED = "released"
    LOST = "lost"


class Engine(StrEnum):
    """What runs a job."""

    BACKWAVE = "backwave"
    CELERY = "celery"


class FailureStatus(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"
    MUTED = "muted"
    REGRESSED = "regressed"
    """Resolved, but an attempt that started afterwards has failed in the same way."""
