"""The full table behind a sidebar group or the overview's breakdown."""

from django.http import HttpRequest, HttpResponse

from jobs.core.fields import FACETS
from jobs.core.tags import MAX_VALUE_LENGTH, checked_key, checked_text
from jobs.dashboard.access import bad_filter, page, read_filter
from jobs.dashboard.components.breakdown import breakdown_table, read_sort, title
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, filter_bar
from jobs.dashboard.components.hints import exclusion_hints
from jobs.dashboard.components.paging import Paging, page_offset, whole_number
from jobs.dashboard.layout import banners, panels, render
from jobs.dashboard.links import Link
from jobs.filters.filterset import TAG_PREFIX
from jobs.monitor.breakdown import MIN_JOBS

PAGE_SIZE = 50

# The sidebar lists states and phases whole, and they have no failure rate.
_TABLES = ["label", "has", *(name for name in FACETS if name not in ("state", "phase"))]


@page
def breakdown(request: HttpRequest) -> HttpResponse:
    options = PAGE_OPTIONS["breakdown"]
    filters = read_filter(request.GET, also=(*options, "page"))
    by, search = _read_texts(request)
    sort, min_jobs = read_sort(request, "jobs"), whole_number(request, "min_jobs", MIN_JOBS)
    offset = page_offset(request, PAGE_SIZE)
    query, jobs = filters.query, Link.of_filter("jobs", filters)
    here = jobs.at("breakdown").set(**{name: request.GET.get(name) or None for name in options})
    loaded = panels(
        table=lambda: breakdown_table(
            by,
            query,
            jobs,
            here,
            sort=sort,
            limit=PAGE_SIZE,
            offset=offset,
            search=search,
            min_jobs=min_jobs,
        ),
        banners=banners,
        exclusion_hints=lambda: exclusion_hints(here, query),
    )
    every_state = here.set(state=None, phase=None, error_type=None)
    context = {
        "section": "jobs",
        "live": True,
        "title": f"Jobs by {title(by)}",
        "link": jobs,
        "bar": filter_bar(here, "breakdown"),
        "search": search,
        "min_jobs": min_jobs,
        "without_search": here.set(search=None),
        "every_state": every_state if every_state != here and by != "error_type" else None,
        "paging": loaded["table"] and Paging(here, offset, PAGE_SIZE, loaded["table"]["total"]),
        **loaded,
    }
    return render(request, "breakdown", context)


def _read_texts(request: HttpRequest) -> tuple[str, str]:
    """Which table to show, and what to search it for."""
    by, search = request.GET.get("by", "has"), request.GET.get("search", "")
    try:
        if by.startswith(TAG_PREFIX):
            checked_key(by.removeprefix(TAG_PREFIX))
        elif by not in _TABLES:
            raise ValueError(f"by is {TAG_PREFIX}KEY, or one of {', '.join(_TABLES)}.")
        return by, search and checked_text(search, "search", MAX_VALUE_LENGTH)
    except ValueError as error:
        raise bad_filter([error]) from None
