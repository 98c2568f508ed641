import pytest
from django.test import Client

from tests.dashboard.pages import ADMIN, DEVELOPER, OPERATOR, Reader


@pytest.fixture
def sign_in(make_user):
    def reader(name, *permissions, csrf=False):
        client = Client(enforce_csrf_checks=csrf)
        client.force_login(make_user(name, *permissions))
        return Reader(client)

    return reader


@pytest.fixture
def viewer(sign_in):
    return sign_in("viewer", "view_job")


@pytest.fixture
def operator(sign_in):
    return sign_in("operator", *OPERATOR)


@pytest.fixture
def admin(sign_in):
    return sign_in("admin", *ADMIN)


@pytest.fixture
def developer(sign_in):
    return sign_in("developer", *DEVELOPER)
