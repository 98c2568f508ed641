"""What decides when a job may start, beside its queue and its due time."""

from datetime import datetime, timedelta
from typing import NamedTuple

MAX_PRIORITY = 100
MAX_FAIR_KEY_LENGTH = 200
LEVEL_LENGTH = 3
"""A lane starts with this many digits for its priority."""


class Order(NamedTuple):
    priority: int = 0
    fair_key: str | None = None
    expires: datetime | timedelta | None = None
    """A timedelta counts from the first due time."""
    timeout: timedelta | None = None
    """In place of the job type's."""

    @property
    def lane(self) -> str:
        """The same for jobs of one priority and fair key. Higher priorities sort first."""
        return f"{MAX_PRIORITY - self.priority:03}{self.fair_key or ''}"

    def under(self, fair_key: str | None) -> "Order":
        """With that key, unless it has one."""
        return self._replace(fair_key=fair_key) if fair_key and not self.fair_key else self

    def deadline(self, due_at: datetime) -> datetime | None:
        return due_at + self.expires if isinstance(self.expires, timedelta) else self.expires


USUAL = Order()
