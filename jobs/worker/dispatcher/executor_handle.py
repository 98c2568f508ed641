"""What the dispatcher knows of one executor, and of the attempts that it runs."""

import math
import os
import threading
import time
from collections import deque
from contextlib import suppress

import psutil

from jobs.codec.encoding import encode_error
from jobs.codec.frames import Trace
from jobs.core import lifecycle
from jobs.core.states import Outcome
from jobs.limits import rules
from jobs.store.results import AttemptRef, AttemptResult
from jobs.worker import messages
from jobs.worker.channel import DispatcherEnd, ExecutorEnd
from jobs.worker.dispatcher.assignment import Assignment, Handover
from jobs.worker.executor.control import Executor
from jobs.worker.executor.process import DUMP_STACKS
from jobs.worker.launcher import Launcher
from jobs.worker.processes import Sockets

# An executor that has sent nothing for this many seconds is not answering.
SILENCE = 1.5

learned_isolated: set[str] = set()
"""The isolated types that executors have met, such as tasks, which are imported on first use."""


class ExecutorHandle:
    """Without a launcher, the executor runs on threads of this process, and cannot be killed."""

    def __init__(self, launcher: Launcher | None, slots: int | None) -> None:
        self.isolated = not slots
        self._slots = slots or 1
        self.assignments: dict[AttemptRef, Assignment] = {}
        self.announcements: deque[messages.News] = deque()
        self.jobs_started = 0
        self.draining = self.isolated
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
        self.blocker: str | None = None
        """The job type that keeps its event loop from turning, which counts as silence."""
        self.exit_requested_at = math.inf
        self._launcher = launcher
        self.pid, sockets = launcher.start(slots) if launcher else _start_on_threads(self._slots)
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
        for report in (reports := self.channel.receive()):
            if isinstance(report, messages.Heartbeat):
                self.blocker = report.blocker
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
                results.append(assignment.result(lifecycle.SUCCEEDED, None, *report[1:]))
            elif isinstance(report, messages.Finished):
                del assignments[report.ref]
                results.append(assignment.result(*report[1:]))
                if report.transition.outcome is Outcome.TIMED_OUT and not assignment.has_timed_out:
                    self.draining = self.had_timeout = True
            elif isinstance(report, messages.TimedOut):
                timed_out += self.time_out(assignment, report.stack)
            else:
                assignment.add(report)
        if reports and self.blocker is None:
            self.heard_at = time.monotonic()
        return results, timed_out

    def take_unstarted(self, before: float) -> list[AttemptResult]:
        """Take back what was claimed ahead, and had to start before then but surely has not.

        Attempts start in order, so those behind as many as it has slots still wait. Call it after
        reading the reports up to that time, and only if the executor gets no more work.
        """
        waiting = [each for each in self.assignments.values() if not each.has_timed_out]
        late = [a for a in waiting[self._slots :] if a.claim.is_ahead and a.start_by < before]
        for each in late:
            del self.assignments[each.claim.ref]
        return [each.result(lifecycle.UNSTARTED) for each in late]

    def time_out(self, assignment: Assignment, stack: Trace) -> list[Handover]:
        """Give up on an attempt whose handler goes on running. Returns what to conclude now."""
        del self.assignments[assignment.claim.ref]
        self.draining = self.had_timeout = self.has_stuck_thread = True
        assignment.has_timed_out, assignment.timeout_at = True, math.inf
        handover = assignment, messages.ConcludeTimeout(claim := assignment.claim, stack)
        if claim.is_admitted or claim.tick or claim.is_debounced:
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


def _start_on_threads(slots: int) -> tuple[int, Sockets]:
    ours, theirs = Sockets.pair()

    def serve() -> None:
        channel = ExecutorEnd(theirs)
        # Daemon threads, because a handler may never return, and the process is not ours to end.
        executor = Executor(channel, slots, daemon=True)
        try:
            executor.serve()
        finally:
            executor.close()
            channel.close()

    threading.Thread(target=serve, name="backwave-executor", daemon=True).start()
    return os.getpid(), ours
