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
    HELD = "held"
    """It is due, and waits for its type's ``Limit``, or for an earlier job of its debounce key."""


class Wait(StrEnum):
    """What a scheduled job waits for, as far as a worker has seen. A claim reads only the first."""

    WORKER = "worker"
    TIME = "time"
    PAUSE = "pause"
    LIMIT = "limit"
    EARLIER_JOB = "earlier_job"


HOLDS = (Wait.LIMIT.value, Wait.EARLIER_JOB.value)
NOT_HOLDS = tuple(wait.value for wait in Wait if wait not in HOLDS)


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    RELEASED = "released"
    LOST = "lost"
    SNOOZED = "snoozed"


class Engine(StrEnum):
    """What runs a job."""

    BACKWAVE = "backwave"
    CELERY = "celery"


class TickOutcome(StrEnum):
    """What became of a schedule's tick."""

    ENQUEUED = "enqueued"
    SKIPPED = "skipped"
    """An earlier job was unfinished, or had the unique key."""
    MISSED = "missed"
    """No worker fired it before the next one was due."""


class FailureStatus(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"
    MUTED = "muted"
    REGRESSED = "regressed"
    """Resolved, but an attempt that started afterwards has failed in the same way."""


class Muting(StrEnum):
    """Whether a failure is muted."""

    MUTED = "muted"
    UNMUTED = "unmuted"


class Unmuted(StrEnum):
    """Which failed attempts a filter takes, of those whose failure is not muted."""

    ATTEMPTS = "attempts"
    DEAD_LETTERS = "dead_letters"
    """Those that made a dead letter, even if it was requeued since."""


class AlertMeasure(StrEnum):
    DEAD_LETTERS = "dead_letters"
    FAILURE_RATE = "failure_rate"
    OLDEST_WAIT = "oldest_wait"
    RUN_P95 = "run_p95"
    NEW_FAILURE = "new_failure"

    @property
    def is_duration(self) -> bool:
        return self in (AlertMeasure.OLDEST_WAIT, AlertMeasure.RUN_P95)

    @property
    def needs_min_jobs(self) -> bool:
        return self in (AlertMeasure.FAILURE_RATE, AlertMeasure.RUN_P95)


class BatchState(StrEnum):
    RUNNING = "running"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SUCCEEDED = "succeeded"


class Callback(StrEnum):
    ON_SUCCESS = "on_success"
    ON_FINISH = "on_finish"
