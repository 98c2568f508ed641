"""The event loop of ``drain``. It lasts, as an executor's does, so handlers can share a client."""

import asyncio
import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

from asgiref.sync import async_to_sync, sync_to_async

T = TypeVar("T")


def call_from_lasting_loop(function: Callable[[], T]) -> T:
    """The loop calls it on this thread, so that its ``async_to_sync`` goes back to the loop."""
    loop, here = _loop_of(threading.get_ident()), _CallingThread()
    if loop.is_running():  # A handler drains.
        return function()
    task = loop.create_task(sync_to_async(function, thread_sensitive=False, executor=here)())
    turning = threading.Thread(target=_finish, args=[task], name="backwave-loop", daemon=True)
    turning.start()
    here.run_one()
    turning.join()
    # asgiref goes back to the last loop that called on a thread, unless that one is closed.
    async_to_sync(sync_to_async(lambda: None), force_new_loop=True)()
    return task.result()


class _CallingThread(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__()
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = Future[T]()
        self._calls.put((future, partial(fn, *args, **kwargs)))
        return future

    def run_one(self) -> None:
        future, call = self._calls.get()
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


@cache
def _loop_of(thread: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    atexit.register(loop.close)
    return loop


def _finish(task: asyncio.Task[Any]) -> None:
    while not task.done():
        with suppress(BaseException):  # A handler's task can stop the loop, as by sys.exit().
            task.get_loop().run_until_complete(task)
