"""What the dispatcher and an executor say to each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jobs.alerts.checking import AlertChange
from jobs.client.keys import KeyRule
from jobs.codec.frames import Trace
from jobs.core.lifecycle import Transition
from jobs.store.claim import Claim
from jobs.store.prepared import FollowUp
from jobs.store.results import AttemptRef

# From the dispatcher


class Run(NamedTuple):
    claims: list[tuple[Any, ...]]
    """The fields of each ``Claim``, which are quicker to send."""
    start_by: float
    """On the monotonic clock. After that, one that was claimed ahead must not start."""


class ConcludeTimeout(NamedTuple):
    """The attempt timed out on another executor. This one only calls the job type's backoff."""

    claim: Claim
    stack: Trace


class CancelAttempt(NamedTuple):
    ref: AttemptRef
    by_operator: bool
    """Otherwise the worker has lost the lease."""


News = int | AlertChange
"""For ``job_dead_lettered``, a job's id; or the arguments of ``alert_changed``."""


class Announce(NamedTuple):
    """Send the signal for this."""

    news: News


class Exit(NamedTuple):
    pass


# From an executor


class Heartbeat(NamedTuple):
    time_left: dict[AttemptRef, float]
    """Seconds, for attempts that have a timeout."""
    blocker: str | None = None
    """While the event loop stands still: the wire name of the job that has it, or ``""``."""


class TagAdded(NamedTuple):
    ref: AttemptRef
    tag_key: str | None
    value: str


class WarningAdded(NamedTuple):
    ref: AttemptRef
    text: str


class Progressed(NamedTuple):
    ref: AttemptRef
    progress: tuple[int, int | None] | None


class LogAdded(NamedTuple):
    """The attempt, and the fields of a ``LogPart``."""

    ref: AttemptRef
    head: bytes
    cut: int
    tail: bytes


class Succeeded(NamedTuple):
    """A ``Finished`` that is cheaper to send."""

    ref: AttemptRef
    output: str | None
    began_at: float
    at: float


class Finished(NamedTuple):
    ref: AttemptRef
    transition: Transition
    error: str | None = None
    output: str | None = None
    began_at: float | None = None
    at: float | None = None
    """Both are on the monotonic clock, which the processes of one machine share."""
    follow_ups: Sequence[FollowUp] = ()


class TimedOut(NamedTuple):
    """The handler is past its timeout, and its thread is still running."""

    ref: AttemptRef
    stack: Trace


class Stopped(NamedTuple):
    """The thread of a handler that timed out has ended."""

    ref: AttemptRef


class NeedsLimit(NamedTuple):
    """An attempt was not started: its type has a limit of which the dispatcher does not know."""

    wire_name: str
    rule: KeyRule


class NeedsIsolation(NamedTuple):
    """An attempt was not started: its type is isolated, which the dispatcher does not know."""

    wire_name: str


class Announced(NamedTuple):
    pass


Command = Run | ConcludeTimeout | CancelAttempt | Announce | Exit
Addition = TagAdded | WarningAdded | Progressed | LogAdded
"""What a running attempt adds to its record."""
Lesson = NeedsLimit | NeedsIsolation
Report = Heartbeat | Addition | Succeeded | Finished | TimedOut | Stopped | Lesson | Announced
