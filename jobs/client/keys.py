"""A job's unique key, and the key under which its type's limit counts it."""

from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID

from jobs.client import registry
from jobs.client.arguments import POSITIONAL
from jobs.codec.encoding import decode_payload, json_form
from jobs.core.limit import Limit, digest
from jobs.core.signatures import signature_of
from jobs.errors import MAX_DELAY, UndecryptableData
from jobs.store.prepared import Limited, Unique

UniqueValue = str | int | UUID


def checked_unique(
    wire_name: str, known: Unique | None, key: UniqueValue | None, window: timedelta | None
) -> Unique:
    """``known`` with what ``using()`` was given. Messages leave the key out."""
    if key is not None:
        if isinstance(key, bool) or not isinstance(key, UniqueValue):
            raise TypeError(
                f"unique must be a string, an integer or a UUID, not {type(key).__name__}."
            )
        if key == "":
            raise ValueError("unique cannot be empty.")
        text = json_form(key, "unique")  # An enum's member counts as its value.
        known = Unique(digest(f"{wire_name}\0{text}"), known and known.window)
    if known is None:
        raise ValueError("unique_for needs a key: pass unique too.")
    if window is None:
        return known
    if not isinstance(window, timedelta):
        raise TypeError(f"unique_for must be a timedelta, not {type(window).__name__}.")
    if not timedelta(0) < window <= MAX_DELAY:
        raise ValueError("unique_for must be above zero, and at most 1,000 years.")
    return known._replace(window=window)


class KeyRule(NamedTuple):
    """A job type's limit, and how to find a job's key without the type's code."""

    limit: Limit
    position: int | None = None
    """Of the limit's argument, if it can be positional."""
    default: Any = None
    """Its default, as JSON."""

    def apply(self, payload: str) -> Limited:
        """The key comes from the stored form of the argument, so every process finds the same one.

        A payload that cannot be read gets the key of ``None``. Its handler will not be called.
        """
        value = None
        if name := self.limit.per_argument:
            with suppress(UndecryptableData):
                args, kwargs, *_ = decode_payload(payload)
                is_positional = self.position is not None and self.position < len(args)
                value = (
                    args[self.position or 0] if is_positional else kwargs.get(name, self.default)
                )
        return Limited(self.limit.key(value), self.limit)


def rule_of(handler: registry.Handler | None) -> KeyRule | None:
    if not (handler and handler.limit):
        return None
    return KeyRule(handler.limit, *find_parameter(handler) if handler.limit.per_argument else ())


@lru_cache(maxsize=1024)
def find_parameter(handler: registry.Handler) -> tuple[int | None, Any]:
    """The position of the limit's argument, if it has one, and the JSON form of its default."""
    assert handler.limit
    name = handler.limit.per_argument
    parameters = [*signature_of(handler.function).parameters.values()][handler.takes_context :]
    for position, each in enumerate(parameters):
        if each.name == name and each.kind in (*POSITIONAL, each.KEYWORD_ONLY):
            default = None if each.default is each.empty else each.default
            return (
                position if each.kind in POSITIONAL else None,
                json_form(default, f"The default of {name!r}"),
            )
    raise TypeError(
        f"Job type {handler.wire_name!r} is limited per_argument={name!r}, but its handler has no "
        f"parameter of that name. It has: {', '.join(each.name for each in parameters) or 'none'}."
    )
