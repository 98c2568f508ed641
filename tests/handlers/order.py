"""Job types for the tests of who runs next. Each returns what it was given."""

from datetime import timedelta

from jobs import Limit, job
from tests.handlers.worker import at_once, echo


@job("o.picky", retry_on=(ConnectionError,), backoff=at_once, max_attempts=3)
def picky(*names):
    errors = [{"reset": ConnectionResetError, "key": KeyError}[name]() for name in names]
    raise ExceptionGroup("both", errors) if errors[1:] else errors[0]


@job("o.urgent", priority=5, expires=timedelta(minutes=10), backoff=lambda _: timedelta(minutes=6))
def urgent(fails=False):
    if fails:
        raise OSError


@job("o.shared", limit=Limit(running=1, per_argument="key"))
def shared(key="k", value=None):
    return value


@job("o.parent")
def parent():
    return [echo.enqueue(), echo.using(fair_key="own").enqueue()]
