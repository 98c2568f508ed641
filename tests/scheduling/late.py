"""A limited job type in a module that no worker imports as it starts."""

from tests.handlers.limits import _limited

late = _limited("l.late", running=1, per_argument="account")
