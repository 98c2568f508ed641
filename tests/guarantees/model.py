"""What docs/guarantees.md and the features' pages promise, with no database."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

MINUTE = timedelta(minutes=1)
BUDGET, BACKOFF, SNOOZE = 2, timedelta(seconds=40), timedelta(seconds=25)
STARTS_A_MINUTE = 2
UNFINISHED = ("scheduled", "running")


@dataclass
class Job:
    id: int
    kind: str
    queue: str
    args: list
    """The piece of work, its limit's key, and its version."""
    enqueued_at: datetime
    due_at: datetime
    unique: tuple | None = None
    tags: set = field(default_factory=set)
    state: str = "scheduled"
    budget: int = BUDGET
    outcomes: list = field(default_factory=list)
    """``None`` for the attempt that is running."""
    finished_at: datetime | None = None
    asked_to_stop: bool = False
    priority: int = 0
    fair_key: str | None = None
    deadline: datetime | None = None
    debounce: tuple | None = None
    has_error: bool = False
    batch: object = field(default=None, repr=False)
    role: str | None = None
    """The callback that it is, or follows up."""

    @property
    def pauses(self):
        return {("queue", self.queue), ("type", f"g.{self.kind}"), ("key", self.fair_key)}


class Model:
    def __init__(self, now):
        self.now = now
        self.jobs = {}
        self.paused = set()
        self.starts = []
        self.latest = {}
        """The id of each debounce key's latest job."""
        self.keys = {}
        """For each unique key: its latest job, and until when it is taken whatever that does."""

    def having(self, *states):
        return [job for job in self.jobs.values() if job.state in states]

    def holder(self, unique):
        id, until = self.keys.get(unique, (None, self.now))
        is_unfinished = id in self.jobs and self.jobs[id].state in UNFINISHED
        return id if is_unfinished or until > self.now else None

    def add(self, job, window=timedelta(0)):
        assert job.id not in self.jobs
        self.jobs[job.id] = job
        if job.unique:
            self.keys[job.unique] = job.id, self.now + window
        if job.debounce:
            self.latest[job.debounce] = job.id

    def joinable(self, debounce):
        job = self.jobs.get(self.latest.get(debounce))
        is_waiting = job and job.state == "scheduled" and not job.outcomes
        return job if is_waiting and not self.is_late(job) else None

    def is_late(self, job):
        return job.deadline is not None and job.deadline <= self.now

    def expire(self):
        for job in (late := [*filter(self.is_late, self.having("scheduled"))]):
            self._become(job, "dead_lettered" if job.has_error else "cancelled")
            job.has_error = True
        return late

    def can_start(self, job):
        if job.due_at > self.now or job.pauses & self.paused or self.is_late(job):
            return False
        unfinished = self.having(*UNFINISHED)
        if job.debounce and any(j.debounce == job.debounce and j.id < job.id for j in unfinished):
            return False
        if job.kind == "limited":
            running = self.having("running")
            return not any(j.kind == job.kind and j.args[1] == job.args[1] for j in running)
        if job.kind == "rated":
            return sum(self.now - at < MINUTE for at in self.starts) < STARTS_A_MINUTE
        return True

    def may_be_next(self, running):
        """The ids of which one must start. ``running`` is the worker's jobs for each fair key.

        A limit's line has turns of its own, so a limited job need not lead its lane.
        """
        ready = [*filter(self.can_start, self.having("scheduled"))]
        ready = [job for job in ready if job.priority == max(each.priority for each in ready)]
        has_turns = len({job.fair_key for job in ready}) > 1

        def goes_first(other, job):
            if has_turns and other.kind in ("limited", "rated"):
                return False
            if other.fair_key == job.fair_key:
                return (other.due_at, other.id) < (job.due_at, job.id)
            return running[other.fair_key or ""] < running[job.fair_key or ""]

        return {job.id for job in ready if not any(goes_first(other, job) for other in ready)}

    def start(self, job):
        job.state = "running"
        job.outcomes.append(None)
        self.starts += [self.now] * (job.kind == "rated")

    def end(self, job, ending, *, costs=False):
        outcome = {"permanent": "failed"}.get(ending, ending)
        job.budget -= costs or outcome in ("failed", "timed_out")
        if outcome == "succeeded":
            state = outcome
        elif job.asked_to_stop or outcome == "cancelled":
            state, outcome = "cancelled", "cancelled" if outcome == "failed" else outcome
        elif ending == "permanent" or not job.budget:
            state = "dead_lettered"
        else:
            state = "scheduled"
            delay = {"failed": BACKOFF, "timed_out": BACKOFF, "snoozed": SNOOZE}.get(outcome)
            job.due_at = self.now + delay if delay else job.due_at
        job.outcomes[-1] = outcome
        job.has_error |= ending in ("failed", "permanent", "timed_out", "lost")
        job.has_error &= ending not in ("succeeded", "cancelled")
        job.asked_to_stop &= state == "succeeded"
        self._become(job, state)

    def cancel(self, job):
        if job.state == "running" and not job.asked_to_stop:
            job.asked_to_stop = True
        elif job.state in ("scheduled", "dead_lettered"):
            self._become(job, "cancelled")
        else:
            return False
        return True

    def requeue(self, job):
        if job.state in UNFINISHED or (
            job.unique and self.holder(job.unique) not in (None, job.id)
        ):
            return False
        if job.debounce and self.latest[job.debounce] != job.id:
            return False
        job.deadline = None
        if job.unique:
            self.keys[job.unique] = job.id, self.keys.get(job.unique, (0, self.now))[1]
        job.budget, job.due_at, job.asked_to_stop = BUDGET, self.now, False
        self._become(job, "scheduled")
        return True

    def run_now(self, job):
        if moves := job.state == "scheduled" and job.due_at > self.now:
            job.due_at = self.now
        return moves

    def prune(self, state, age):
        for job in self.having(state):
            if job.finished_at < self.now - age:
                del self.jobs[job.id]

    def _become(self, job, state):
        job.state, job.finished_at = state, None if state in UNFINISHED else self.now
