"""A job type: a handler, with the options that its jobs are enqueued with."""

import random
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import lru_cache, partial, update_wrapper
from typing import Any, Generic, ParamSpec, Self, TypeVar

from jobs.client import arguments, registry
from jobs.client.ambient import block_fair_key, block_tags
from jobs.client.enqueue import PreparedJob, aenqueue_many, enqueue_many
from jobs.client.keys import UniqueValue, checked_debounce, checked_unique, rule_of
from jobs.client.options import (
    changed_order,
    check_deadline,
    checked_max_attempts,
    checked_queue,
    checked_time,
)
from jobs.client.tracing import trace_headers
from jobs.codec.encoding import encode_payload
from jobs.core.order import USUAL, Order
from jobs.core.signatures import signature_of
from jobs.core.tags import GivenTags, JobTags
from jobs.store.prepared import Debounce, Unique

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
        self,
        handler: registry.Handler,
        *,
        queue: str,
        tags: JobTags,
        max_attempts: int,
        order: Order = USUAL,
    ) -> None:
        update_wrapper(self, handler.function, updated=())
        self.handler = handler
        self.queue = checked_queue(queue)
        self.tags = tags
        self.max_attempts = max_attempts
        self.run_after: datetime | timedelta = timedelta(0)
        self._order = order
        self._unique: Unique | None = None
        self._debounce: Debounce | None = None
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
        debounce: UniqueValue | None = None,
        debounce_max: timedelta | None = None,
        priority: int | None = None,
        fair_key: str | int | None = None,
        expires: datetime | timedelta | None = None,
        timeout: timedelta | float | None = None,
        max_attempts: int | None = None,
    ) -> Self:
        """A configured copy. Tags add to those already there.

        With ``unique``, enqueueing stores nothing while a job of this type and key is unfinished,
        or was enqueued within ``unique_for``. With ``debounce``, it changes the job of this type
        and key that has yet to start, if there is one.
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
            configured.run_after = checked_time(run_after)
        if unique is not None or unique_for is not None:
            configured._unique = checked_unique(self.wire_name, self._unique, unique, unique_for)
        if debounce is not None or debounce_max is not None:
            known = self._debounce
            configured._debounce = checked_debounce(self.wire_name, known, debounce, debounce_max)
        if configured._unique and configured._debounce:
            raise ValueError("A job is unique or debounced, and not both.")
        if max_attempts is not None:
            configured.max_attempts = checked_max_attempts(max_attempts)
        configured._order = changed_order(self._order, priority, fair_key, expires, timeout)
        return configured

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> PreparedJob:
        """Check and encode one job for ``enqueue_many``. It touches no database."""
        self._check_call(len(args), *kwargs)
        if self._order.expires:
            check_deadline(self._order.expires, self.run_after)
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
            order=self._order.under(block_fair_key()),
            debounce=self._debounce,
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
