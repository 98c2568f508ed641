"""The job filters as command-line options, parsed by the same FilterSet as the dashboard's."""

from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.core.exceptions import TooManyFieldsSent
from django.core.management.base import CommandError
from django.http import QueryDict

from jobs.core.durations import MILLISECOND_FORMS
from jobs.core.field_types import Kind
from jobs.core.fields import FILTERS
from jobs.core.query import JobQuery
from jobs.core.wording import printable, quote_if_needed, tag_text
from jobs.filters.filterset import NOT, TAG_PARAMETERS, TAG_PREFIX, JobFilterSet
from jobs.management.terminal import format_cell

_FORMS = {
    Kind.TIME: "ISO 8601, or relative to now: -15m, -1h, -7d.",
    Kind.DURATION: MILLISECOND_FORMS,
}


def add_filter_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("filters", "A job must meet all of them.")
    for name, each in FILTERS.items():
        # A repeat is kept, for the FilterSet to refuse: the last one must not silently win.
        group.add_argument(
            f"--{name.replace('_', '-')}",
            action="append",
            metavar="TIME" if each.field.kind in _FORMS else None,
            help=f"{each.field.help_text} {_FORMS.get(each.field.kind, '')}".strip(),
        )
    for prefix, verb in (("--", "Has"), ("--not-", "Does not have")):
        add = partial(group.add_argument, action="append")
        add(f"{prefix}label", metavar="VALUE", help=f"{verb} this label.")
        add(f"{prefix}has", metavar="KEY", help=f"{verb} any value of this key.")
        add(f"{prefix}tag", nargs=2, metavar=("KEY", "VALUE"), help=f"{verb} this keyed tag.")
    group.add_argument(
        "--filter",
        action="append",
        metavar="QUERY",
        help="A query string from the dashboard: 'state=dead_lettered&tag.tenant=42'.",
    )


def read_filters(options: dict[str, Any]) -> JobFilterSet:
    data = QueryDict(mutable=True)
    for text in _as_list(options["filter"]):
        for name, values in _query_string(text).lists():
            data.setlist(name, data.getlist(name) + values)
    for name in (*FILTERS, *TAG_PARAMETERS, "first", "before"):
        for value in _as_list(options.get(name.replace(".", "_"))):
            data.appendlist(name, value)
    for option, prefix in (("tag", TAG_PREFIX), ("not_tag", NOT + TAG_PREFIX)):
        for key, value in options[option] or ():
            data.appendlist(prefix + key, value)
    filters = JobFilterSet(data)
    if filters.problems:
        raise CommandError("\n".join(printable(str(problem)) for problem in filters.problems))
    return filters


def describe_query(query: JobQuery) -> str:
    parts = [
        f"{each.name.replace('_', ' ')} "
        + (quote_if_needed(value) if isinstance(value, str) else format_cell(value))
        for each, value in query.filters.items()
    ]
    for prefix, predicates in (("", query.tag_predicates), ("not ", query.excluded_tags)):
        parts += [f"{prefix}{'tag' if p.key else 'label'} {tag_text(p)}" for p in predicates]
    return ", ".join(parts) or "no filter"


def as_option(parameter: tuple[str, str]) -> str:
    name, value = parameter
    dashes, name = "--not-" if name.startswith(NOT) else "--", name.removeprefix(NOT)
    if name.startswith(TAG_PREFIX):
        key = name.removeprefix(TAG_PREFIX)
        return f"{dashes}tag {quote_if_needed(key)} {quote_if_needed(value)}"
    return f"{dashes}{name.replace('_', '-')} {quote_if_needed(value)}"


def _as_list(value: object) -> list[str]:
    """``call_command(state="running")`` passes one value where the parser would pass a list."""
    if value is None:
        return []
    return [str(each) for each in (value if isinstance(value, list) else [value])]


def _query_string(text: str) -> QueryDict:
    if text.startswith(("http://", "https://", "/")):
        page, _, text = text.partition("?")
        # Other pages add conditions of their own, which the query string does not show.
        if not page.endswith("/jobs/"):
            raise CommandError("--filter takes a query string, or the address of the jobs list.")
    try:
        parsed = QueryDict(text.removeprefix("?").encode(errors="surrogateescape"))
    except TooManyFieldsSent:
        raise CommandError("--filter has too many parameters.") from None
    if not parsed:
        raise CommandError("--filter is empty.")
    return parsed
