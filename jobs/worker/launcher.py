"""The launcher: a process that starts executors, and kills them all if the dispatcher dies.

The dispatcher has threads and connections, so it must not fork. The launcher is forked before it
has either, and stays that way. This module imports before Django is set up.
"""

import gc
import logging
import multiprocessing
import socket
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle

from jobs.worker.executor import process as executor_process
from jobs.worker.executor.process import SetUp
from jobs.worker.processes import ChildProcess, Sockets, kill_group, kill_with_subprocesses

logger = logging.getLogger("jobs.worker")

# Seconds to wait for a killed process to be gone.
REAP_TIMEOUT = 1.0


class Launcher:
    """The dispatcher's end. Each call waits for the launcher's reply, which takes milliseconds."""

    def __init__(self, set_up: SetUp) -> None:
        self._set_up = set_up
        self._start_launcher()

    def start(self, slots: int | None) -> tuple[int, Sockets]:
        """A new executor's process id, and the dispatcher's end of its channel.

        An isolated executor has no ``slots``.
        """
        try:
            return self._request_executor(slots)
        except (EOFError, ConnectionError):
            logger.warning("The launcher process died. Executors are spawned from now on.")
            self.close()
            self._set_up = replace(self._set_up, method="spawn")
            self._start_launcher()
            return self._request_executor(slots)

    def kill(self, pid: int, *, has_exited: bool) -> int | None:
        """Kill an executor and its subprocesses, and return its exit status."""
        if has_exited:
            kill_group(pid)  # It has no children to look for any more.
        else:
            kill_with_subprocesses(pid)
        with suppress(EOFError, OSError):
            self._requests.send(("reap", pid))
            status: int | None = self._requests.recv()
            return status
        return None

    def close(self) -> None:
        """The launcher kills the executors that are left, and exits."""
        self._requests.close()
        self._process.wait(10 * REAP_TIMEOUT)

    @property
    def pid(self) -> int | None:
        return self._process.pid

    def _start_launcher(self) -> None:
        self._requests, theirs = multiprocessing.Pipe()
        # Otherwise the garbage collector would write to, and so copy, every shared page.
        gc.freeze()
        with theirs:
            serve = partial(_serve, self._set_up, theirs)
            self._process = ChildProcess(self._set_up.method, serve, keep=self._requests)

    def _request_executor(self, slots: int | None) -> tuple[int, Sockets]:
        ours, theirs = Sockets.pair()
        try:
            with closing(theirs):
                self._requests.send(("start", slots))
                for each in theirs:
                    send_handle(self._requests, each.fileno(), self._process.pid)
                if isinstance(reply := self._requests.recv(), OSError):
                    raise reply
        except BaseException:
            ours.close()
            raise
        return reply, ours


def _serve(set_up: SetUp, requests: Connection) -> None:
    executors: dict[int, ChildProcess] = {}
    with suppress(EOFError, ConnectionError):
        while True:
            match requests.recv():
                case "start", slots:
                    try:
                        executor = _start_executor(set_up, slots, requests)
                    except OSError as error:
                        requests.send(error)
                    else:
                        executors[executor.pid] = executor
                        requests.send(executor.pid)
                case "reap", pid:
                    requests.send(
                        executors.pop(pid).wait(REAP_TIMEOUT) if pid in executors else None
                    )
    for pid in executors:
        kill_with_subprocesses(pid)
    for executor in executors.values():
        executor.wait(REAP_TIMEOUT)


def _start_executor(set_up: SetUp, slots: int | None, requests: Connection) -> ChildProcess:
    sockets = Sockets(*(socket.socket(fileno=recv_handle(requests)) for _ in Sockets._fields))
    with closing(sockets):
        run = partial(executor_process.main, set_up, slots, sockets)
        return ChildProcess(set_up.method, run, keep=requests)
