from django.contrib.auth.views import LoginView
from django.urls import include, path

urlpatterns = [
    path("door/", LoginView.as_view(), name="door"),
    path("back/office/", include("jobs.urls")),
]
