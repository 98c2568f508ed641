"""What a handler sees of its own attempt."""

import logging
import operator
from collections.abc import Callable, Mapping
from datetime import datetime

from jobs import monitor
from jobs.client.batch import Batch, FollowUps
from jobs.codec.logs import LogBuffer
from jobs.core.tags import JobTag, JobTags
from jobs.errors import Cancelled, InvalidTag
from jobs.store.prepared import PreparedJob

logger = logging.getLogger("jobs.context")

MAX_WARNINGS = 20
MAX_PROGRESS = 2**63 - 1


class JobContext:
    """One attempt of one job. Tags added here are written with the attempt's outcome."""

    _progress: tuple[int, int | None] | None = None
    _captures_log = _has_connected = False
    _log: LogBuffer | None = None
    _follow_ups: FollowUps | None = None

    def __init__(
        self,
        job_id: int,
        attempt: int,
        *,
        strict: bool = False,
        wire_name: str = "",
        queue: str = "",
        tick: datetime | None = None,
        fair_key: str | None = None,
        batch_id: int | None = None,
        batch_depth: int = 0,
    ) -> None:
        self.job_id = job_id
        self.attempt = attempt
        self.wire_name = wire_name
        self.queue = queue
        self.fair_key = fair_key
        self.batch_id, self._batch_depth = batch_id, batch_depth
        self.tick = tick
        """For a schedule's job: the time that it was enqueued for, however late it runs."""
        self.warnings: list[str] = []
        self._strict = strict
        self._trace_headers: Mapping[str, str] = {}
        self._added: set[JobTag] = set()
        self._stored: JobTags | None = None
        self._is_interrupted = self._is_cancelled_by_operator = False
        self._has_seen_cancel = False

    @property
    def cancelled(self) -> bool:
        """True once the handler should stop: after a cancel, a timeout or the loss of its lease.

        A handler that sees an operator's cancel here and then returns ends as cancelled.
        """
        if self._is_cancelled_by_operator:
            self._has_seen_cancel = True
        return self._is_cancelled_by_operator or self._is_interrupted

    @cancelled.setter
    def cancelled(self, by_operator: bool) -> None:
        self._is_cancelled_by_operator = by_operator

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled

    def add_label(self, value: str) -> None:
        self._add(lambda: JobTag.label(value))

    def add_tag(self, key: str, value: str) -> None:
        self._add(lambda: JobTag.keyed(key, value))

    def then(self, *follow_ups: PreparedJob | Batch) -> None:
        """Store these together with this attempt's success, and otherwise not at all."""
        self._follow_ups = self._follow_ups or FollowUps(self.job_id, self._batch_depth)
        self._follow_ups.add(follow_ups)

    def progress(self, done: int, total: int | None = None) -> None:
        """Say how far this attempt has come. It is cheap enough to call for each item of a loop."""
        try:
            done, total = operator.index(done), None if total is None else operator.index(total)
            if not (0 <= done <= MAX_PROGRESS and 0 <= (total or 0) <= MAX_PROGRESS):
                raise ValueError
        except (TypeError, ValueError) as error:
            text = "progress() takes whole numbers that are not negative and fit in 64 bits."
            if self._strict:
                raise type(error)(text) from None
            self._warn(f"A progress report was rejected. {text}")
        else:
            self._progress = done, total
            self._on_progress()

    @property
    def runtime_tags(self) -> JobTags:
        # copy() is atomic, and a handler that overran its timeout may still be adding.
        return JobTags(self._added.copy())

    @property
    def tags(self) -> JobTags:
        """The job's stored tags, read on first use, and those that this attempt has added."""
        if self._stored is None:
            self._stored = self._load_tags()
        return self._stored | self.runtime_tags

    def _load_tags(self) -> JobTags:
        snapshot = monitor.get_job(self.job_id)
        return snapshot.tags if snapshot else JobTags.EMPTY

    def _interrupt(self, *, by_operator: bool = False) -> None:
        self._is_cancelled_by_operator |= by_operator
        self._is_interrupted = True

    def _begin_handler(self) -> None:
        """Only the handler's own look at ``cancelled`` counts, not a wrapper's or a receiver's."""
        self._has_seen_cancel = False

    def _add(self, build: Callable[[], JobTag]) -> None:
        try:
            tag = build()
        except (InvalidTag, TypeError) as error:
            if self._strict:
                raise
            self._warn(f"A runtime tag was rejected. {error}")
            return
        if tag not in self._added:
            self._added.add(tag)
            self._on_new_tag(tag)

    def _warn(self, text: str) -> None:
        if text not in self.warnings and len(self.warnings) < MAX_WARNINGS:
            self.warnings.append(text)
            self._on_new_warning(text)
            logger.warning("Job %s, attempt %s: %s", self.job_id, self.attempt, text)

    def _add_log(self, data: bytes) -> None:
        self._log = self._log or LogBuffer()
        self._log.add(data)

    def _on_new_tag(self, tag: JobTag) -> None:
        """For a subclass that passes tags on as they are added."""

    def _on_new_warning(self, text: str) -> None:
        """The same for warnings."""

    def _on_progress(self) -> None:
        """The same for progress."""
