"""The JSON of the Monitor's result types, and its schema. Both follow from their dataclasses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cache, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from jobs.core.query import JobQuery
from jobs.core.tags import JobTag, JobTags
from jobs.core.times import clamped
from jobs.filters.filterset import tag_parameters
from jobs.filters.saved import encode
from jobs.filters.times import format_time

Schema = dict[str, Any]

_SIMPLE: dict[object, Schema] = {
    Any: {},
    NoneType: {"type": "null"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    datetime: {"type": "string", "format": "date-time"},
    timedelta: {"type": "number", "description": "Seconds."},
    JobQuery: {"type": "string", "description": "A filter, as a query string."},
}


@dataclass(frozen=True, slots=True)
class Next:
    """The parameter that gives the next page. The API sends that page's URL."""

    name: str
    value: int | str


def as_data(value: Any) -> Any:
    """Lists and dicts of plain values. Times stay, for each interface to write in its own way."""
    if isinstance(value, JobQuery):
        return query_string(value)
    if is_dataclass(value) and not isinstance(value, Next):
        kind: Any = type(value)
        return {name: as_data(getattr(value, name)) for name in _json_fields(kind)}
    if isinstance(value, list | tuple | JobTags):
        return [*map(as_data, value)]
    if isinstance(value, dict):
        return {key: as_data(each) for key, each in value.items()}
    return value.total_seconds() if isinstance(value, timedelta) else value


def in_utc(time: datetime) -> str:
    return clamped(time).astimezone(UTC).isoformat().replace("+00:00", "Z")


def query_string(query: JobQuery) -> str:
    given = (
        (each.name, format_time(value) if isinstance(value, datetime) else str(value))
        for each, value in query.filters.items()
    )
    return encode([*given, *tag_parameters(query)])


def schema_of(kind: Any, components: dict[str, Schema]) -> Schema:
    """Each dataclass is added to ``components``, and referred to."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in _SIMPLE:
        return _SIMPLE[kind]
    if kind is Next:
        return {"type": "string", "description": "The next page's URL."}
    if origin in (Union, UnionType):
        return {"anyOf": [schema_of(each, components) for each in arguments]}
    if origin is Literal or (isinstance(kind, type) and issubclass(kind, StrEnum)):
        return {"type": "string", "enum": [*map(str, arguments or kind)]}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": schema_of(arguments[1], components)}
    if origin in (list, tuple, Sequence) or kind is JobTags:
        item = reduce(or_, (each for each in arguments or [JobTag] if each is not ...))
        return {"type": "array", "items": schema_of(item, components)}
    # A generic page is written out, since each has other results.
    given = dict(zip(getattr(origin, "__parameters__", ()), arguments, strict=True))
    properties = {
        name: schema_of(_filled(hint, given), components)
        for name, hint in _json_fields(origin or kind).items()
    }
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    if origin:
        return schema
    components[name := kind.__name__] = schema
    return {"$ref": f"#/components/schemas/{name}"}


def _filled(hint: Any, given: Mapping[Any, Any]) -> Any:
    open_types = getattr(hint, "__parameters__", ())
    return hint[tuple(given[each] for each in open_types)] if open_types and given else hint


@cache
def _json_fields(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {each.name: hints[each.name] for each in fields(kind) if each.metadata.get("json", True)}
