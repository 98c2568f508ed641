"""Starting and killing child processes. This module imports before Django is set up."""

import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Literal, NamedTuple

import psutil

from jobs.worker.forking import exit_process, flush_output
from jobs.worker.stopping import ignore_stop_signals

StartMethod = Literal["fork", "spawn"]


class Sockets(NamedTuple):
    """One end of the channel between the dispatcher and an executor."""

    commands: socket.socket
    """Carries commands. In the other direction it carries wake-ups, and dumps of the stacks."""
    reports: socket.socket

    @classmethod
    def pair(cls) -> tuple["Sockets", "Sockets"]:
        ours, theirs = zip(socket.socketpair(), socket.socketpair(), strict=True)
        return cls(*ours), cls(*theirs)

    def close(self) -> None:
        self.commands.close()
        self.reports.close()


def can_fork() -> bool:
    """A fork copies locks that other threads hold, and is unsafe for macOS's system libraries."""
    return sys.platform == "linux" and psutil.Process().num_threads() == 1


class ChildProcess:
    """Runs ``target`` in a process group of its own, with no standard input.

    ``keep`` stays with the parent alone, so that its other end sees when the parent closes it.
    """

    def __init__(self, method: StartMethod, target: Callable[[], None], keep: Connection) -> None:
        self._spawned = None
        if method == "spawn":
            self._spawned = multiprocessing.get_context(method).Process(target=_run, args=[target])
            self._spawned.start()
            self.pid = self._spawned.pid or 0
            return
        flush_output()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                keep.close()
                _run(target)
            except BaseException as error:
                exit_process(error)
            exit_process()

    def wait(self, timeout: float) -> int | None:
        """The exit status, which is negative for a signal, or ``None`` if it is still running."""
        if self._spawned:
            self._spawned.join(timeout)
            return self._spawned.exitcode
        with suppress(psutil.Error):
            return psutil.Process(self.pid).wait(timeout)
        return None


def kill_with_subprocesses(pid: int) -> None:
    """Kill a ``ChildProcess``, its process group, and descendants that have left the group."""
    victims = []
    with suppress(psutil.Error):
        victims.append(process := psutil.Process(pid))
        if process.status() != psutil.STATUS_ZOMBIE:
            victims[:0] = process.children(recursive=True)
    for victim in victims[:-1]:
        with suppress(psutil.Error):
            victim.kill()
    kill_group(pid)
    for victim in victims[-1:]:
        with suppress(psutil.Error):
            victim.kill()


def kill_group(pid: int) -> None:
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def describe_exit(status: int | None) -> str:
    if status is None:
        return "ended"
    if status >= 0:
        return f"exited with status {status}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"was killed by signal {-status}"


def _run(target: Callable[[], None]) -> None:
    ignore_stop_signals()
    # A session, so that the terminal neither signals it nor stops it for writing.
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDONLY)
    if nothing != 0:
        os.dup2(nothing, 0)
        os.close(nothing)
    target()
