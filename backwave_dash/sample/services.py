"""Simulated services for the sample job types: a call takes a moment, and now and then fails.

Nothing here opens a connection.
"""

import asyncio
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from backwave_dash.sample import errors
from jobs import Permanent, current_job

# These stand in for client libraries, so a failure's location is the handler that called one.
__traceback_hide__ = True

STEP_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Fault:
    exception: type[Exception]
    message: str
    chance: float = 0

    @property
    def is_permanent(self) -> bool:
        return issubclass(self.exception, Permanent)


@dataclass(slots=True)
class DryRun:
    """A run in which no call waits. With a ``fault``, the call after ``good_calls`` fails."""

    fault: Fault | None
    good_calls: int
    called: list["Service"] = field(default_factory=list)


_current_dry_run: ContextVar[DryRun | None] = ContextVar("sample_dry_run", default=None)


@contextmanager
def dry_run(fault: Fault | None = None, good_calls: int = 0) -> Iterator[DryRun]:
    token = _current_dry_run.set(run := DryRun(fault, good_calls))
    try:
        yield run
    finally:
        _current_dry_run.reset(token)


class Service:
    def __init__(self, seconds: float, *faults: Fault) -> None:
        self.seconds = seconds
        self.faults = faults

    def call(self, request: str) -> None:
        seconds, fault = self._draw()
        _wait(seconds)
        if fault:
            raise fault.exception(f"{request}: {fault.message}")

    async def acall(self, request: str) -> None:
        seconds, fault = self._draw()
        await asyncio.sleep(seconds)
        if fault:
            raise fault.exception(f"{request}: {fault.message}")

    def _draw(self) -> tuple[float, Fault | None]:
        if run := _current_dry_run.get():
            run.called.append(self)
            return 0, run.fault if len(run.called) > run.good_calls else None
        triggered = (fault for fault in self.faults if random.random() < fault.chance)
        return self.seconds * random.uniform(0.4, 1.6), next(triggered, None)


def _wait(seconds: float) -> None:
    """A long call works in steps, and stops between them if its job is cancelled."""
    while seconds > 0:
        time.sleep(min(seconds, STEP_SECONDS))
        seconds -= STEP_SECONDS
        if seconds > 0 and (context := current_job()):
            context.raise_if_cancelled()


PAYMENTS = Service(
    0.3,
    Fault(errors.CardDeclined, "card ending 4242 was declined (insufficient_funds)", 0.01),
    Fault(errors.CardDeclined, "card ending 4242 was declined (expired_card)", 0.006),
    Fault(errors.CardDeclined, "the issuer answered 502 Bad Gateway", 0.004),
    Fault(TimeoutError, "payments.example.com did not answer within 10 s", 0.03),
)
MAIL = Service(
    0.15,
    Fault(errors.MailboxUnknown, "550 5.1.1 <accounts@example.org>: no such user", 0.01),
    Fault(ConnectionResetError, "smtp.example.com closed the connection", 0.04),
)
CARRIER = Service(
    0.4,
    Fault(errors.AddressRejected, "the postcode of 12 Example Street is not served", 0.01),
    Fault(errors.BadGateway, "502 from carrier.example.com", 0.05),
)
LEDGER = Service(0.08, Fault(errors.LockNotAvailable, "another transaction holds the row", 0.04))
PARTNER = Service(
    0.25,
    Fault(errors.RateLimited, "429 Too Many Requests; retry after 30 s", 0.06),
    Fault(ConnectionRefusedError, "partner.example.net:443 refused the connection", 0.03),
)
SEARCH = Service(0.1, Fault(errors.BadGateway, "502 from search.example.com: no shard", 0.02))
STORAGE = Service(
    1.2,
    Fault(errors.UnsupportedImage, "the upload is not a PNG, JPEG or WebP file", 0.01),
    Fault(FileNotFoundError, "the upload has not reached this replica", 0.03),
)
WAREHOUSE = Service(2.5, Fault(TimeoutError, "the query ran for more than 30 s", 0.05))
