"""Parses requests. Unknown parameters are errors, so that a typo never widens a filter."""

from collections.abc import Collection
from typing import Any

from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request

from jobs import JobSnapshot, monitor
from jobs.api.base import BadRequest
from jobs.filters.filterset import JobFilterSet
from jobs.monitor.searches import searching_as


def parse_filters(request: Request, also: Collection[str] = ()) -> JobFilterSet:
    filters = JobFilterSet(request.query_params, also=also)
    with searching_as(request.user):
        if problems := filters.problems:
            raise BadRequest({problem.parameter: problem.message for problem in problems})
    return filters


def get_job_or_404(request: Request, id: int) -> JobSnapshot:
    if unknown := list(request.query_params):
        raise BadRequest({name[:120]: "A job's own route takes no parameters." for name in unknown})
    if job := monitor.get_job(id):
        return job
    raise NotFound("There is no such job.")


def parse_text(request: Request, name: str) -> str | None:
    values = set(request.query_params.getlist(name))
    if len(values) > 1:
        raise BadRequest({name: "It is given more than once."})
    return next(iter(values), None)


def parse_integer(request: Request, name: str, default: int, allowed: range) -> int:
    text = parse_text(request, name)
    if text is None:
        return default
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) in allowed):
        raise BadRequest({name: f"It must be a whole number from {allowed[0]} to {allowed[-1]}."})
    return int(text)


def parse_body(
    request: Request, serializer_class: type[serializers.Serializer[Any]]
) -> dict[str, Any]:
    data: object = request.data
    if not isinstance(data, dict):
        raise BadRequest({"body": "It must be a JSON object."})
    body = serializer_class(data=dict(data))
    if unknown := [name for name in data if name not in body.fields]:
        advice = f"There is no such field. The body takes {', '.join(body.fields)}."
        raise BadRequest({name[:120]: advice for name in unknown})
    if not body.is_valid():
        raise BadRequest({name: _first_message(errors) for name, errors in body.errors.items()})
    return dict(body.validated_data)


def _first_message(errors: Any) -> str:
    """The first message of a field. A list's messages come in a dict, by position."""
    return (
        _first_message(next(iter(errors.values()))) if isinstance(errors, dict) else str(errors[0])
    )
