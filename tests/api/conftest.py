import pytest
from django.test import Client
from rest_framework.authtoken.models import Token


@pytest.fixture
def api_client(make_user):
    """``api_client("view_job")`` sends the token of a new user with those permissions."""

    def make(*permissions):
        user = make_user("-".join(["ann", *permissions]), *permissions)
        headers = {"Authorization": f"Token {Token.objects.create(user=user).key}"}
        return Client(enforce_csrf_checks=True, headers=headers)

    return make


@pytest.fixture
def viewer(api_client):
    return api_client("view_job")


@pytest.fixture
def operator(api_client):
    return api_client("view_job", "requeue_job", "cancel_job")
