from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from backwave_dash.passwords import PasswordChangeView

admin.site.site_header = admin.site.site_title = "Backwave users"

handler400 = "backwave_dash.errors.bad_request"
handler404 = "backwave_dash.errors.not_found"
handler500 = "backwave_dash.errors.server_error"

urlpatterns = [
    path("sign-in/", LoginView.as_view(template_name="backwave/sign_in.html"), name="login"),
    path("sign-out/", LogoutView.as_view(), name="logout"),
    path("password/", PasswordChangeView.as_view(), name="password_change"),
    path("admin/", admin.site.urls),
    path("", include("jobs.urls")),
]
