"""The JSON API and the metrics. A route whose package extra is missing responds with 501."""

from collections.abc import Callable
from importlib.util import find_spec

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.urls import URLPattern, URLResolver, include, path, re_path
from django.views.decorators.csrf import csrf_exempt


def _missing_extra_view(extra: str) -> Callable[[HttpRequest], HttpResponseBase]:
    @csrf_exempt
    @login_not_required
    def explain(request: HttpRequest) -> HttpResponseBase:
        detail = f"This route needs an extra. Install Backwave Dash again with [{extra}]."
        return JsonResponse({"detail": detail}, status=501)

    return explain


urlpatterns: list[URLPattern | URLResolver] = []

if find_spec("rest_framework"):
    urlpatterns.append(path("api/", include("jobs.api.routes")))
else:
    urlpatterns.append(re_path("^api/", _missing_extra_view("api")))

if find_spec("prometheus_client"):
    from jobs.api.scrape import scrape

    urlpatterns.append(path("metrics", scrape, name="metrics"))
else:
    urlpatterns.append(path("metrics", _missing_extra_view("metrics"), name="metrics"))
