"""The signals that stop a worker."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count

SIGNALS = (signal.SIGTERM, signal.SIGINT)


@contextmanager
def on_stop_signal(stop: Callable[[int], None]) -> Iterator[None]:
    """Call ``stop`` at each signal, with how many have come."""
    counter = count(1)
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                usual = signal.signal(number, lambda *_: stop(next(counter)))
                stack.callback(signal.signal, number, usual)
            _mask("SIG_UNBLOCK")
        yield


@contextmanager
def signals_held() -> Iterator[None]:
    """A worker that is started inside gets its signals only once it is ready for them."""
    _mask("SIG_BLOCK")
    try:
        yield
    finally:
        _mask("SIG_UNBLOCK")


def _mask(how: str) -> None:
    if hasattr(signal, "pthread_sigmask"):  # Windows has no signal masks.
        signal.pthread_sigmask(getattr(signal, how), SIGNALS)
