"""The pages for requests that reach no view, or whose view fails."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from jobs.dashboard.error_pages import message_page


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "The request is malformed or too large."
    if isinstance(exception, DisallowedHost):
        message = "This host name is in neither BACKWAVE_URL nor BACKWAVE_ALLOWED_HOSTS."
    return message_page(400, "This request cannot be served", message)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "Check the address for a typo."
    return message_page(404, "No such page", message, reverse("backwave:overview"))


def server_error(request: HttpRequest) -> HttpResponse:
    message = "The server's log has the details."
    return message_page(500, "This page failed", message, reverse("backwave:overview"))
