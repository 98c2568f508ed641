"""Handing attempts and announcements to the shared executors."""

import time
from collections import defaultdict, deque
from collections.abc import Callable

from jobs.worker import messages
from jobs.worker.dispatcher.assignment import Handover
from jobs.worker.dispatcher.executor_handle import ExecutorHandle
from jobs.worker.messages import Command

# Seconds within which a job that was claimed ahead starts, or else goes back.
PROMPTLY = 0.1


class Distributor:
    """``available`` gives the executors that take work, and may start one."""

    def __init__(
        self,
        available: Callable[[], list[ExecutorHandle]],
        send: Callable[[ExecutorHandle, list[Command]], None],
        max_jobs: int | None,
    ) -> None:
        self.attempts: deque[Handover] = deque()
        """Those that wait for an executor."""
        self.news: deque[messages.News] = deque()
        """What waits for an executor to send its signal. Any thread may add one."""
        self._available = available
        self._send = send
        self._max_jobs = max_jobs

    def distribute(self) -> None:
        """Hand what waits to the least busy executors, with one write to each."""
        outgoing = defaultdict[ExecutorHandle, list[Command]](list)
        handed = defaultdict[ExecutorHandle, list[Handover]](list)
        available: list[ExecutorHandle] = []
        start_by = time.monotonic() + PROMPTLY
        while (self.attempts or self.news) and (available := available or self._available()):
            executor = min(available, key=_load) if available[1:] else available[0]
            commands = outgoing[executor]
            if self.attempts:
                assignment, conclusion = handover = self.attempts.popleft()
                executor.assignments[assignment.claim.ref] = assignment
                assignment.start_by = start_by
                handed[executor].append(handover)
                commands += [conclusion] if conclusion else []
                executor.jobs_started += 1
                if executor.jobs_started == self._max_jobs:
                    executor.draining, available = True, []
            else:
                executor.announcements.append(news := self.news.popleft())
                commands.append(messages.Announce(news))
        for executor, batch in outgoing.items():
            claims = [each.claim[:] for each, conclusion in handed[executor] if not conclusion]
            self._send(executor, [messages.Run(claims, start_by), *batch] if claims else batch)
            if executor.channel.is_broken:
                self._take_back(executor, handed[executor])

    def _take_back(self, executor: ExecutorHandle, unsent: list[Handover]) -> None:
        """The executor was already dead, so these attempts have no part in its death."""
        executor.draining = True
        for assignment, _ in unsent:
            del executor.assignments[assignment.claim.ref]
        self.attempts += unsent


def _load(executor: ExecutorHandle) -> int:
    return len(executor.assignments)
