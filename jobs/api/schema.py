"""The OpenAPI description of the API."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from django.urls import URLPattern
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.settings import SPECTACULAR_DEFAULTS, patched_settings
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api import serializers
from jobs.api.base import BaseApiView
from jobs.core import fields
from jobs.core.durations import MILLISECOND_FORMS
from jobs.core.tags import MAX_KEY_LENGTH, MAX_VALUE_LENGTH
from jobs.filters.times import FORMS

F = TypeVar("F", bound=Callable[..., Any])


def _text(limit: int) -> dict[str, Any]:
    return {"type": "string", "minLength": 1, "maxLength": limit}


def _repeatable(name: str, limit: int, description: str) -> OpenApiParameter:
    schema = {"type": "array", "items": _text(limit)}
    return OpenApiParameter(name, schema, description=description, style="form", explode=True)


def number_parameter(name: str, allowed: range, description: str) -> OpenApiParameter:
    schema = {"type": "integer", "minimum": allowed[0], "maximum": allowed[-1]}
    return OpenApiParameter(name, schema, description=description)


def _filter_parameter(name: str, field: fields.Field) -> OpenApiParameter:
    if field.choices:
        choices = [choice.value for choice in field.choices]
        return OpenApiParameter(name, enum=choices, description=field.description)
    if field.kind is fields.Kind.TEXT:
        return OpenApiParameter(name, _text(field.max_length), description=field.description)
    if field.kind is fields.Kind.TIME:
        return OpenApiParameter(name, description=FORMS)
    if field.kind is fields.Kind.DURATION:
        return OpenApiParameter(name, description=f"{field.description} {MILLISECOND_FORMS}")
    return number_parameter(name, range(fields.MAX_JOB_ID + 1), field.description)


FILTERS = (
    *(_filter_parameter(name, each.field) for name, each in fields.FILTERS.items()),
    _repeatable("label", MAX_VALUE_LENGTH, "Jobs with each of these labels."),
    _repeatable("has", MAX_KEY_LENGTH, "Jobs with each of these keys."),
    _repeatable("not.label", MAX_VALUE_LENGTH, "Jobs with none of these labels."),
    _repeatable("not.has", MAX_KEY_LENGTH, "Jobs with none of these keys."),
    # OpenAPI has no parameter with a variable name, but an exploded object comes out the same.
    OpenApiParameter(
        "tags",
        {"type": "object", "additionalProperties": _text(MAX_VALUE_LENGTH)},
        description='Keyed tags. {"tag.tenant": "42"} is sent as tag.tenant=42, and '
        '{"not.tag.tenant": "42"} excludes that tag.',
        style="form",
        explode=True,
    ),
)

# Every default is restated, so that a host's SPECTACULAR_SETTINGS do not reshape this schema.
_SETTINGS = {
    **{
        name: value
        for name, value in SPECTACULAR_DEFAULTS.items()
        if not name.startswith(("SERVE_", "DEFAULT_"))
    },
    "TITLE": "Backwave Dash",
    "DESCRIPTION": "Jobs, their tags and their facet counts.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/",
}
# The library keeps its settings in a global.
_generating = threading.Lock()


def document_endpoint(
    name: str, reply: type, *parameters: OpenApiParameter, body: type | None = None
) -> Callable[[F], F]:
    statuses = (400, 401, 403, 404, 415 if body else 503)
    extend = extend_schema(
        operation_id=name,
        parameters=list(parameters),
        request=body,
        responses={200: reply} | dict.fromkeys(statuses, serializers.Error),
    )

    def describe(method: F) -> F:
        # Without this, extend_schema builds on the host's DEFAULT_SCHEMA_CLASS.
        vars(method)["kwargs"] = {"schema": AutoSchema}
        return extend(method)

    return describe


class Schema(BaseApiView):
    routes: Sequence[URLPattern] = ()

    def get(self, request: Request) -> Response:
        with _generating, patched_settings(_SETTINGS):
            patterns = [_with_schema(route) for route in self.routes]
            document = SchemaGenerator(patterns=patterns).get_schema(public=True)  # type: ignore[no-untyped-call]
        return Response(document | {"servers": [{"url": request.path.removesuffix("/schema/")}]})


def _with_schema(route: URLPattern) -> URLPattern:
    """A copy of the route whose view has a schema. The real view sets ``schema = None``."""
    view: Any = route.callback.view_class  # type: ignore[attr-defined]
    visible: Any = type(view.__name__, (view,), {"schema": AutoSchema(), "__doc__": view.__doc__})
    return URLPattern(route.pattern, visible.as_view())
