from django.contrib import admin
from django.urls import include, path

from jobs import auth_urls

admin.site.site_header = admin.site.site_title = "Backwave users"

handler400 = "backwave_dash.errors.bad_request"
handler404 = "backwave_dash.errors.not_found"
handler500 = "backwave_dash.errors.server_error"

urlpatterns = [
    # Without their namespace, so that LOGIN_URL and the admin find them by the usual names.
    *auth_urls.urlpatterns,
    path("admin/", admin.site.urls),
    path("", include("jobs.urls")),
]
