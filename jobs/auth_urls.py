"""Sign-in for a host that has none. They are not in ``jobs.urls``: a host opts in to passwords."""

from django.urls import path

from jobs.dashboard.views import accounts

app_name = "backwave_auth"

urlpatterns = [
    path("sign-in/", accounts.sign_in, name="login"),
    path("sign-out/", accounts.sign_out, name="logout"),
    path("password/", accounts.change_password, name="password_change"),
]
