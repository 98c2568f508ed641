"""What the dispatcher knows of one executor, and of the attempts that it runs."""

import math
import os
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from jobs.lifecycle import Transition
from jobs.store.claim import Claim
from jobs.store.finish import AttemptKey, AttemptResult
from jobs.tags import JobTag
from jobs.worker.channel import Channel
from jobs.worker.executor import Executor
from jobs.worker.executor_process import DUMP_STACKS
from jobs.worker.launcher import Launcher

# An executor that has sent nothing for this many seconds is not answering.
SILENCE = 1.5
STACK_DUMP_TIMEOUT = 0.05


@dataclass(slots=True)
class Assignment:
    """An attempt from its claim until its result is known."""

    claim: Claim
    tags: set[JobTag] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    timeout_at: float = math.inf
    cancelled_at: float = math.inf
    cancelled_by_operator: bool = False

    def result(
        self, transition: Transition, error: str | None = None, output: str | None = None
    ) -> AttemptResult:
        claim, warnings = self.claim, "\n".join(self.warnings)
        return AttemptResult(
            *claim.key, transition, error, output, warnings, self.tags, claim.wire_name
        )


class ExecutorHandle:
    """Without a launcher, the executor runs on threads of this process, and cannot be killed."""

    def __init__(self, launcher: Launcher | None, *, isolated: bool) -> None:
        self.isolated = isolated
        self.assignments: dict[AttemptKey, Assignment] = {}
        self.announcements: deque[int] = deque()
        self.jobs_started = 0
        self.draining = isolated
        """It gets no more work, and ends once it has none."""
        self.has_stuck_thread = False
        """A handler that timed out is still running, so only a kill can end the executor."""
        self.heard_at: float | None = None
        """``None`` while it is starting."""
        self.exit_requested_at = math.inf
        self._launcher = launcher
        self._stacks: socket.socket | None = None
        if launcher:
            self.pid, connected, self._stacks = launcher.start(isolated=isolated)
        else:
            self.pid, connected = os.getpid(), _start_on_threads()
        connected.setblocking(False)
        self.channel = Channel(connected)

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

    def memory(self) -> int:
        return resident_memory(self.pid)

    def dump_stacks(self) -> str:
        """Where its threads are. This works also while one of them holds the GIL."""
        dump = b""
        if self._stacks and DUMP_STACKS:
            deadline = time.monotonic() + 10 * STACK_DUMP_TIMEOUT
            self._stacks.settimeout(5 * STACK_DUMP_TIMEOUT)
            with suppress(OSError):
                os.kill(self.pid, DUMP_STACKS)
                while time.monotonic() < deadline and (part := self._stacks.recv(65536)):
                    dump += part
                    self._stacks.settimeout(STACK_DUMP_TIMEOUT)
        return dump.decode(errors="replace")

    def kill(self) -> int | None:
        """End the executor and its subprocesses, and return its exit status."""
        has_exited = not self.channel.is_open
        status = self._launcher.kill(self.pid, has_exited=has_exited) if self._launcher else None
        if self._stacks:
            self._stacks.close()
        return status


def resident_memory(pid: int) -> int:
    """In bytes. Zero for a process that is gone."""
    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def _start_on_threads() -> socket.socket:
    ours, theirs = socket.socketpair()

    def serve() -> None:
        channel = Channel(theirs)
        # Daemon threads, because a handler may never return, and the process is not ours to end.
        executor = Executor(channel, daemon=True)
        try:
            executor.serve()
        finally:
            executor.close()
            channel.close()

    threading.Thread(target=serve, name="backwave-executor", daemon=True).start()
    return ours
