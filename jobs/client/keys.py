"""A job's unique or debounce key, and the key under which its type's limit counts it."""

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
from jobs.store.prepared import Debounce, Limited, Unique

UniqueValue = str | int | UUID


def checked_unique(
    wire_name: str, known: Unique | None, key: UniqueValue | None, window: timedelta | None
) -> Unique:
    """``known`` with what ``using()`` was given. Messages leave the key out."""
    if key is not None:
        known = Unique(_digest_of(wire_name, key, "unique"), known and known.window)
    if known is None:
        raise ValueError("unique_for needs a key: pass unique too.")
    return known if window is None else known._replace(window=_checked_span(window, "unique_for"))


def checked_debounce(
    wire_name: str, known: Debounce | None, key: UniqueValue | None, longest: timedelta | None
) -> Debounce:
    if key is not None:
        digest = _digest_of(f"debounce\0{wire_name}", key, "debounce")
        known = Debounce(digest, known and known.longest)
    if known is None:
        raise ValueError("debounce_max needs a key: pass debounce too.")
    if longest is None:
        return known
    return known._replace(longest=_checked_span(longest, "debounce_max"))


def _digest_of(scope: str, key: UniqueValue, name: str) -> str:
    if isinstance(key, bool) or not isinstance(key, UniqueValue):
        raise TypeError(f"{name} must be a string, an integer or a UUID, not {type(key).__name__}.")
    if key == "":
        raise ValueError(f"{name} cannot be empty.")
    # An enum's member counts as its value.
    return digest(f"{scope}\0{json_form(key, name)}")


def _checked_span(span: timedelta, name: str) -> timedelta:
    if not isinstance(span, timedelta):
        raise TypeError(f"{name} must be a timedelta, not {type(span).__name__}.")
    if not timedelta(0) < span <= MAX_DELAY:
        raise ValueError(f"{name} must be above zero, and at most 1,000 years.")
    return span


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
