"""The geometry of bar charts. Widths are percentages, so text keeps its size at any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from jobs.core.states import JobState
from jobs.dashboard import formatting
from jobs.dashboard.components.release_marks import ReleaseMarks
from jobs.dashboard.links import Link
from jobs.monitor.values import Bucket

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
class Column:
    """What one bar shows."""

    since: datetime
    until: datetime
    counts: dict[str, int]
    """By series, from the bottom up. A series is named after its CSS class."""
    text: str
    """The end of the bar's title, after its period."""
    link: Link | None


@dataclass(frozen=True, slots=True)
class LegendEntry:
    series: str
    text: str
    link: Link | None


@dataclass(frozen=True, slots=True)
class Bar:
    x: str
    width: str
    link: Link
    title: str
    segments: list[tuple[str, str, str]]
    """Each series with its top and its height."""


@dataclass(frozen=True, slots=True)
class Chart:
    height: int
    bars: list[Bar]
    y_labels: tuple[tuple[int, str], ...]
    x_labels: tuple[tuple[str, str], ...]
    legend: list[LegendEntry]
    caption: str
    releases: ReleaseMarks | None = None


def bucket_edges(first: datetime, last: datetime) -> list[datetime]:
    """Bucket boundaries at round local times, covering ``first`` to ``last``."""
    length = max(last - first, timedelta(0))
    step = next(
        (s for s in _BUCKET_WIDTHS if length / s <= MAX_BARS),
        _BUCKET_WIDTHS[-1] * (length // _BUCKET_WIDTHS[-1] // MAX_BARS + 1),
    )
    origin = _A_MONDAY - (formatting.local_time(last).utcoffset() or timedelta(0))
    start, end = (first - origin) // step, (last - origin) // step + 1
    return [origin + step * index for index in range(start, max(end, start + 1) + 1)]


def by_state(
    buckets: Sequence[Bucket], during: Callable[[datetime, datetime], Link], field: str, height: int
) -> Chart:
    def column(bucket: Bucket) -> Column:
        counts = {state.value: n for state in STACK_ORDER if (n := bucket.counts.get(state))}
        text = ", ".join(f"{n:,} {formatting.display_name(state)}" for state, n in counts.items())
        link = during(bucket.since, bucket.until) if counts else None
        return Column(bucket.since, bucket.until, counts, f": {text}", link)

    whole = during(buckets[0].since, buckets[-1].until)
    legend = [
        LegendEntry(state, f"{n:,} {formatting.display_name(state)}", whole.set(state=state))
        for state in STACK_ORDER
        if (n := sum(bucket.counts.get(state, 0) for bucket in buckets))
    ]
    return draw(list(map(column, buckets)), legend, field, height)


def draw(columns: Sequence[Column], legend: list[LegendEntry], what: str, height: int) -> Chart:
    top = _round_up(max(sum(column.counts.values()) for column in columns))
    slot = 100 / len(columns)
    step = columns[0].until - columns[0].since
    length, zone = formatting.rough_duration(step), timezone.get_current_timezone()
    bars = [
        Bar(
            x=f"{slot * (index + 0.08):.2f}%",
            width=f"{slot * 0.84:.2f}%",
            link=column.link,
            title=f"{length} from {formatting.exact_time(column.since, zone)}{column.text}",
            segments=_segments(column, height / top, height),
        )
        for index, column in enumerate(columns)
        if column.link and any(column.counts.values())
    ]
    return Chart(
        height=height,
        bars=bars,
        y_labels=((0, _abbreviate(top)), (height // 2, _abbreviate(top // 2)), (height, "0")),
        x_labels=tuple(time_labels([column.since for column in columns], step)),
        legend=legend,
        caption=f"{what} per {length}, {timezone.get_current_timezone_name()}",
    )


def _segments(column: Column, scale: float, height: int) -> list[tuple[str, str, str]]:
    segments, y = [], float(height)
    for series, count in column.counts.items():
        if count:
            # One failure among thousands must still show.
            size = max(count * scale, MIN_SEGMENT)
            y -= size
            segments.append((series, f"{y:.1f}", f"{size:.1f}"))
    return segments


def time_labels(starts: Sequence[datetime], step: timedelta) -> list[tuple[str, str]]:
    """About six labels, on times that are round."""
    wanted = step * len(starts) / 7
    every = next(
        (s for s in _BUCKET_WIDTHS if s >= wanted and not s % step), step * math.ceil(wanted / step)
    )
    origin = _A_MONDAY - (formatting.local_time(starts[-1]).utcoffset() or timedelta(0))
    labels = []
    for index, start in enumerate(starts):
        if (start - origin) % every or (x := 100 * index / len(starts)) > 94:
            continue
        moment = formatting.local_time(start)
        if every >= timedelta(days=91):
            text = f"{moment:%b %Y}"
        elif every >= timedelta(days=1) or f"{moment:%H%M%S}" == "000000":
            # Across a change of the clocks, midnight is an hour off.
            day = moment + timedelta(hours=1)
            text = f"{day.day} {day:%b}"
        else:
            text = f"{moment:%H:%M:%S}" if every < timedelta(minutes=1) else f"{moment:%H:%M}"
        labels.append((f"{x:.2f}%", text))
    return labels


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
