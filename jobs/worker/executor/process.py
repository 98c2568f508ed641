"""The life of an executor's process. This module imports before Django is set up."""

import atexit
import faulthandler
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import weakref
from dataclasses import dataclass
from importlib import import_module

import django

from jobs.worker.forking import reset_forked_children
from jobs.worker.log import configure_log
from jobs.worker.processes import Sockets, StartMethod, kill_with_subprocesses

DUMP_STACKS = signal.SIGURG
"""Makes an executor write out its threads' stacks, even while a handler holds the GIL."""

# Seconds. It is half of the time that the dispatcher gives an executor to exit.
THREADS_EXIT = 2.5


@dataclass(frozen=True, slots=True)
class SetUp:
    """What a spawned executor needs to become like the dispatcher. A forked one already is."""

    method: StartMethod
    modules: list[str]
    """Those that declared job types."""
    verbosity: int


def main(set_up: SetUp, slots: int | None, sockets: Sockets) -> None:
    """An isolated executor has no ``slots``."""
    for each in sockets:
        each.set_inheritable(False)
    if set_up.method == "spawn":
        # A handler's own processes start in the platform's default way, not in ours.
        multiprocessing.set_start_method(None, force=True)
        django.setup()
        for module in set_up.modules:
            import_module(module)
        configure_log(set_up.verbosity)
    else:
        # What the parent does at its exit, such as deleting a folder, is not ours to do.
        atexit._clear()
    from jobs.db.pooling import reusing_connections
    from jobs.worker.channel import ExecutorEnd
    from jobs.worker.executor.control import Executor
    from jobs.worker.executor.importing import Importer

    channel = ExecutorEnd(sockets)
    # A child that kept the channel open would hide the executor's death from the dispatcher.
    reset_forked_children(channel.close)
    faulthandler.register(DUMP_STACKS, sockets.commands, all_threads=True)
    importer = Importer()
    executor = Executor(channel, slots, find=importer.find) if slots else Executor(channel, None)

    def serve() -> None:
        told_to_exit = False
        try:
            told_to_exit = executor.serve()
        finally:
            if not told_to_exit:
                kill_with_subprocesses(os.getpid())
        executor.close()
        importer.close()

    if not slots:
        # On the main thread, the handler can also set signal handlers and use its event loop.
        threading.Thread(target=serve, name="backwave-control").start()
        executor.runner.threads.serve()
    else:
        with reusing_connections():
            threading.Thread(target=serve, name="backwave-control").start()
            importer.serve()
    if set_up.method == "fork":
        _finish_like_a_script()


def _finish_like_a_script() -> None:
    """Wait for the handlers' threads, and let libraries flush.

    A fork cannot leave that to the interpreter: it would have to unwind its parent's stack first.
    """
    deadline = time.monotonic() + THREADS_EXIT
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
    atexit._run_exitfuncs()  # Python has no public name for this.
    # The inherited objects are frozen, and so not among these.
    for each in gc.get_objects():
        if type(each) is weakref.finalize and each.atexit:
            each()
    if sentry := sys.modules.get("sentry_sdk"):
        sentry.flush()
    logging.shutdown()
