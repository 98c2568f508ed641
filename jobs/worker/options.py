"""How a worker runs."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    queues: tuple[str, ...] = ()
    """In priority order. None at all means every queue."""
    concurrency: int = 8
    """Zero for a worker that only does maintenance."""
    lease: float = 30
    grace: float = 25
    poll: float = 0.25
    burst: bool = False
    supervised: bool = False

    @property
    def renewal_interval(self) -> float:
        return min(self.lease / 4, 5)
