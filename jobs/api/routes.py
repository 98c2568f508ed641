"""The routes below ``api/``."""

import re
from collections import defaultdict

from django.urls import path, re_path

from jobs.api.base import EndpointView, NoSuchRoute
from jobs.api.schema import SchemaView
from jobs.endpoints import ENDPOINTS
from jobs.endpoints.calling import Endpoint

_by_path = defaultdict[str, dict[str, Endpoint]](dict)
for _each in ENDPOINTS.values():
    _route = _each.path.replace("{id}", "<int:id>").replace("{fingerprint}", "<slug:fingerprint>")
    _by_path[_route][_each.method] = _each


def _name(route: str) -> str:
    """``jobs/<int:id>/cancel/`` is ``api-job-cancel``."""
    singular = re.sub(r"((?<=ch)e)?s/<[\w:]+>", "", route)
    return f"api-{singular.strip('/').replace('/', '-')}"


_routes = [
    *(
        path(route, EndpointView.as_view(by_method=each), name=_name(route))
        for route, each in _by_path.items()
    ),
    path("schema/", SchemaView.as_view(), name="api-schema"),
]

urlpatterns = [
    *_routes,
    # APPEND_SLASH would answer a POST with a redirect, which a script takes for success.
    *(path(str(route.pattern).removesuffix("/"), route.callback) for route in _routes),
    re_path("", NoSuchRoute.as_view()),
]
