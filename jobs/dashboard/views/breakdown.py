"""The full table behind a sidebar group or the overview's breakdown."""

from django.http import HttpRequest, HttpResponse

from jobs.dashboard.access import page, read_filter
from jobs.dashboard.components.breakdown import breakdown_table, read_sort, read_table, title
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, filter_bar
from jobs.dashboard.components.hints import exclusion_hints
from jobs.dashboard.components.paging import Paging, page_offset, whole_number
from jobs.dashboard.layout import banners, panels, render
from jobs.dashboard.links import Link
from jobs.monitor.breakdown import MIN_JOBS

PAGE_SIZE = 50


@page
def breakdown(request: HttpRequest) -> HttpResponse:
    options = PAGE_OPTIONS["breakdown"]
    filters = read_filter(request.GET, also=(*options, "page"))
    by, search = read_table(request.GET)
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
