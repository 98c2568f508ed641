"""What the dispatcher knows of one attempt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from jobs.codec.encoding import encode_log
from jobs.codec.logs import LogBuffer, LogPart
from jobs.conf import config
from jobs.core import lifecycle
from jobs.core.lifecycle import Transition
from jobs.core.tags import JobTag
from jobs.store.claim import Claim
from jobs.store.prepared import FollowUp
from jobs.store.results import AttemptResult, AttemptUpdate
from jobs.worker import messages


@dataclass(slots=True)
class Assignment:
    """An attempt from its claim until its result is known."""

    claim: Claim
    tags: set[JobTag] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    start_by: float = math.inf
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
        began_at: float | None = None,
        at: float | None = None,
        follow_ups: Sequence[FollowUp] = (),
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
        result.progress, result.began_at, result.ended_at = self.progress, began_at, at
        result.returns, result.is_debounced = claim.returns, bool(claim.is_debounced)
        result.is_ahead, result.batch_id = claim.is_ahead, claim.batch_id
        result.follow_ups = follow_ups
        return result

    def released(self) -> AttemptResult:
        return self.result(lifecycle.released(run_alone=self.claim.alone))

    def stopped(self) -> AttemptResult:
        """The result if it is killed after being told to stop."""
        return self.result(lifecycle.CANCELLED) if self.cancelled_by_operator else self.released()


Handover = tuple[Assignment, messages.ConcludeTimeout | None]
"""An attempt that waits for an executor: to run it, or else to conclude its timeout."""
