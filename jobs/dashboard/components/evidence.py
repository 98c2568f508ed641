"""What ``parts/evidence.html`` shows of one attempt: its error and its log. Both are sensitive."""

from dataclasses import dataclass, field
from itertools import groupby

from jobs.codec.frames import Frame
from jobs.monitor.values import AttemptError, SensitiveData


@dataclass(frozen=True, slots=True)
class Evidence:
    attempt: int
    error: AttemptError | None
    log: str = field(repr=False)

    @property
    def frame_groups(self) -> list[tuple[str, list[Frame]]]:
        """The application's frames, under the title of the exception that they belong to."""
        frames = self.error.frames if self.error else ()
        return [(title, list(group)) for title, group in groupby(frames, lambda f: f.exception)]


def evidence_by_attempt(data: SensitiveData) -> dict[int, Evidence]:
    """For each attempt that has an error or a log."""
    errors = {error.attempt: error for error in data.errors}
    logs = {log.attempt: log.text for log in data.logs}
    return {n: Evidence(n, errors.get(n), logs.get(n, "")) for n in sorted({*errors, *logs})}
