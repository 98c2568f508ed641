"""The geometry of bar charts. Widths are percentages, so text keeps its size at any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from jobs.dashboard import formatting
from jobs.dashboard.links import Link
from jobs.monitor.snapshots import Bucket
from jobs.query import JobState

MAX_BARS = 48
MIN_SEGMENT = 2
TIME_RESOLUTION = timedelta(microseconds=1)
MIN_PERIOD = timedelta(seconds=20)

# From the bottom up. Dead letters come first, so that their heights can be compared.
STACK_ORDER = (
    JobState.DEAD_LETTERED,
    JobState.CANCELLED,
    JobState.RUNNING,
    JobState.SCHEDULED,
    JobState.SUCCEEDED,
)

_BUCKET_WIDTHS = [
    *(timedelta(seconds=n) for n in (1, 2, 5, 10, 30)),
    *(timedelta(minutes=n) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=n) for n in (1, 2, 3, 6, 12)),
    *(timedelta(days=n) for n in (1, 2, 7, 14, 28, 91, 364)),
]
_A_MONDAY = datetime(2001, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Bar:
    x: str
    width: str
    link: Link
    title: str
    segments: list[tuple[JobState, str, str]]
    """Each state with its top and its height."""


@dataclass(frozen=True, slots=True)
class Chart:
    height: int
    bars: list[Bar]
    y_labels: list[tuple[int, str]]
    ticks: list[tuple[str, str]]
    legend: list[tuple[JobState, int, Link]]
    caption: str


def bucket_edges(first: datetime, last: datetime, bars: int = MAX_BARS) -> list[datetime]:
    """Bucket boundaries at round local times, covering ``first`` to ``last``."""
    length = max(last - first, timedelta(0))
    step = next(
        (s for s in _BUCKET_WIDTHS if length / s <= bars),
        _BUCKET_WIDTHS[-1] * (length // _BUCKET_WIDTHS[-1] // bars + 1),
    )
    origin = _A_MONDAY - (formatting.local_time(last).utcoffset() or timedelta(0))
    start, end = (first - origin) // step, (last - origin) // step + 1
    return [origin + step * index for index in range(start, max(end, start + 1) + 1)]


def chart(
    buckets: Sequence[Bucket], during: Callable[[datetime, datetime], Link], field: str, height: int
) -> Chart:
    top = _round_up(max(sum(bucket.counts.values()) for bucket in buckets))
    slot = 100 / len(buckets)
    step = buckets[0].until - buckets[0].since
    bars = [
        Bar(
            x=f"{slot * (index + 0.08):.2f}%",
            width=f"{slot * 0.84:.2f}%",
            link=during(bucket.since, bucket.until),
            title=_title(bucket, step),
            segments=_segments(bucket, height / top, height),
        )
        for index, bucket in enumerate(buckets)
        if any(bucket.counts.values())
    ]
    whole = during(buckets[0].since, buckets[-1].until)
    totals = {
        state: sum(bucket.counts.get(state, 0) for bucket in buckets) for state in STACK_ORDER
    }
    zone = timezone.get_current_timezone_name()
    return Chart(
        height=height,
        bars=bars,
        y_labels=[(0, _abbreviate(top)), (height // 2, _abbreviate(top // 2)), (height, "0")],
        ticks=_ticks(buckets, step),
        legend=[(state, n, whole.set(state=state)) for state, n in totals.items() if n],
        caption=f"{field} per {formatting.rough_duration(step)}, {zone}",
    )


def sparkline(counts: Sequence[int], height: int = 24) -> list[tuple[str, str, str, str]]:
    """The x, y, width and height of each bar."""
    slot, top = 100 / max(len(counts), 1), max(counts, default=0)
    sizes = [(index, max(height * n / top, MIN_SEGMENT)) for index, n in enumerate(counts) if n]
    return [
        (f"{slot * index:.2f}%", f"{height - size:.1f}", f"{slot * 0.8:.2f}%", f"{size:.1f}")
        for index, size in sizes
    ]


def _segments(bucket: Bucket, scale: float, height: int) -> list[tuple[JobState, str, str]]:
    segments, y = [], float(height)
    for state in STACK_ORDER:
        if count := bucket.counts.get(state):
            # One failure among thousands must still show.
            size = max(count * scale, MIN_SEGMENT)
            y -= size
            segments.append((state, f"{y:.1f}", f"{size:.1f}"))
    return segments


def _title(bucket: Bucket, step: timedelta) -> str:
    counts = (
        f"{n:,} {formatting.display_name(state)}"
        for state in STACK_ORDER
        if (n := bucket.counts.get(state))
    )
    length, start = formatting.rough_duration(step), formatting.exact_time(bucket.since)
    return f"{length} from {start}: {', '.join(counts)}"


def _ticks(buckets: Sequence[Bucket], step: timedelta) -> list[tuple[str, str]]:
    """About six labels, on times that are round."""
    wanted = step * len(buckets) / 7
    every = next(
        (s for s in _BUCKET_WIDTHS if s >= wanted and not s % step), step * math.ceil(wanted / step)
    )
    origin = _A_MONDAY - (formatting.local_time(buckets[-1].since).utcoffset() or timedelta(0))
    ticks = []
    for index, bucket in enumerate(buckets):
        x, moment = 100 * index / len(buckets), formatting.local_time(bucket.since)
        if (bucket.since - origin) % every or x > 94:
            continue
        if every >= timedelta(days=91):
            text = f"{moment:%b %Y}"
        elif every >= timedelta(days=1) or f"{moment:%H%M%S}" == "000000":
            # Across a change of the clocks, midnight is an hour off.
            day = moment + timedelta(hours=1)
            text = f"{day.day} {day:%b}"
        else:
            text = f"{moment:%H:%M:%S}" if every < timedelta(minutes=1) else f"{moment:%H:%M}"
        ticks.append((f"{x:.2f}%", text))
    return ticks


def _round_up(peak: int) -> int:
    """An even, round number for the top of the axis."""
    scale = 10 ** (len(str(peak)) - 1)
    rounds = (int(scale * factor) for factor in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10))
    return next(n for n in rounds if n >= max(peak, 2) and n % 2 == 0)


def _abbreviate(number: int) -> str:
    for size, suffix in ((10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:g}{suffix}"
    return str(number)
