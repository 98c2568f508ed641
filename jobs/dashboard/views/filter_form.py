"""Forms that redirect: the filter form, and the search for a job by id."""

import re
from urllib.parse import unquote

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict

from jobs import monitor
from jobs.core.fields import FILTERS, TIME_FILTERS
from jobs.dashboard.access import ErrorPage, page, read_filter
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, filter_bar, time_field
from jobs.dashboard.kept_work import LONG_URL
from jobs.dashboard.layout import render
from jobs.dashboard.links import Link, Redirect, route
from jobs.filters.filterset import TAG_PREFIX, JobFilterSet, Pair, Problem, opposite
from jobs.filters.text import trimmed

# Forms carry the filter encoded once more, and Django's own server takes 64 KB.
MAX_FILTER_LENGTH = 30_000
_JOB_NUMBER = re.compile(r"#? ?([0-9]{1,18}|[0-9]{1,3}(?:,[0-9]{3}){1,5})")


def submitted_filter(request: HttpRequest) -> tuple[str, Link, JobFilterSet]:
    """The page that a form is on, and its filter.

    The filter travels URL-encoded in one input, as a browser would rewrite line breaks in values.
    """
    name = request.GET.get("page", "jobs")
    if name not in PAGE_OPTIONS:
        pages = ", ".join(PAGE_OPTIONS)
        raise ErrorPage(400, "This form cannot be read", f"page is one of {pages}.")
    given = QueryDict(request.GET.get("filter", ""))
    filters = read_filter(given, also=PAGE_OPTIONS[name])
    options = {option: given.get(option) for option in PAGE_OPTIONS[name]}
    if name == "failure" and not filters.query.fingerprint:
        raise ErrorPage(400, "This form cannot be read", "A failure's filter has its fingerprint.")
    arguments = [filters.query.fingerprint] if name == "failure" else []
    return name, Link.of_filter("jobs", filters).at(name, *arguments).set(**options), filters


@page
def apply_filter(request: HttpRequest) -> HttpResponse:
    """Add what was typed to the filter, and redirect to the canonical URL."""
    name, link, _ = submitted_filter(request)
    inputs = (*FILTERS, *PAGE_OPTIONS[name])
    known = {"page", "filter", "key", "chosen", "value", "exclude", "since", *inputs}
    problems = [Problem(key[:60], "There is no such input.") for key in request.GET.keys() - known]
    # An input that still shows the active value was not typed, so it is not trimmed.
    edited = {n: t for n, t in request.GET.dict().items() if n in inputs and t != link.get(n)}
    changed = link.set(**{key: trimmed(text) or None for key, text in edited.items()})
    if since := request.GET.get("since"):
        changed = changed.during(time_field(link, name), since, None)
    elif since == "":
        changed = changed.set(**dict.fromkeys(TIME_FILTERS))
    if pair := _typed_tag(request):
        changed = changed.including(opposite(pair) if "exclude" in request.GET else pair)
    problems += JobFilterSet(QueryDict(changed.query_string), also=PAGE_OPTIONS[name]).problems
    if len(changed.query_string) > MAX_FILTER_LENGTH:
        problems.append(Problem("tags", "Together they are too long for a page's address."))
    if not problems:
        return Redirect(str(changed))
    submitted = dict(link.pairs) | request.GET.dict()
    response = render(
        request, "invalid_filter", {"bar": filter_bar(link, name, submitted), "problems": problems}
    )
    response.status_code = 400
    return response


def typed_key(request: HttpRequest) -> str:
    """One that was ``chosen`` from the suggestions is exact, though an input drops line breaks."""
    typed, chosen = request.GET.get("key", ""), unquote(request.GET.get("chosen", ""))
    return chosen if chosen and re.sub("[\r\n]", "", chosen) == typed else trimmed(typed)


def _typed_tag(request: HttpRequest) -> Pair | None:
    key, value = typed_key(request), trimmed(request.GET.get("value", ""))
    if key and value:
        return TAG_PREFIX + key, value
    if key:
        return "has", key
    return ("label", value) if value else None


@page
def find_job(request: HttpRequest) -> HttpResponse:
    """Go to a job by its id, or by an id that another engine gave it."""
    text = trimmed(request.GET.get("id", ""))
    found = monitor.find_job_id(text) if text and text.isprintable() else None
    if digits := _JOB_NUMBER.fullmatch(text):
        number = int(digits[1].replace(",", ""))
        if found not in (None, number) and monitor.get_job(number):
            note = f"{text} is also the Celery task id of job #{found}."
            messages.info(request, note, fail_silently=True)
            found = number
        return Redirect(route("job", found or number))
    if found:
        return Redirect(route("job", found))
    raise ErrorPage(
        404,
        "No such job",
        f"“{text[:80]}” is neither a job's number, such as 88213, nor a Celery task id on record.",
    )


@page
def resume(request: HttpRequest) -> HttpResponse:
    """After signing in, go to a page whose address was too long to take along."""
    return Redirect(request.session.pop(LONG_URL, None) or route("overview"))
