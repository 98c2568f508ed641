"""Job types that misbehave, or that use the process as a plain script would."""

import asyncio
import atexit
import ctypes
import functools
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

from django.dispatch import receiver

from jobs import Cancelled, JobTags, Permanent, current_job, job, job_dead_lettered, tagged
from tests.handlers.worker import at_once, note, wait_at_gate


@job("x.pid")
def pid():
    return os.getpid()


@job("x.sleeps", timeout=1.5, max_attempts=1)
def sleeps(name, seconds):
    note(name)
    time.sleep(seconds)


def _hold_gil(seconds, with_subprocess=False, gate=None):
    if gate:
        wait_at_gate(current_job(), gate)
    if with_subprocess:
        subprocess.Popen(["sleep", "600"])
    current_job().add_label("hogging")
    note("hogging")
    # PyDLL keeps the GIL during the call, as a long regular expression does.
    ctypes.PyDLL(None).sleep(seconds)


hog = job("x.hog")(_hold_gil)
timed_hog = job("x.timed-hog", timeout=1, max_attempts=1)(_hold_gil)


@job("x.backtracks", timeout=0.3, max_attempts=2, backoff=lambda _: timedelta(hours=7))
def backtracks():
    current_job().add_label("matching")
    re.match("(a+)+$", "a" * 100 + "b")


@job("x.waits-for-subprocess", timeout=0.5, max_attempts=3, backoff=at_once, takes_context=True)
def waits_for_subprocess(context, detached):
    with subprocess.Popen(["sleep", "600"], start_new_session=detached) as child:
        context.add_tag("subprocess", str(child.pid))


@job("x.awaits-subprocess", timeout=0.5, max_attempts=3, backoff=at_once, takes_context=True)
async def awaits_subprocess(context):
    child = subprocess.Popen(["sleep", "600"])
    context.add_tag("subprocess", str(child.pid))
    await asyncio.sleep(600)


@job("x.killer", max_attempts=2)
def killer(gate):
    wait_at_gate(current_job(), gate)
    os.kill(os.getpid(), signal.SIGKILL)


@job("x.isolated", isolated=True, takes_context=True, max_attempts=1)
def isolated(context, gate):
    return wait_at_gate(context, gate)


@job("x.main-thread", isolated=True, max_attempts=1)
def uses_main_thread():
    return _use_alarm()


_kept = []


@job("x.leaves-work", isolated=True, max_attempts=1)
def leaves_work():
    _kept.append(idle := ThreadPoolExecutor())
    idle.submit(int)
    threading.Timer(0.3, note, ["thread"]).start()
    atexit.register(note, "atexit")


@job("x.grows")
def grows(megabytes):
    _kept.append(b"x" * megabytes * 2**20)
    return os.getpid()


def _pool_map():
    with multiprocessing.Pool(4) as pool:
        return pool.map(abs, [-1, -2])


def _leave_busy_pool():
    # Busy from the start: CPython's own terminate() can deadlock while tasks are being handed out.
    with multiprocessing.Pool(2, initializer=time.sleep, initargs=[600]):
        return "left"


def _terminate_at_once():
    codes = set()
    for _ in range(10):
        process = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
        process.start()
        process.terminate()
        process.join()
        codes.add(process.exitcode)
    return list(codes)


def _fork(leave):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return leave()


def _terminate_program():
    with subprocess.Popen(["sleep", "600"]) as program:
        program.terminate()
    return program.returncode


def _use_alarm():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        time.sleep(600)
    except KeyboardInterrupt:
        return "alarm"


SCRIPTS = {
    "alarm": (_use_alarm, "alarm"),
    "pool": (_pool_map, [1, 2]),
    "busy pool": (_leave_busy_pool, "left"),
    "terminate": (_terminate_at_once, [-signal.SIGTERM]),
    "fork and exit": (lambda: _fork(lambda: sys.exit(3)), 3),
    "fork and return": (lambda: _fork(lambda: "from the child"), 0),
    "fork and raise": (lambda: _fork(lambda: 1 / 0), 1),
    "program": (_terminate_program, -signal.SIGTERM),
}
if sys.version_info < (3, 14):  # From then on, it fails in a script too.
    SCRIPTS["event loop"] = (
        lambda: asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, 1)),
        1,
    )


@job("x.script", max_attempts=2, backoff=lambda _: timedelta(0))
def script(name):
    return SCRIPTS[name][0]()


@dataclass(frozen=True)
class Frozen(Exception):
    code: int = 7


@dataclass(frozen=True)
class FrozenPermanent(Permanent):
    code: int = 7


class Falsy(Exception):
    def __len__(self):
        return 0


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


class Secretive(Exception):
    def __getattr__(self, name):
        raise KeyError(name)


ODD_ERRORS = {cls.__name__: cls for cls in (Frozen, FrozenPermanent, Falsy, Unprintable, Secretive)}


@job("x.raises", max_attempts=3, backoff=at_once)
def raises_odd_error(name):
    with tagged(JobTags.EMPTY):
        raise ODD_ERRORS[name]


@job("x.async-raises", max_attempts=3, backoff=at_once)
async def raises_odd_error_async(name):
    raise ODD_ERRORS[name]


@job("x.cancellable", takes_context=True, backoff=at_once)
def cancellable(context, how):
    """Stops at a cancel: ``raise``, ``return`` nothing, or return a ``result``."""
    note(f"cancellable {how}")
    while how == "raise" or not context.cancelled:
        try:
            if how == "raise":
                context.raise_if_cancelled()
        except Exception:
            note("swallowed")
        time.sleep(0.01)
    return "partial" if how == "result" else None


@job("x.gives-up", takes_context=True, backoff=at_once)
async def gives_up(context):
    async def stop():
        raise Cancelled

    if context.attempt == 1:
        raise KeyError
    async with asyncio.TaskGroup() as group:
        group.create_task(stop())


@job("x.where", takes_context=True, queue="far")
def where(context):
    return [context.wire_name, context.queue]


def _supplies_connection(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function("connection", *args, **kwargs)

    return wrapper


@job("x.type-error", max_attempts=1)
def type_error(value):
    return len(value)


@job("x.decorated", max_attempts=1)
@_supplies_connection
def decorated(connection, value):
    return len(value)


@job("x.dies", max_attempts=1)
def dies():
    raise Permanent


@receiver(job_dead_lettered)
def _slow_receiver(job, **kwargs):
    if job.wire_name == "x.dies":
        time.sleep(0.05)
        note(f"heard {job.id} {os.getpid()}")
