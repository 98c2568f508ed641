"""Keeping what someone typed, or the page that they were on, when a request cannot go through."""

from email import policy
from email.parser import BytesParser

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, QueryDict
from django.middleware.csrf import get_token
from django.template.loader import render_to_string

from jobs.dashboard.account_links import sign_in_url
from jobs.dashboard.links import MAX_CHECKED_URL, route

MAX_FORM_BYTES = 32 * 1024 * 1024
LONG_URL = "backwave_long_url"
_NOT_TYPED = ("csrfmiddlewaretoken", "next", "seen", "job", "list", "include", "save")


def sign_in_for(request: HttpRequest, url: str) -> str:
    """Django would drop a long ``next``, so that one waits in the session."""
    if len(url) > MAX_CHECKED_URL // 2:
        request.session[LONG_URL], url = url, route("resume-page")
    return redirect_to_login(url, sign_in_url()).url


def offer_again(request: HttpRequest, title: str, *, sign_in: bool = False) -> HttpResponse | None:
    """A page that holds the posted form, if it has typed text and comes from this site."""
    origin = request.headers.get("Origin", "").partition("://")[2]
    is_ours = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if not is_ours or origin not in ("", request.get_host()) or "password" in str([*request.POST]):
        return None
    fields = [(name, str(each)) for name, values in request.POST.lists() for each in values]
    if not (typed := [pair for pair in fields if pair[0] not in _NOT_TYPED and pair[1].strip()]):
        return None
    context = {
        "title": title,
        "typed": typed,
        "hidden": [pair for pair in fields if pair not in typed and pair[0] != _NOT_TYPED[0]],
        "url": request.get_full_path(),
        "csrf_token": get_token(request),
        "sign_in": sign_in and sign_in_for(request, route("overview")),
    }
    return HttpResponse(render_to_string("backwave/send_again.html", context), status=403)


def read_large_form(request: HttpRequest) -> None:
    """Django refuses a form past its limit, with a page that has lost the text."""
    size = int(request.headers.get("Content-Length") or 0)
    is_large = (settings.DATA_UPLOAD_MAX_MEMORY_SIZE or size) < size <= MAX_FORM_BYTES
    if is_large and request.content_type == "multipart/form-data":
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        form = QueryDict(mutable=True)
        for part in BytesParser(policy=policy.HTTP).parsebytes(head + request.read()).iter_parts():
            name, data = part["Content-Disposition"].params["name"], part.get_payload(decode=True)
            form.appendlist(name, data.decode(errors="replace") if isinstance(data, bytes) else "")
        request.POST = form  # type: ignore[assignment]
