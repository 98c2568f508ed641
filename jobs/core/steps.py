"""The steps of every worker's maintenance. A feature registers its own as Django starts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

STEP_SECONDS = 0.5

Step = Callable[[], bool | None]
"""Works for about ``STEP_SECONDS`` at most, and returns True if work remains."""


class ThisWorker(NamedTuple):
    name: str
    queues: Sequence[str] | None
    """Empty for every queue, and ``None`` if it runs no jobs."""
    wake: Callable[[], None]
    """Has it look for due jobs."""
    announce: Callable[[list[int]], None]
    """Has it send ``job_dead_lettered`` for these jobs."""


registered: dict[str, Callable[[ThisWorker], Step]] = {}
"""What makes each step, by what the log says that the step does."""
