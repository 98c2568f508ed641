"""``Limit``: how many jobs of one key may run at once, and how often they may start."""

import hashlib
import json
import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from jobs.core.fields import DIGEST_LENGTH, MAX_WIRE_NAME_LENGTH
from jobs.core.tags import checked_text

MAX_LIMIT = 1_000_000

# Starts in the same hundredth of a period are stored together, at the time of the last one.
_BUCKETS = 100
_PERIODS = {"second": 1, "minute": 60, "hour": 3600}
_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), "second"),
    **dict.fromkeys(("m", "min", "minute"), "minute"),
    **dict.fromkeys(("h", "hour"), "hour"),
}

Starts = list[tuple[float, int]]
"""A key's recent starts, oldest first: a Unix time, and how many jobs started then."""


class Rate(NamedTuple):
    """At most ``starts`` in any span of one ``unit``."""

    starts: int
    unit: str

    @classmethod
    def parse(cls, text: object) -> "Rate":
        found = isinstance(text, str) and re.fullmatch(r"\s*([0-9]{1,7})\s*/\s*(\w+)\s*", text)
        if not (found and found[2].lower() in _UNITS and 1 <= int(found[1]) <= MAX_LIMIT):
            raise ValueError(
                f"rate is a whole number of starts from 1 to {MAX_LIMIT:,} and a unit, "
                f'as in "10/s", "100/m" or "1000/h". It cannot be {text!r}.'
            )
        return cls(int(found[1]), _UNITS[found[2].lower()])

    @property
    def seconds(self) -> int:
        return _PERIODS[self.unit]

    def recent(self, starts: Starts, now: float) -> Starts:
        """A start more than one period ahead was recorded by a clock that was wrong."""
        return [(at, count) for at, count in starts if abs(now - at) < self.seconds]

    def room(self, starts: Starts, now: float) -> int:
        return self.starts - sum(count for _, count in self.recent(starts, now))

    def with_more(self, starts: Starts, now: float, count: int) -> Starts:
        recent, width = self.recent(starts, now), self.seconds / _BUCKETS
        if recent and recent[-1][0] // width >= now // width:
            at, earlier = recent.pop()
            now, count = max(at, now), count + earlier
        return [*recent, (now, count)]

    def next_room_in(self, starts: Starts, now: float) -> float:
        """Seconds until the oldest start stops counting."""
        recent = self.recent(starts, now)
        return recent[0][0] + self.seconds - now if recent else math.inf


@dataclass(frozen=True, kw_only=True)
class Limit:
    """At most ``running`` jobs at once and ``rate`` starts, over all workers.

    Each value of the argument that ``per_argument`` names is limited apart. Job types that give
    the same ``name`` share the limit.
    """

    running: int | None = None
    rate: str | None = None
    per_argument: str | None = None
    name: str | None = None
    parsed_rate: Rate | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.running is None and self.rate is None:
            raise ValueError("A Limit needs running, rate or both.")
        if self.running is not None and not (
            type(self.running) is int and 1 <= self.running <= MAX_LIMIT
        ):
            raise ValueError(f"running must be a whole number from 1 to {MAX_LIMIT:,}.")
        for name in ("per_argument", "name"):
            if (text := getattr(self, name)) is not None:
                checked_text(text, f"A Limit's {name}", MAX_WIRE_NAME_LENGTH, ValueError)
        rate = None if self.rate is None else Rate.parse(self.rate)
        object.__setattr__(self, "parsed_rate", rate)

    @property
    def description(self) -> str:
        """As in "2 at once and 10 starts a second, for each account_id"."""
        parts = [f"{self.running:,} at once"] if self.running else []
        if rate := self.parsed_rate:
            noun = "start" if rate.starts == 1 else "starts"
            parts.append(
                f"{rate.starts:,} {noun} {'an' if rate.unit == 'hour' else 'a'} {rate.unit}"
            )
        return " and ".join(parts) + (
            f", for each {self.per_argument}" if self.per_argument else ""
        )

    def room(self, running: int = 0, starts: Starts | None = None, now: float = 0) -> int:
        """How many more jobs of one key may start now. By default, of a key that is unused."""
        by_count = self.running - running if self.running else MAX_LIMIT
        by_rate = self.parsed_rate.room(starts or [], now) if self.parsed_rate else MAX_LIMIT
        return max(min(by_count, by_rate), 0)

    def key(self, value: object) -> str:
        """The stored key for this JSON value of ``per_argument``. It does not hold the value."""
        if not self.per_argument:
            return f"{self.name}:"
        text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        return f"{self.name}:{digest(text)}"


def name_in(key: str) -> str:
    """The name of the limit that a stored key belongs to."""
    return key.rpartition(":")[0]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:DIGEST_LENGTH]
