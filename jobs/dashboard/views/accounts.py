"""Signing in and out, and changing one's own password. None of them needs a permission."""

from django.contrib import messages
from django.contrib.auth import views
from django.contrib.auth.forms import PasswordChangeForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse_lazy

from jobs.dashboard.access import account_page, public_page
from jobs.dashboard.account_links import sign_in_url


class _PasswordChangeView(views.PasswordChangeView):
    template_name = "backwave/change_password.html"
    success_url = reverse_lazy("backwave:overview")

    def form_valid(self, form: PasswordChangeForm) -> HttpResponse:
        text = "Your password is changed. Your other sessions are signed out."
        messages.success(self.request, text, fail_silently=True)
        return super().form_valid(form)


sign_in = public_page(
    views.LoginView.as_view(template_name="backwave/sign_in.html", next_page="backwave:overview")
)
change_password = account_page(_PasswordChangeView.as_view())


@public_page
def sign_out(request: HttpRequest) -> HttpResponseBase:
    return views.LogoutView.as_view(next_page=sign_in_url())(request)
