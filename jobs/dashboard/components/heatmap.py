"""Run time or wait against the time of finishing, for ``parts/heatmap.html``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from django.utils import timezone

from jobs.core.query import JobQuery
from jobs.dashboard import formatting
from jobs.dashboard.components import charts
from jobs.dashboard.components.release_marks import ReleaseMarks, release_marks
from jobs.dashboard.links import Link
from jobs.monitor.timings.percentiles import get_heatmap
from jobs.monitor.values import Measure

# Where each row starts, in milliseconds: round steps on a scale that is nearly logarithmic.
CUTS = (
    *(0, 1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(seconds * 1000 for seconds in (1, 2, 5, 10, 20)),
    *(minutes * 60_000 for minutes in (1, 2, 5, 10, 20, 60, 120, 360, 720, 1440)),
)
SHADES = 6
HEIGHT = 200
MAX_ROW_HEIGHT = 24
MIN_LABEL_DISTANCE = 13


@dataclass(frozen=True, slots=True)
class Cell:
    x: str
    y: str
    shade: str
    title: str
    link: Link


@dataclass(frozen=True, slots=True)
class Heatmap:
    height: int
    cells: list[Cell]
    cell_width: str
    cell_height: str
    y_labels: list[tuple[int, str]]
    x_labels: list[tuple[str, str]]
    releases: ReleaseMarks | None
    peak: int
    caption: str


def draw_heatmap(
    measure: Measure, edges: Sequence[datetime], query: JobQuery, jobs: Link
) -> Heatmap | None:
    counts = get_heatmap(measure, edges, CUTS, query)
    if not (used := [row for row in range(len(CUTS)) if any(period[row] for period in counts)]):
        return None
    rows = range(used[0], used[-1] + 1)
    size = min(HEIGHT // len(rows), MAX_ROW_HEIGHT)
    step, slot, peak = edges[1] - edges[0], 100 / len(counts), max(map(max, counts))
    length, zone = formatting.rough_duration(step), timezone.get_current_timezone()
    ranges = {row: _duration_range(measure, row, query) for row in rows}
    cells = []
    for column, (since, until) in enumerate(pairwise(edges)):
        # A cell at either end counts only the jobs inside the filter's range; so must its link.
        period = jobs.during(
            "finished",
            max(since, query.finished_since or since),
            min(until, query.finished_until or until),
        )
        when = f"{length} from {formatting.exact_time(since, zone)}"
        for row in rows:
            if count := counts[column][row]:
                shade = 1 + round((SHADES - 1) * math.log(count) / math.log(max(peak, 2)))
                bounds, text = ranges[row]
                cell = Cell(
                    x=f"{slot * column:.2f}%",
                    y=str((rows[-1] - row) * size),
                    shade=str(shade),
                    title=f"{when}, {text}: {formatting.count_with_noun(count, 'job')}",
                    link=period.set(**bounds),
                )
                cells.append(cell)
    labelled = rows[:: math.ceil(MIN_LABEL_DISTANCE / size)]
    return Heatmap(
        height=size * len(rows),
        cells=cells,
        cell_width=f"{slot:.2f}%",
        cell_height=str(size),
        y_labels=[
            ((rows.stop - row) * size, formatting.exact_milliseconds(CUTS[row])) for row in labelled
        ],
        x_labels=charts.time_labels(edges[:-1], step),
        releases=release_marks(edges),
        peak=peak,
        caption=f"finished per {length}, {timezone.get_current_timezone_name()}",
    )


def _duration_range(
    measure: Measure, row: int, query: JobQuery
) -> tuple[dict[str, int | None], str]:
    """A row's filters, and its part of a title."""
    low = max(CUTS[row], getattr(query, f"min_{measure}") or 0)
    ends = [cut - 1 for cut in CUTS[row + 1 : row + 2]] + [getattr(query, f"max_{measure}")]
    high = min((end for end in ends if end is not None), default=None)
    bounds = {f"min_{measure}": low, f"max_{measure}": high}
    if high is None:
        return bounds, f"{formatting.exact_milliseconds(low)} or more"
    text = (
        f"{formatting.exact_milliseconds(low)} to under {formatting.exact_milliseconds(high + 1)}"
    )
    return bounds, text
