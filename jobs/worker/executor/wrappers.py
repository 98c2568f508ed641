"""``BACKWAVE["JOB_WRAPPERS"]``: context managers that run around each handler."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial

from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from jobs.client.context import JobContext
from jobs.conf import config
from jobs.core.signatures import signature_of

Wrapper = Callable[[JobContext], AbstractContextManager[object]]


def load_wrappers() -> tuple[Wrapper, ...]:
    return _load_all(config().job_wrappers)


def call_wrapped(call: Callable[[], object], context: JobContext) -> object:
    """The first wrapper is outermost. Each sees the handler's exception, and none can hide it."""
    for wrapper in reversed(load_wrappers()):
        call = partial(_call_inside, wrapper, context, call)
    return call()


def _call_inside(wrapper: Wrapper, context: JobContext, call: Callable[[], object]) -> object:
    with wrapper(context):
        try:
            return call()
        except BaseException as error:
            failure = error
            raise
    raise failure


@cache
def _load_all(paths: tuple[str, ...]) -> tuple[Wrapper, ...]:
    return tuple(map(_load, paths))


def _load(path: str) -> Wrapper:
    try:
        factory: Callable[..., AbstractContextManager[object]] = import_string(path)
        signature = signature_of(factory)
        if _needs_no_argument(signature):
            return lambda context: factory()
        signature.bind(None)
    except (ImportError, TypeError, ValueError) as error:
        raise ImproperlyConfigured(
            f'BACKWAVE["JOB_WRAPPERS"]: {path!r} must name a function or class that takes the '
            f"job's context, or nothing, and returns a context manager ({error})."
        ) from None
    return factory


def _needs_no_argument(signature: inspect.Signature) -> bool:
    try:
        signature.bind()
    except TypeError:
        return False
    return True
