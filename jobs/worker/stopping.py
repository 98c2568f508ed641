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
                previous = signal.signal(number, lambda *_: stop(next(counter)))
                stack.callback(signal.signal, number, previous)
        yield


def ignore_stop_signals() -> None:
    """For the dispatcher's children: a service manager may signal every process at once.

    It sets a handler and not ``SIG_IGN``, which the programs that a job starts would inherit.
    """
    for number in SIGNALS:
        signal.signal(number, lambda *_: None)
