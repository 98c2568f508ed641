"""Forms that redirect: the filter form, and the search for a job by id."""

import re

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict

from jobs import monitor
from jobs.dashboard.access import ErrorPage, page, read_filter
from jobs.dashboard.components.filter_bar import filter_bar
from jobs.dashboard.layout import render
from jobs.dashboard.links import Link, route
from jobs.fields import FILTERS
from jobs.filters.filterset import TAG_PREFIX, JobFilterSet, Problem
from jobs.filters.text import trimmed

PAGES = ("jobs", "dead-letters", "overview")

_JOB_NUMBER = re.compile(r"#? ?([0-9]{1,18}|[0-9]{1,3}(?:,[0-9]{3}){1,5})")


def submitted_filter(request: HttpRequest) -> tuple[str, Link, JobFilterSet]:
    """The page that a form is on, and its filter.

    The filter travels URL-encoded in one input, as a browser would rewrite line breaks in values.
    """
    name = request.GET.get("page", "jobs")
    if name not in PAGES:
        raise ErrorPage(400, "This form cannot be read", f"page is one of {', '.join(PAGES)}.")
    filters = read_filter(QueryDict(request.GET.get("filter", "")))
    return name, Link.of_filter(name, filters), filters


@page
def apply_filter(request: HttpRequest) -> HttpResponse:
    """Add what was typed to the filter, and redirect to the canonical URL."""
    name, link, _ = submitted_filter(request)
    known = {"page", "filter", "key", "value", *FILTERS}
    problems = [Problem(key[:60], "There is no such input.") for key in request.GET.keys() - known]
    # An input that still shows the active value was not typed, so it is not trimmed.
    edited = {n: t for n, t in request.GET.dict().items() if n in FILTERS and t != link.get(n)}
    changed = link.set(**{key: trimmed(text) or None for key, text in edited.items()})
    key, value = (trimmed(request.GET.get(part, "")) for part in ("key", "value"))
    if key or value:
        pair = (
            (TAG_PREFIX + key, value)
            if key and value
            else ("has", key)
            if key
            else ("label", value)
        )
        changed = changed if pair in changed.pairs else changed.toggle(pair)
    problems += JobFilterSet(QueryDict(changed.query_string)).problems
    if not problems:
        return HttpResponseRedirect(str(changed))
    submitted = dict(link.pairs) | request.GET.dict()
    response = render(
        request, "invalid_filter", {"bar": filter_bar(link, name, submitted), "problems": problems}
    )
    response.status_code = 400
    return response


@page
def find_job(request: HttpRequest) -> HttpResponse:
    """Go to a job by its id, or by an id that another engine gave it."""
    text = trimmed(request.GET.get("id", ""))
    if number := _JOB_NUMBER.fullmatch(text):
        return HttpResponseRedirect(route("job", int(number[1].replace(",", ""))))
    if text.isprintable() and text and (found := monitor.find_job_id(text)):
        return HttpResponseRedirect(route("job", found))
    raise ErrorPage(
        404,
        "No such job",
        f"“{text[:80]}” is neither a job's number, such as 88213, nor a Celery task id on record.",
    )
