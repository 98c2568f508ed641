"""The lines on a time chart at which releases began, for ``parts/release_marks.html``."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from jobs.monitor.releases import list_releases

MAX_MARKS = 30
# The share of the chart's width that a label needs at phone width, in percent.
LABEL_ROOM = 14


@dataclass(frozen=True, slots=True)
class Mark:
    x: str
    name: str
    started_at: datetime
    is_labelled: bool
    is_by_the_axis: bool
    """Its label goes after its line, since before it would cover the axis's own."""


@dataclass(frozen=True, slots=True)
class ReleaseMarks:
    marks: tuple[Mark, ...]
    is_cut: bool


def release_marks(edges: Sequence[datetime]) -> ReleaseMarks | None:
    """Where labels would overlap, the later release gets its own."""
    releases, marks = list_releases(MAX_MARKS + 1, edges[0], edges[-1]), []
    free_below = 100.0
    for release in releases[:MAX_MARKS]:
        x = 100 * (release.started_at - edges[0]) / (edges[-1] - edges[0])
        is_by_the_axis = x < LABEL_ROOM
        label_from = x if is_by_the_axis else x - LABEL_ROOM
        if is_labelled := label_from + LABEL_ROOM <= free_below:
            free_below = label_from
        name, started_at = release.name, release.started_at
        marks.append(Mark(f"{x:.2f}%", name, started_at, is_labelled, is_by_the_axis))
    return ReleaseMarks(tuple(marks), len(releases) > MAX_MARKS) if marks else None
