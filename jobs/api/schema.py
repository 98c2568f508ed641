"""The OpenAPI description of the API."""

from collections import defaultdict
from collections.abc import Iterator

from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.base import BaseApiView
from jobs.core import fields
from jobs.core.durations import MILLISECOND_FORMS
from jobs.core.field_types import Field, Kind
from jobs.core.tags import MAX_KEY_LENGTH, MAX_VALUE_LENGTH
from jobs.endpoints import ENDPOINTS
from jobs.endpoints.calling import Endpoint, object_schema
from jobs.endpoints.shapes import Schema, schema_of
from jobs.filters.cursors import ListOrder
from jobs.filters.times import FORMS
from jobs.monitor.access import require

_ERROR = {
    "type": "object",
    "properties": {
        "detail": {"type": "string"},
        "parameters": {
            "type": "object",
            "additionalProperties": {"type": "string"},
            "description": "What is wrong with each faulty parameter.",
        },
    },
    "required": ["detail"],
}
_SIGNING_IN = {
    "tokenAuth": {"type": "apiKey", "in": "header", "name": "Authorization"},
    "cookieAuth": {"type": "apiKey", "in": "cookie", "name": "sessionid"},
}


class SchemaView(BaseApiView):
    def get(self, request: Request) -> Response:
        require(request.user, "view_job")
        paths, components = defaultdict[str, Schema](dict), {"Error": _ERROR}
        for each in ENDPOINTS.values():
            paths[f"/{each.path}"][each.method.lower()] = _operation(each, components)
        return Response(
            {
                "openapi": "3.1.0",
                "info": {"title": "Backwave Dash", "version": "1"},
                "servers": [{"url": request.path.removesuffix("/").removesuffix("/schema")}],
                "paths": paths,
                "components": {"schemas": components, "securitySchemes": _SIGNING_IN},
                "security": [{name: []} for name in _SIGNING_IN],
            }
        )


def _operation(endpoint: Endpoint, components: dict[str, Schema]) -> Schema:
    own, is_post = object_schema(endpoint.inputs()), endpoint.method == "POST"
    in_path = object_schema(endpoint.inputs(in_path=True))["properties"]
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schema}
        for name, schema in in_path.items()
    ]
    in_query = dict(_filters(endpoint)) | ({} if is_post else own["properties"])
    parameters += [
        {"name": name, "in": "query", "required": name in own["required"], "schema": schema}
        for name, schema in in_query.items()
    ]
    error = {"description": "Refused.", **_json({"$ref": "#/components/schemas/Error"})}
    operation: Schema = {
        "operationId": endpoint.name,
        "description": endpoint.description,
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", **_json(schema_of(endpoint.reply, components))},
            **dict.fromkeys(("400", "401", "403", "404", "415", "503"), error),
        },
    }
    return operation | ({"requestBody": _json(own)} if is_post else {})


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _text(limit: int) -> Schema:
    return {"type": "string", "minLength": 1, "maxLength": limit}


def _filters(endpoint: Endpoint) -> Iterator[tuple[str, Schema]]:
    if not endpoint.takes_filter:
        return
    for name, each in fields.FILTERS.items():
        yield name, {"description": each.field.description, **_value_of(each.field)}
    for name, limit in {"label": MAX_VALUE_LENGTH, "has": MAX_KEY_LENGTH}.items():
        repeatable, noun = {"type": "array", "items": _text(limit)}, name.replace("has", "key")
        yield name, repeatable | {"description": f"Jobs with each of these {noun}s."}
        yield f"not.{name}", repeatable | {"description": f"Jobs with none of these {noun}s."}
    # OpenAPI has no parameter with a variable name, but an object comes out the same.
    text = '{"tag.tenant": "42"} is sent as tag.tenant=42. {"not.tag.tenant": "42"} excludes that.'
    keyed = {"type": "object", "additionalProperties": _text(MAX_VALUE_LENGTH)}
    yield "tags", keyed | {"description": f"Keyed tags. {text}"}
    if endpoint.name == "list_jobs":
        yield "first", {"type": "string", "enum": [*map(str, ListOrder)]}
        yield "before", {"type": "string", "description": "An id, or as the link next gives it."}


def _value_of(field: Field) -> Schema:
    if field.choices:
        return {"type": "string", "enum": [*map(str, field.choices)]}
    if field.kind is Kind.TEXT:
        return _text(field.max_length)
    if field.kind is Kind.INTEGER:
        return {"type": "integer", "minimum": field.bounds[0], "maximum": field.bounds[1]}
    forms = FORMS if field.kind is Kind.TIME else MILLISECOND_FORMS
    return {"type": "string", "description": f"{field.description} {forms}".strip()}
