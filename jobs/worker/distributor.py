"""Handing attempts and announcements to the shared executors."""

from collections import defaultdict, deque
from collections.abc import Callable, Set

from jobs.store.finish import AttemptKey
from jobs.worker import messages
from jobs.worker.executor_handle import ExecutorHandle, Handover
from jobs.worker.messages import Command


class Distributor:
    """``available`` gives those of the pool's ``executors`` that take work, and may start one."""

    def __init__(
        self,
        executors: list[ExecutorHandle],
        available: Callable[[], list[ExecutorHandle]],
        send: Callable[[ExecutorHandle, list[Command]], None],
        max_jobs: int | None,
    ) -> None:
        self.attempts: deque[Handover] = deque()
        """Those that wait for an executor."""
        self.news: deque[messages.News] = deque()
        """What waits for an executor to send its signal. Any thread may add one."""
        self._executors = executors
        self._available = available
        self._send = send
        self._max_jobs = max_jobs

    def distribute(self, *, start: bool = True) -> None:
        """Hand what waits to the least busy executors, with one write to each.

        Without ``start``, they get ready for the attempts, and wait for a call with it.
        """
        outgoing = defaultdict[ExecutorHandle, list[Command]](list)
        available: list[ExecutorHandle] = []
        while (self.attempts or self.news) and (available := available or self._available()):
            executor = min(available, key=lambda executor: len(executor.assignments))
            if not start and executor.jobs_started + 1 == self._max_jobs:
                break  # Its last job retires it, which a withdrawal could not undo.
            if self.attempts:
                assignment, message = handover = self.attempts.popleft()
                executor.assignments[assignment.claim.key] = assignment
                executor.unstarted.append(handover)
                executor.jobs_started += 1
                if executor.jobs_started == self._max_jobs:
                    executor.draining, available = True, []
            else:
                executor.announcements.append(news := self.news.popleft())
                message = messages.Announce(news)
            outgoing[executor].append(message)
        for executor in self._executors if start else ():
            if executor.unstarted:
                outgoing[executor].append(messages.Start())
        for executor, batch in outgoing.items():
            self._send(executor, batch)
            if executor.channel.is_broken:
                self._take_back(executor)
            elif start:
                executor.unstarted.clear()

    def withdraw(self, keys: Set[AttemptKey]) -> None:
        """Forget these attempts, which have not been started."""
        self.attempts = deque(h for h in self.attempts if h[0].claim.key not in keys)
        for executor in self._executors:
            executor.unstarted = [h for h in executor.unstarted if h[0].claim.key not in keys]
            for key in keys & executor.assignments.keys():
                del executor.assignments[key]
                executor.jobs_started -= 1
                self._send(executor, [messages.Withdraw(key)])

    def _take_back(self, executor: ExecutorHandle) -> None:
        """The executor was already dead, so its unstarted attempts have no part in its death."""
        executor.draining = True
        for assignment, _ in executor.unstarted:
            del executor.assignments[assignment.claim.key]
        self.attempts += executor.unstarted
        executor.unstarted.clear()
