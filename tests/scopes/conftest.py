import pytest

from jobs import JobScope
from tests.dashboard.conftest import sign_in  # noqa: F401
from tests.scheduling.conftest import clock  # noqa: F401


def scope_of(user):
    """A user's name says whose jobs they see: ``of-1-2`` those of the tenants 1 and 2."""
    kind, *tenants = user.username.split("-")
    if kind == "raises":
        raise KeyError("no such customer")
    return {"of": JobScope("tenant", tenants), "root": JobScope.ALL}.get(kind)


@pytest.fixture(autouse=True)
def _scoped(configure):
    configure(SCOPE=f"{__name__}.scope_of")
