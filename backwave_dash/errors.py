"""The pages for requests that reach no view."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "The request is malformed or too large."
    if isinstance(exception, DisallowedHost):
        message = "This host name is in neither BACKWAVE_URL nor BACKWAVE_ALLOWED_HOSTS."
    context = {"title": "This request cannot be served", "message": message}
    return render(request, "backwave/message.html", context, status=400)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    context = {
        "title": "No such page",
        "message": "Check the address for a typo.",
        "home": reverse("backwave:overview"),
    }
    return render(request, "backwave/message.html", context, status=404)
