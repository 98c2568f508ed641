"""The demo's routes. No other settings include them: they sign anyone in without a password."""

from django.urls import path

from backwave_dash import urls
from backwave_dash.sample.sign_in import SignInView

handler400, handler404, handler500 = urls.handler400, urls.handler404, urls.handler500
urlpatterns = [path("sign-in/", SignInView.as_view(), name="login"), *urls.urlpatterns]
