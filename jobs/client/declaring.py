"""``@job``, which declares a job type."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Concatenate, Literal, Protocol, TypedDict, Unpack, overload

from jobs.client import registry
from jobs.client.context import JobContext
from jobs.client.job_type import Backoff, JobType, P, R, exponential_backoff
from jobs.client.keys import find_parameter
from jobs.client.options import (
    changed_order,
    checked_max_attempts,
    checked_queue,
    checked_retry_on,
    checked_timeout,
)
from jobs.core.fields import MAX_WIRE_NAME_LENGTH
from jobs.core.limit import Limit
from jobs.core.order import USUAL
from jobs.core.signatures import signature_of
from jobs.core.tags import JobTags, checked_text

Errors = type[BaseException] | Sequence[type[BaseException]]


class _Options(TypedDict, total=False):
    queue: str
    labels: Iterable[str]
    max_attempts: int
    backoff: Backoff | None
    timeout: timedelta | float | None
    isolated: bool
    limit: Limit | None
    priority: int
    expires: timedelta | None
    retry_on: Errors | None


class _PlainDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> JobType[P, R]: ...


class _ContextDecorator(Protocol):
    def __call__(self, function: Callable[Concatenate[JobContext, P], R], /) -> JobType[P, R]: ...


@overload
def job(wire_name: Callable[P, R], /) -> JobType[P, R]: ...


@overload
def job(
    wire_name: str | None = ..., *, takes_context: Literal[False] = ..., **options: Unpack[_Options]
) -> _PlainDecorator: ...


@overload
def job(
    wire_name: str | None = ..., *, takes_context: Literal[True], **options: Unpack[_Options]
) -> _ContextDecorator: ...


def job(
    wire_name: str | Callable[..., Any] | None = None,
    *,
    queue: str = "default",
    labels: Iterable[str] = (),
    max_attempts: int = 5,
    backoff: Backoff | None = None,
    timeout: timedelta | float | None = None,
    takes_context: bool = False,
    isolated: bool = False,
    limit: Limit | None = None,
    priority: int = 0,
    expires: timedelta | None = None,
    retry_on: Errors | None = None,
) -> Callable[[Callable[..., Any]], JobType[..., Any]] | JobType[..., Any]:
    """Declare a job type.

    ``wire_name`` is its stored identity, so the code is free to move. The default is the
    function's dotted path.
    """
    given_name = None if wire_name is None or callable(wire_name) else _checked_name(wire_name)
    queue = checked_queue(queue)
    tags = JobTags.of_labels(labels)
    time_limit = checked_timeout(timeout)
    checked_max_attempts(max_attempts)
    if not isinstance(expires, timedelta | None):
        raise TypeError("A job type's expires is a timedelta. For a time, use .using(expires=…).")
    order, errors = changed_order(USUAL, priority, None, expires), checked_retry_on(retry_on)
    if not isinstance(isolated, bool):
        raise TypeError("isolated must be True or False.")
    if not isinstance(limit, Limit | None):
        raise TypeError("limit must be a Limit, such as Limit(running=1).")
    if backoff is not None and not callable(backoff):
        raise TypeError("backoff must be a function from the number of failures to a timedelta.")

    def declare(function: Callable[..., Any]) -> JobType[..., Any]:
        name = given_name or _checked_name(_dotted_path(function))
        if takes_context:
            try:
                signature_of(function).bind_partial(None)
            except TypeError:
                raise TypeError(
                    f"Job type {name!r} takes the context, "
                    "so its handler needs a first, positional parameter for it."
                ) from None
        handler = registry.Handler(
            name,
            function,
            takes_context,
            backoff or exponential_backoff,
            time_limit,
            queue,
            isolated,
            limit=limit and replace(limit, name=limit.name or name),
            retry_on=errors,
        )
        if limit and limit.per_argument:
            find_parameter(handler)
        registry.register(handler)
        return JobType(handler, queue=queue, tags=tags, max_attempts=max_attempts, order=order)

    return declare(wire_name) if callable(wire_name) else declare


def _checked_name(wire_name: object) -> str:
    return checked_text(wire_name, "A wire name", MAX_WIRE_NAME_LENGTH, ValueError)


def _dotted_path(function: Callable[..., Any]) -> str:
    name = getattr(function, "__qualname__", "<lambda>")
    if name.endswith("<lambda>"):
        raise TypeError('A handler without a name needs a wire name: write job("send-invoice").')
    return f"{function.__module__}.{name}"
