"""A job's unique key, and the key under which its type's limit counts it."""

import inspect
from datetime import timedelta
from functools import lru_cache
from typing import Any
from uuid import UUID

from jobs.client import registry
from jobs.client.arguments import POSITIONAL
from jobs.codec.encoding import decode_payload, json_form
from jobs.core.limit import digest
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


def limited_by(handler: registry.Handler | None, payload: str) -> Limited | None:
    """The key comes from the stored form of the argument, so every process finds the same one.

    A payload that cannot be read gets the key of ``None``. Its handler will not be called.
    """
    if not (handler and (limit := handler.limit)):
        return None
    value = None
    if limit.per_argument:
        position, value = find_parameter(handler)
        try:
            args, kwargs, *_ = decode_payload(payload)
        except UndecryptableData:
            return Limited(limit.key(None), limit)
        if position is not None and position < len(args):
            value = args[position]
        else:
            value = kwargs.get(limit.per_argument, value)
    return Limited(limit.key(value), limit)


@lru_cache(maxsize=1024)
def find_parameter(handler: registry.Handler) -> tuple[int | None, Any]:
    """The position of the limit's argument, if it has one, and the JSON form of its default."""
    assert handler.limit
    name = handler.limit.per_argument
    parameters = [*inspect.signature(handler.function).parameters.values()][handler.takes_context :]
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
