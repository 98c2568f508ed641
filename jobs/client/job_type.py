"""``@job`` and the job types that it makes."""

import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache, partial, update_wrapper
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, Self, TypeVar, overload

from jobs.client import arguments, registry
from jobs.client.ambient import block_tags
from jobs.client.context import JobContext
from jobs.client.enqueue import PreparedJob, aenqueue_many, enqueue_many
from jobs.client.keys import UniqueValue, checked_unique, find_parameter, rule_of
from jobs.client.options import (
    checked_max_attempts,
    checked_queue,
    checked_run_after,
    checked_timeout,
)
from jobs.client.tracing import trace_headers
from jobs.codec.encoding import encode_payload
from jobs.core.fields import MAX_WIRE_NAME_LENGTH
from jobs.core.limit import Limit
from jobs.core.signatures import signature_of
from jobs.core.tags import GivenTags, JobTags, checked_text
from jobs.store.prepared import Unique

P = ParamSpec("P")
R = TypeVar("R")

Backoff = Callable[[int], timedelta]


def exponential_backoff(failures: int) -> timedelta:
    """About 5 s after the first failure, doubling up to an hour, each give or take a quarter."""
    seconds = min(5 * 2 ** min(failures - 1, 10), 3600)
    return timedelta(seconds=seconds * random.uniform(0.75, 1.25))


class JobType(Generic[P, R]):
    """A handler, with the options that its jobs are enqueued with."""

    def __init__(
        self, handler: registry.Handler, *, queue: str, tags: JobTags, max_attempts: int
    ) -> None:
        update_wrapper(self, handler.function, updated=())
        self.handler = handler
        self.queue = checked_queue(queue)
        self.tags = tags
        self.max_attempts = max_attempts
        self.run_after: datetime | timedelta = timedelta(0)
        self._unique: Unique | None = None
        self._check_call = call_checker(handler)
        self._to_json = partial(arguments.to_json, handler)

    @property
    def wire_name(self) -> str:
        return self.handler.wire_name

    def using(
        self,
        *,
        tags: GivenTags | None = None,
        labels: Iterable[str] | None = None,
        queue: str | None = None,
        run_after: datetime | timedelta | None = None,
        unique: UniqueValue | None = None,
        unique_for: timedelta | None = None,
    ) -> Self:
        """A configured copy. Tags add to those already there.

        With ``unique``, enqueueing stores nothing while a job of this type and key is unfinished,
        or was enqueued within ``unique_for``.
        """
        configured = object.__new__(type(self))
        vars(configured).update(vars(self))
        if tags is not None:
            configured.tags = self.tags.union(tags)
        if labels is not None:
            configured.tags |= JobTags.of_labels(labels)
        if queue is not None:
            configured.queue = checked_queue(queue)
        if run_after is not None:
            configured.run_after = checked_run_after(run_after)
        if unique is not None or unique_for is not None:
            configured._unique = checked_unique(self.wire_name, self._unique, unique, unique_for)
        return configured

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> PreparedJob:
        """Check and encode one job for ``enqueue_many``. It touches no database."""
        self._check_call(len(args), *kwargs)
        payload = encode_payload(args, kwargs, convert=self._to_json, trace=trace_headers())
        return PreparedJob(
            wire_name=self.wire_name,
            queue=self.queue,
            run_after=self.run_after,
            max_attempts=self.max_attempts,
            tags=self.tags.overriding(block_tags()),
            payload=payload,
            unique=self._unique,
            limited=rule.apply(payload) if (rule := rule_of(self.handler)) else None,
        )

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> int:
        """Store one job, in the caller's transaction, and return its id."""
        return enqueue_many([self.prepare(*args, **kwargs)])[0]

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> int:
        return (await aenqueue_many([self.prepare(*args, **kwargs)]))[0]

    def __call__(self, /, *args: Any, **kwargs: Any) -> R:
        """Call the handler directly, without enqueueing a job."""
        result: R = self.handler.function(*args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"<JobType {self.wire_name!r}>"


def call_checker(handler: registry.Handler) -> Callable[..., None]:
    """Whether a call fits a signature depends only on its count of arguments and their names."""
    signature = signature_of(handler.function)
    first = next(iter(signature.parameters.values()), None)
    wants_context = first and (first.name == "context" or "JobContext" in str(first.annotation))
    forgot = wants_context and not handler.takes_context
    hint = ". To be given the JobContext, declare it with takes_context=True." if forgot else ""

    @lru_cache
    def check(count: int, *names: str) -> None:
        try:
            signature.bind(*range(count + handler.takes_context), **dict.fromkeys(names))
        except TypeError as error:
            raise TypeError(f"Job type {handler.wire_name!r}: {error}{hint}") from None

    return check


class _PlainDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> JobType[P, R]: ...


class _ContextDecorator(Protocol):
    def __call__(self, function: Callable[Concatenate[JobContext, P], R], /) -> JobType[P, R]: ...


@overload
def job(wire_name: Callable[P, R], /) -> JobType[P, R]: ...


@overload
def job(
    wire_name: str | None = ...,
    *,
    queue: str = ...,
    labels: Iterable[str] = ...,
    max_attempts: int = ...,
    backoff: Backoff | None = ...,
    timeout: timedelta | float | None = ...,
    takes_context: Literal[False] = ...,
    isolated: bool = ...,
    limit: Limit | None = ...,
) -> _PlainDecorator: ...


@overload
def job(
    wire_name: str | None = ...,
    *,
    queue: str = ...,
    labels: Iterable[str] = ...,
    max_attempts: int = ...,
    backoff: Backoff | None = ...,
    timeout: timedelta | float | None = ...,
    takes_context: Literal[True],
    isolated: bool = ...,
    limit: Limit | None = ...,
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
        )
        if limit and limit.per_argument:
            find_parameter(handler)
        registry.register(handler)
        return JobType(handler, queue=queue, tags=tags, max_attempts=max_attempts)

    return declare(wire_name) if callable(wire_name) else declare


def _checked_name(wire_name: object) -> str:
    return checked_text(wire_name, "A wire name", MAX_WIRE_NAME_LENGTH, ValueError)


def _dotted_path(function: Callable[..., Any]) -> str:
    name = getattr(function, "__qualname__", "<lambda>")
    if name.endswith("<lambda>"):
        raise TypeError('A handler without a name needs a wire name: write job("send-invoice").')
    return f"{function.__module__}.{name}"
