"""What the dispatcher knows of one executor, and of the attempts that it runs."""

import math
import os
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from jobs.codec.encoding import encode_error, encode_log
from jobs.codec.frames import Trace
from jobs.codec.logs import LogBuffer, LogPart
from jobs.conf import config
from jobs.core import lifecycle
from jobs.core.lifecycle import Transition
from jobs.core.states import Outcome
from jobs.core.tags import JobTag
from jobs.limits import rules
from jobs.store.claim import Claim
from jobs.store.results import AttemptRef, AttemptResult, AttemptUpdate
from jobs.worker import messages
from jobs.worker.channel import DispatcherEnd, ExecutorEnd
from jobs.worker.executor.control import Executor
from jobs.worker.executor.process import DUMP_STACKS
from jobs.worker.launcher import Launcher
from jobs.worker.messages import Command
from jobs.worker.processes import Sockets

# An executor that has sent nothing for this many seconds is not answering.
SILENCE = 1.5

learned_isolated: set[str] = set()
"""The isolated types that executors have met, such as tasks, which are imported on first use."""


@dataclass(slots=True)
class Assignment:
    """An attempt from its claim until its result is known."""

    claim: Claim
    tags: set[JobTag] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    timeout_at: float = math.inf
    cancelled_at: float = math.inf
    cancelled_by_operator: bool = False
    has_timed_out: bool = False
    """Its handler no longer runs. All that is left is to call the backoff."""
    progress: tuple[int, int | None] | None = None
    log: LogBuffer | None = None
    has_new_progress: bool = False
    has_new_log: bool = False
    """Only a log that is kept whatever the outcome is written while the attempt runs."""

    @property
    def has_news(self) -> bool:
        return self.has_new_progress or self.has_new_log

    def add(self, report: messages.Addition) -> None:
        if isinstance(report, messages.TagAdded):
            self.tags.add(JobTag(report.tag_key, report.value))
        elif isinstance(report, messages.WarningAdded):
            self.warnings.append(report.text)
        elif isinstance(report, messages.Progressed):
            self.progress, self.has_new_progress = report.progress, True
        else:
            self.log = self.log or LogBuffer()
            self.log.extend(LogPart(report.head, report.cut, report.tail))
            self.has_new_log = config().capture_logs == "all"

    def update(self) -> AttemptUpdate:
        log = encode_log(self.log, has_failed=False) if self.has_new_log else None
        done, total = self.progress or (None, None)
        return AttemptUpdate(*self.claim.ref, done, total, log)

    def result(
        self,
        transition: Transition,
        error: str | None = None,
        output: str | None = None,
        at: float | None = None,
    ) -> AttemptResult:
        claim, warnings = self.claim, "\n".join(self.warnings)
        result = AttemptResult(
            claim.job_id,
            claim.attempt,
            transition,
            error,
            output,
            warnings,
            self.tags,
            claim.wire_name,
        )
        if self.log:
            result.log = encode_log(self.log, has_failed=bool(transition.error_type))
        result.progress, result.ended_at = self.progress, at
        return result

    def released(self) -> AttemptResult:
        return self.result(lifecycle.released(run_alone=self.claim.alone))

    def stopped(self) -> AttemptResult:
        """The result if it is killed after being told to stop."""
        return self.result(lifecycle.CANCELLED) if self.cancelled_by_operator else self.released()


Handover = tuple[Assignment, Command]
"""An attempt that waits for an executor, and the command that hands it over."""


class ExecutorHandle:
    """Without a launcher, the executor runs on threads of this process, and cannot be killed."""

    def __init__(self, launcher: Launcher | None, *, isolated: bool) -> None:
        self.isolated = isolated
        self.assignments: dict[AttemptRef, Assignment] = {}
        self.announcements: deque[messages.News] = deque()
        self.jobs_started = 0
        self.draining = isolated
        """It gets no more work, and ends once it has none."""
        self.had_timeout = False
        """It ends with a kill, which also ends the subprocesses that the handler left."""
        self.has_stuck_thread = False
        """A handler that timed out is still running."""
        self.overrunning: dict[AttemptRef, Handover] = {}
        """Timeouts that are concluded only once the handler has stopped, so nothing overlaps it."""
        self.heard_at: float | None = None
        """``None`` while it is starting."""
        self.answering = True
        self.exit_requested_at = math.inf
        self._launcher = launcher
        self.pid, sockets = launcher.start(isolated=isolated) if launcher else _start_on_threads()
        self.channel = DispatcherEnd(sockets)

    @property
    def is_idle(self) -> bool:
        return not self.assignments and not self.announcements

    @property
    def sole_assignment(self) -> Assignment | None:
        """The attempt to blame for what befalls the executor, if it runs nothing else."""
        if len(self.assignments) != 1 or self.announcements or self.has_stuck_thread:
            return None
        return next(iter(self.assignments.values()))

    def is_silent(self, now: float) -> bool:
        return self.heard_at is not None and now - self.heard_at > SILENCE

    def read_reports(self) -> tuple[list[AttemptResult], list[Handover]]:
        """The results that have come in, and the attempts whose handler is stuck."""
        results, assignments = [], self.assignments
        timed_out: list[Handover] = []
        if reports := self.channel.receive():
            self.heard_at = time.monotonic()
        for report in reports:
            if isinstance(report, messages.Heartbeat):
                for ref in report.time_left.keys() & assignments.keys():
                    assignments[ref].timeout_at = time.monotonic() + report.time_left[ref]
            elif isinstance(report, messages.Announced):
                self.announcements.popleft()
            elif isinstance(report, messages.NeedsLimit):
                rules.learned[report.wire_name] = report.rule
            elif isinstance(report, messages.NeedsIsolation):
                learned_isolated.add(report.wire_name)
            elif isinstance(report, messages.Stopped):
                timed_out += filter(None, [self.overrunning.pop(report.ref, None)])
            elif not (assignment := assignments.get(report.ref)):
                continue  # A stuck handler may go on adding tags after its attempt has ended.
            elif isinstance(report, messages.Succeeded):
                del assignments[report.ref]
                results.append(
                    assignment.result(lifecycle.SUCCEEDED, None, report.output, report.at)
                )
            elif isinstance(report, messages.Finished):
                del assignments[report.ref]
                results.append(assignment.result(*report[1:]))
                if report.transition.outcome is Outcome.TIMED_OUT and not assignment.has_timed_out:
                    self.draining = self.had_timeout = True
            elif isinstance(report, messages.TimedOut):
                timed_out += self.time_out(assignment, report.stack)
            else:
                assignment.add(report)
        return results, timed_out

    def time_out(self, assignment: Assignment, stack: Trace) -> list[Handover]:
        """Give up on an attempt whose handler goes on running. Returns what to conclude now."""
        del self.assignments[assignment.claim.ref]
        self.draining = self.had_timeout = self.has_stuck_thread = True
        assignment.has_timed_out, assignment.timeout_at = True, math.inf
        handover = assignment, messages.ConcludeTimeout(claim := assignment.claim, stack)
        if claim.is_admitted or claim.tick:
            self.overrunning[claim.ref] = handover
            return []
        return [handover]

    def lost_results(self, cause: str) -> list[AttemptResult]:
        """The results of its attempts once it has died."""
        alone = self.sole_assignment is not None
        blame = "only this job." if alone else "this job and others. This costs no budget."
        error = encode_error(f"The executor {cause}. It was running {blame}")
        return [
            each.result(
                lifecycle.lost_with_executor(
                    each.claim.budget, was_alone=alone, run_alone=each.claim.alone
                ),
                error,
            )
            for each in self.assignments.values()
        ]

    def memory(self) -> int:
        return resident_memory(self.pid)

    def dump_stacks(self) -> str:
        """Where its threads are. This works also while one of them holds the GIL."""
        if not self._launcher:
            return ""
        with suppress(OSError):
            os.kill(self.pid, DUMP_STACKS)
        return self.channel.read_stack_dump()

    def kill(self) -> int | None:
        """End the executor and its subprocesses, and return its exit status."""
        has_exited = not self.channel.is_open
        return self._launcher.kill(self.pid, has_exited=has_exited) if self._launcher else None


def resident_memory(pid: int) -> int:
    """In bytes. Zero for a process that is gone."""
    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def _start_on_threads() -> tuple[int, Sockets]:
    ours, theirs = Sockets.pair()

    def serve() -> None:
        channel = ExecutorEnd(theirs)
        # Daemon threads, because a handler may never return, and the process is not ours to end.
        executor = Executor(channel, daemon=True)
        try:
            executor.serve()
        finally:
            executor.close()
            channel.close()

    threading.Thread(target=serve, name="backwave-executor", daemon=True).start()
    return os.getpid(), ours
