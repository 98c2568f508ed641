"""Declaring an endpoint, and calling it. An unknown input is an error, so a typo widens nothing."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, get_type_hints

import msgspec
from django.http import QueryDict
from msgspec import Meta

from jobs import monitor
from jobs.conf import config
from jobs.endpoints.shapes import Next, as_data
from jobs.filters.filterset import JobFilterSet
from jobs.monitor.access import acting_as, require
from jobs.monitor.listing import MAX_LIMIT
from jobs.operations.values import MAX_REASON_LENGTH, ActionRefused

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

Limit = Annotated[int, Meta(ge=1, le=MAX_LIMIT, description="The size of a page.")]
Offset = Annotated[int, Meta(ge=0, le=10**9, description="How many values to pass over.")]
Id = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Reason = Annotated[str, Meta(max_length=MAX_REASON_LENGTH, description="For the audit log.")]


class BadRequest(Exception):
    """Maps each parameter or field that is at fault to what is wrong with it."""

    def __init__(self, parameters: Mapping[str, str]) -> None:
        super().__init__(" ".join(f"{name}: {message}" for name, message in parameters.items()))
        self.parameters = parameters


class NotFound(Exception):
    pass


@dataclass(frozen=True)
class Results(Generic[T]):
    results: list[T]


@dataclass(frozen=True)
class Page(Generic[T]):
    results: list[T]
    next: Next | None


@dataclass(frozen=True)
class Changed:
    changed: bool


class Input(NamedTuple):
    kind: Any
    default: Any

    @property
    def is_required(self) -> bool:
        return self.default is inspect.Parameter.empty


@dataclass(frozen=True)
class Endpoint:
    """Its function may take ``user``, ``query`` or ``filters``, and the names in its path.

    Its keyword-only parameters come from the body of a POST, and otherwise from the query string.
    """

    function: Callable[..., Any]
    method: str
    path: str
    permissions: Sequence[str]
    page: str | None
    """The dashboard's page for the same jobs, below its mount."""
    writes: bool
    """Whether it writes at all, if only to the audit log."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @property
    def takes_filter(self) -> bool:
        return bool({"query", "filters"} & self._parameters.keys())

    @property
    def reply(self) -> Any:
        return get_type_hints(self.function)["return"]

    def inputs(self, *, in_path: bool = False) -> dict[str, Input]:
        hints = get_type_hints(self.function, include_extras=True)
        return {
            name: Input(hints[name], each.default)
            for name, each in self._parameters.items()
            if (f"{{{name}}}" in self.path if in_path else each.kind is each.KEYWORD_ONLY)
        }

    @property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    def call(self, user: Any, texts: QueryDict, body: Callable[[], Any], **in_path: Any) -> Any:
        """``body`` is read only once the user is known to be allowed."""
        with acting_as(user):
            for permission in ("view_job", *self.permissions):
                require(user, permission)
            own = {} if self.method == "POST" else self.inputs()
            given = {"user": user, **in_path, **self._filter(texts, own)}
            values = body() if self.method == "POST" else _single_values(texts, own)
            given = {name: given[name] for name in given.keys() & self._parameters.keys()}
            given |= self._checked(values)
            try:
                with nullcontext() if self.writes else reading():
                    return as_data(self.function(**given))
            except ValueError as error:  # The Monitor and the operations refuse bad input so.
                raise ActionRefused(str(error)) from None

    def _filter(self, texts: QueryDict, own: Mapping[str, Input]) -> dict[str, Any]:
        if not self.takes_filter:
            advice = f"This route takes {', '.join(own) or 'no parameters'}."
            if unknown := [name for name in texts if name not in own]:
                raise BadRequest(
                    {name[:120]: f"There is no such parameter. {advice}" for name in unknown}
                )
            return {}
        others = texts.copy()
        for name in own:
            others.pop(name, None)
        if (filters := JobFilterSet(others, also=[*own])).problems:
            raise BadRequest({problem.parameter: problem.message for problem in filters.problems})
        return {"filters": filters, "query": filters.query}

    def _checked(self, values: object) -> dict[str, Any]:
        if not isinstance(values, dict):
            raise BadRequest({"body": "It must be a JSON object."})
        inputs, checked = self.inputs(), {}
        advice = f"There is no such field. The body takes {', '.join(inputs) or 'none'}."
        problems = {name[:120]: advice for name in values if name not in inputs}
        for name, each in inputs.items():
            try:
                if name in values:
                    checked[name] = msgspec.convert(values[name], each.kind, strict=False)
                elif each.is_required:
                    problems[name] = "It is required."
            except ValueError:
                problems[name] = f"It must be {_in_words(msgspec.json.schema(each.kind))}."
        if problems:
            raise BadRequest(problems)
        return checked


ENDPOINTS: dict[str, Endpoint] = {}


def endpoint(
    route: str, *permissions: str, page: str | None = None, audits: bool = False
) -> Callable[[F], F]:
    """``route`` is a method and a path, such as ``GET jobs/{id}/``."""
    method, path = route.split()

    def declare(function: F) -> F:
        writes = audits or method != "GET"
        ENDPOINTS[function.__name__] = Endpoint(function, method, path, permissions, page, writes)
        return function

    return declare


def object_schema(inputs: Mapping[str, Input]) -> dict[str, Any]:
    properties = {}
    for name, each in inputs.items():
        default = {} if each.is_required or each.default is None else {"default": each.default}
        properties[name] = msgspec.json.schema(each.kind) | default
    required = [name for name, each in inputs.items() if each.is_required]
    schema = {"type": "object", "properties": properties, "required": required}
    return schema | {"additionalProperties": False}


def reading() -> Any:
    return monitor.snapshot(config().query_time_limit)


def found(value: T | None, noun: str) -> T:
    if value is None:
        raise NotFound(f"There is no such {noun}.")
    return value


def values_of(instance: Any) -> dict[str, Any]:
    return {each.name: getattr(instance, each.name) for each in fields(instance)}


def by_offset(values: list[T], offset: int, limit: int) -> Page[T]:
    end = offset + limit
    return Page(values[offset:end], Next("offset", end) if values[end:] else None)


def by_id(read: Callable[..., list[Any]], limit: int, before: int | None) -> Page[Any]:
    values = read(limit=limit, before=before)
    has_more = len(values) == limit and read(limit=1, before=values[-1].id)
    return Page(values, Next("before", values[-1].id) if has_more else None)


def _single_values(texts: QueryDict, own: Mapping[str, Input]) -> dict[str, Any]:
    if repeated := [name for name in own if len(set(texts.getlist(name))) > 1]:
        raise BadRequest(dict.fromkeys(repeated, "It is given more than once."))
    return {name: texts[name] for name in own if name in texts}


def _in_words(schema: dict[str, Any]) -> str:
    match schema:
        case {"anyOf": options}:
            return " or ".join(_in_words(each) for each in options if each.get("type") != "null")
        case {"enum": names}:
            return f"one of {', '.join(names)}"
        case {"type": "integer", "minimum": low, "maximum": high}:
            return f"a whole number from {low} to {high}"
        case {"type": "array", "maxItems": most, "items": items}:
            return f"a list of at most {most}, each {_in_words(items)}"
        case {"type": "string", "maxLength": most}:
            return f"text of at most {most} characters"
    return f"of the JSON type {schema.get('format') or schema.get('type')}"
