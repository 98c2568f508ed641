"""Run time or wait against the time of finishing, for ``parts/heatmap.html``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from itertools import pairwise

from django.utils import timezone
from django.utils.safestring import SafeString

from jobs.core.query import JobQuery
from jobs.dashboard import formatting
from jobs.dashboard.components import charts
from jobs.dashboard.components.release_marks import ReleaseMarks, release_marks
from jobs.dashboard.links import Link, encode
from jobs.filters.times import format_time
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
class Heatmap:
    height: int
    cells: SafeString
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
    # A link is put together from its parts, since there are hundreds.
    replaced = (f"min_{measure}", f"max_{measure}", "finished_since", "finished_until")
    rest = jobs.set(**dict.fromkeys(replaced))
    start = escape(f"{rest}&" if rest.pairs else f"{rest}?")
    ranges = {row: _duration_range(measure, row, query) for row in rows}
    cells = []
    for column, (since, until) in enumerate(pairwise(edges)):
        # A cell at either end counts only the jobs inside the filter's range; so must its link.
        bounds = (
            max(since, query.finished_since or since),
            min(until, query.finished_until or until),
        )
        period = escape(encode(zip(replaced[2:], map(format_time, bounds), strict=True)))
        when = escape(f"{length} from {formatting.exact_time(since, zone)}")
        for row in rows:
            if count := counts[column][row]:
                shade = 1 + round((SHADES - 1) * math.log(count) / math.log(max(peak, 2)))
                cells.append(
                    f'<a href="{start}{period}&amp;{ranges[row][0]}">'
                    f"<title>{when}, {ranges[row][1]}: "
                    f"{formatting.count_with_noun(count, 'job')}</title>"
                    f'<rect class="shade-{shade}" x="{slot * column:.2f}%" width="{slot:.2f}%" '
                    f'y="{(rows[-1] - row) * size}" height="{size}"/></a>'
                )
    labelled = rows[:: math.ceil(MIN_LABEL_DISTANCE / size)]
    return Heatmap(
        height=size * len(rows),
        cells=SafeString("".join(cells)),
        y_labels=[
            ((rows.stop - row) * size, formatting.exact_milliseconds(CUTS[row])) for row in labelled
        ],
        x_labels=charts.time_labels(edges[:-1], step),
        releases=release_marks(edges),
        peak=peak,
        caption=f"finished per {length}, {timezone.get_current_timezone_name()}",
    )


def _duration_range(measure: Measure, row: int, query: JobQuery) -> tuple[str, str]:
    """A row's part of a link, and of a title. Both are safe in HTML."""
    low = max(CUTS[row], getattr(query, f"min_{measure}") or 0)
    ends = [cut - 1 for cut in CUTS[row + 1 : row + 2]] + [getattr(query, f"max_{measure}")]
    high = min((end for end in ends if end is not None), default=None)
    if high is None:
        return f"min_{measure}={low}", f"{formatting.exact_milliseconds(low)} or more"
    text = (
        f"{formatting.exact_milliseconds(low)} to under {formatting.exact_milliseconds(high + 1)}"
    )
    return f"min_{measure}={low}&amp;max_{measure}={high}", text
