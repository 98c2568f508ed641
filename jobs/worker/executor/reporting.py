"""The context of an attempt in an executor."""

from jobs.client.context import JobContext
from jobs.codec.logs import LogBuffer
from jobs.core.tags import JobTag
from jobs.store.claim import Claim
from jobs.worker import messages
from jobs.worker.channel import ExecutorEnd

# Per heartbeat. Further records wait for the next, so a flood cannot keep the dispatcher busy.
RECORDS_SENT_AT_ONCE = 100


class ReportingContext(JobContext):
    """Sends what a handler adds as it is added, so that it survives the executor's death."""

    has_reported = False
    """Whether the handler has logged or reported progress. Until then, ``flush`` has no work."""
    _unsent_log: LogBuffer | None = None
    _sent_progress: object = None
    _holds_progress = False
    _records = 0

    def __init__(self, claim: Claim, channel: ExecutorEnd) -> None:
        self.ref = id, number = claim.ref
        super().__init__(id, number, **claim.for_context)
        self._channel = channel

    def flush(self) -> None:
        """Send what was held back. Call it at each heartbeat, and before the attempt's end."""
        self._records, self._holds_progress = 0, False
        with self._channel.sending:
            self._send_progress()
            self._send_log()

    def _on_new_tag(self, tag: JobTag) -> None:
        self._channel.send(messages.TagAdded(self.ref, tag.key, tag.value))

    def _on_new_warning(self, text: str) -> None:
        self._channel.send(messages.WarningAdded(self.ref, text))

    def _on_progress(self) -> None:
        if not self._holds_progress:
            self.has_reported = self._holds_progress = True
            self._send_progress()

    def _add_log(self, data: bytes) -> None:
        if not self._channel.is_open:  # As in a forked child, which may find the lock taken.
            return
        with self._channel.sending:
            self._unsent_log = self._unsent_log or LogBuffer()
            self._unsent_log.add(data)
            self.has_reported = True
            self._records += 1
            if self._records <= RECORDS_SENT_AT_ONCE:
                self._send_log()

    def _send_log(self) -> None:
        if self._unsent_log and not self._channel.is_writing:
            log, self._unsent_log = self._unsent_log, None
            self._channel.send(messages.LogAdded(self.ref, *log.part()))

    def _send_progress(self) -> None:
        if self._progress != self._sent_progress and self._channel.is_open:
            # Under the lock, so that an older value never arrives after a newer one.
            with self._channel.sending:
                self._sent_progress = progress = self._progress
                self._channel.send(messages.Progressed(self.ref, progress))
