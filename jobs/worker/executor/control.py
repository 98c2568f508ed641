"""An executor: it runs handlers, backoff functions and signal receivers for the dispatcher.

It never writes a job's row and holds no lease, so nothing that goes wrong here can lose one.
"""

import selectors
import time
from functools import partial

from jobs.alerts.checking import announce_alerts
from jobs.client import registry
from jobs.client.registry import Finder
from jobs.db.dedicated import untraced
from jobs.store.claim import Claim
from jobs.worker import messages
from jobs.worker.announcing import DeadLetterAnnouncer
from jobs.worker.channel import ExecutorEnd
from jobs.worker.executor.runner import TOGETHER, Runner
from jobs.worker.executor.thread_pool import ThreadPool
from jobs.worker.messages import Command

HEARTBEAT_INTERVAL = 0.25
# How often the control thread wakes while jobs run, to measure stalls and enforce timeouts.
WAKE_INTERVAL = 0.02


class Executor:
    """``serve`` is the control thread. It reads messages and watches timeouts, and runs no job."""

    def __init__(
        self,
        channel: ExecutorEnd,
        slots: int | None,
        *,
        find: Finder = registry.find,
        daemon: bool = False,
    ) -> None:
        self.runner = Runner(channel, slots, find, daemon=daemon)
        self._channel = channel
        self._announcer = ThreadPool("signal", 1, daemon=daemon)
        self._announcing: dict[messages.News, None] = {}  # An ordered set.
        self._dead_letters = DeadLetterAnnouncer()

    def serve(self) -> bool:
        """Work until told to exit, which returns True, or until the channel closes."""
        runner, heartbeat_at = self.runner, 0.0
        self._channel.send(messages.Heartbeat({}))
        self._channel.wake_dispatcher()
        with selectors.DefaultSelector() as selector:
            selector.register(self._channel.sockets.commands, selectors.EVENT_READ)
            while self._channel.is_open:
                runner.has_other_work = bool(self._announcing)
                runner.watch()
                if (now := time.monotonic()) >= heartbeat_at:
                    heartbeat_at = now + HEARTBEAT_INTERVAL
                    self._channel.send(runner.heartbeat(HEARTBEAT_INTERVAL))
                    for context in runner.contexts.copy().values():
                        if context.has_reported:
                            context.flush()
                wait = WAKE_INTERVAL if runner.is_busy else HEARTBEAT_INTERVAL
                wait = TOGETHER if runner.is_gathering or runner.unread_results else wait
                runner.stalls.expect_wake(wait)
                if selector.select(wait):
                    for message in self._channel.receive():
                        if isinstance(message, messages.Exit):
                            return True
                        self._handle(message)
                runner.stalls.expect_wake(0)
        for context in list(runner.contexts.values()):
            context._interrupt()
        return False

    def close(self) -> None:
        """Let each thread end once its work is done."""
        self.runner.close()
        self._announcer.close()

    def _handle(self, message: Command) -> None:
        match message:
            case messages.Run(claims, start_by):
                self.runner.add([*map(Claim._make, claims)], start_by)
            case messages.ConcludeTimeout(claim, stack):
                self.runner.conclude_timeout(claim, stack)
            case messages.CancelAttempt(ref, by_operator):
                if context := self.runner.contexts.get(ref):
                    context._interrupt(by_operator=by_operator)
            case messages.Announce(news):
                self._announcing[news] = None
                self.runner.has_other_work = True
                self.runner.note_neighbours()
                self._announcer.submit(partial(self._announce, news))

    def _announce(self, news: messages.News) -> None:
        try:
            with untraced():
                if isinstance(news, int):
                    self._dead_letters.announce(news, self._announcing)
                else:
                    announce_alerts([news])
        finally:
            self._announcing.pop(news, None)
            self._channel.send(messages.Announced())
            self.runner.wake_dispatcher()
