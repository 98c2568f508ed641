"""How a worker runs."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Options:
    queues: tuple[str, ...] = ()
    """In priority order. Empty for every queue."""
    concurrency: int = 8
    """Jobs at once on each shared executor. Zero for a worker that only does maintenance."""
    processes: int = 1
    """How many shared executors take jobs."""
    max_isolated: int = 4
    max_memory: int | None = None
    """In bytes."""
    max_jobs: int | None = None
    lease: float = 30
    grace: float = 25
    poll: float = 0.25
    burst: bool = False
    health_file: Path | None = None

    @property
    def slots(self) -> int:
        """How many jobs the worker runs at once, isolated ones included."""
        return self.processes * self.concurrency

    @property
    def renewal_interval(self) -> float:
        return min(self.lease / 4, 5)
