"""The page that django-axes shows after too many failed sign-ins."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render


def locked_out(request: HttpRequest, *args: object) -> HttpResponse:
    seconds = int(settings.AXES_COOLOFF_TIME.total_seconds())
    context = {
        "title": "Too many failed sign-ins",
        "message": f"Wait {seconds // 60} minutes, then try again.",
    }
    response = render(request, "backwave/message.html", context, status=429)
    response["Retry-After"] = seconds
    return response
