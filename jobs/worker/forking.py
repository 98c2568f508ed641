"""Making a handler's own forks behave as they would in a plain script."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

from jobs.worker.stopping import SIGNALS

T = TypeVar("T")


def call_without_forking_back(call: Callable[..., T], *args: object) -> T:
    """A child that ``call`` forks exits on leaving it: it must not go on as a worker."""
    pid = os.getpid()
    try:
        result = call(*args)
    except BaseException as error:
        if os.getpid() != pid:
            exit_process(error)
        raise
    if os.getpid() != pid:
        exit_process()
    return result


def exit_process(error: BaseException | None = None) -> NoReturn:
    """End a forked process as Python would after this exception, without unwinding its stack."""
    status = 1
    try:
        code = error.code if isinstance(error, SystemExit) else error
        if code is None or isinstance(code, int):
            status = code or 0
        elif isinstance(code, BaseException):
            traceback.print_exception(code)
        else:
            print(code, file=sys.stderr)
        flush_output()
    finally:
        os._exit(status)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def reset_forked_children(close_inherited: Callable[[], None]) -> None:
    """From now on, a fork gets the default signal handlers, and ``close_inherited`` runs in it."""
    ours = {number: signal.getsignal(number) for number in SIGNALS}
    saved = threading.local()

    def block() -> None:
        # A child that is terminated at once would otherwise meet our handler, and carry on.
        saved.mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, saved.mask)

    def reset() -> None:
        close_inherited()
        defaults = {signal.SIGTERM: signal.SIG_DFL, signal.SIGINT: signal.default_int_handler}
        for number in SIGNALS:
            if signal.getsignal(number) is ours[number]:
                signal.signal(number, defaults[number])  # type: ignore[arg-type]
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=reset)
