"""The demo's sign-in page, with one click for each role."""

from typing import Any

from django.contrib.auth import login
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, HttpResponseRedirect

from jobs import JobScope
from jobs.management.roles import create_roles

ROLES = {
    "viewer": "Sees jobs, tags and counts",
    "operator": "Also requeues, cancels and pauses",
    "developer": "Also reads and searches errors and logs",
    "admin": "Also sees payloads, edits and erases",
    "support": "Operates only the jobs of two tenants",
}


def scope_of(user: User) -> JobScope:
    return JobScope("tenant", ["42", "659"]) if user.username == "support" else JobScope.ALL


class SignInView(LoginView):
    template_name = "sample/sign_in.html"
    extra_context = {"roles": ROLES}

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        role = request.POST.get("role")
        if role is None:
            return super().post(request, *args, **kwargs)
        if role not in ROLES:
            return HttpResponseBadRequest(f"The roles are {', '.join(ROLES)}.")
        user, _ = User.objects.get_or_create(
            username=role, defaults={"password": make_password(None)}
        )
        user.groups.add(create_roles()["operator" if role == "support" else role])
        login(request, user, backend="django.contrib.auth.backends.ModelBackend")
        return HttpResponseRedirect(self.get_success_url())
