"""Payloads, output and errors to and from their stored form, within the configured limits."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from jobs.conf import config
from jobs.crypto import seal, unseal
from jobs.errors import InvalidPayload, UndecryptableData
from jobs.query import MAX_ERROR_TYPE_LENGTH
from jobs.tracebacks import describe_exception

TRUNCATION_MARK = "\n[cut]\n"

_CONTAINERS = (list, tuple, dict)
_ANY_CONTAINER = (Mapping, Sequence)
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode_payload(args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    check_payload(args, kwargs)
    payload = {"args": args, "kwargs": kwargs}
    limit = config().max_payload_bytes
    return _encode_within_limit(payload, "The payload", limit, "MAX_PAYLOAD_BYTES")


def encode_output(output: object) -> str | None:
    if output is None:
        return None
    check_output(output)
    return _encode_within_limit(output, "The output", config().max_output_bytes, "MAX_OUTPUT_BYTES")


def check_payload(
    args: Sequence[object], kwargs: Mapping[str, object], *, only_size: bool = False
) -> None:
    """``only_size`` is for values that another library will convert to JSON, with no limit."""
    limit = room = config().max_payload_bytes
    for name, value in (*enumerate(args, 1), *kwargs.items()):
        what = f"Argument {name!s:.100}"
        size = _measure(value, what, room, only_size)
        room -= size + len(str(name))
        if room < 0:
            raise _too_large(what if size > limit else "The payload", limit, "MAX_PAYLOAD_BYTES")


def check_output(output: object, *, only_size: bool = False) -> None:
    limit = config().max_output_bytes
    if _measure(output, "The output", limit, only_size) > limit:
        raise _too_large("The output", limit, "MAX_OUTPUT_BYTES")


def encode_error(message: str, trace: str = "") -> str:
    error = {"message": _storable_error_text(message), "traceback": _storable_error_text(trace)}
    return seal(_dump(error).decode())


def encode_exception(error: BaseException) -> str:
    return encode_error(*describe_exception(error))


def decode(stored: str) -> Any:
    """Decrypt and parse what an ``encode_…`` function stored, or raise ``UndecryptableData``."""
    try:
        return json.loads(unseal(stored))
    except ValueError:
        raise UndecryptableData("The stored value is not valid JSON.") from None


def error_type_of(error: BaseException | type[BaseException]) -> str:
    """The dotted class name; built-ins are bare."""
    cls = error if isinstance(error, type) else type(error)
    module = str(cls.__module__)
    prefix = {"builtins": "", "jobs.errors": "jobs."}.get(module, f"{module}.")
    return _escaped(f"{prefix}{cls.__qualname__}").decode()[-MAX_ERROR_TYPE_LENGTH:]


def class_name(error_type: str | None) -> str:
    """An error type without its module."""
    return (error_type or "").rpartition(".")[2]


def _dump(value: object) -> bytes:
    text = _JSON.encode(value)
    # A lone surrogate can only stand inside a JSON string, where \udXXX is its valid escape.
    return text.encode(errors="backslashreplace")


def _encode_within_limit(value: object, what: str, limit: int, setting: str) -> str:
    data = _dump(value)
    if len(data) > limit:
        raise _too_large(what, limit, setting)
    return seal(data.decode())


def _too_large(what: str, limit: int, setting: str) -> InvalidPayload:
    return InvalidPayload(
        f'{what} is over {limit:,} bytes as JSON (BACKWAVE["{setting}"]). '
        "Store the data elsewhere and pass its id."
    )


def _measure(root: object, what: str, room: int, only_size: bool) -> int:
    """A lower bound of the size as JSON, found without walking past ``room``.

    It refuses what JSON would reject or silently change.
    """
    max_depth = config().max_json_depth
    size = 0
    pending = [(root, 1)]
    while pending and size <= room:
        value, depth = pending.pop()
        if isinstance(value, str) or (only_size and isinstance(value, bytes)):
            size += len(value)
        elif isinstance(value, int):
            size += _count_digits(value, what)
        elif isinstance(value, _CONTAINERS) or (only_size and isinstance(value, _ANY_CONTAINER)):
            if depth > max_depth:
                raise InvalidPayload(
                    f"{what} is nested more than {max_depth} deep, or contains itself "
                    '(BACKWAVE["MAX_JSON_DEPTH"]).'
                )
            size += len(value)
            if size > room:
                break
            if not isinstance(value, list) and isinstance(value, Mapping):
                if not (only_size or all(isinstance(key, str) for key in value)):
                    raise InvalidPayload(f"{what} holds a dict whose keys are not all strings.")
                value = (*value, *value.values())
            pending.extend((item, depth + 1) for item in value)
        elif only_size or value is None:
            continue
        elif not isinstance(value, float):
            raise InvalidPayload(
                f"{what} holds a value of type {type(value).__name__}, which is not JSON. "
                "Use strings, numbers, booleans, None, lists and dicts."
            )
        elif not math.isfinite(value):
            raise InvalidPayload(f"{what} holds NaN or infinity, which JSON cannot express.")
    return size


def _count_digits(number: int, what: str) -> int:
    """A lower bound, since writing a long number out takes quadratic time."""
    digits = number.bit_length() * 3 // 10
    most = sys.get_int_max_str_digits()
    if 0 < most < 2 * digits and abs(number) >= 10**most:
        raise InvalidPayload(
            f"{what} holds an integer of more than {most:,} digits, which Python does not convert "
            "to JSON. Pass it as a hexadecimal string."
        )
    return digits


def _escaped(text: str) -> bytes:
    return text.replace("\0", "\\x00").encode(errors="backslashreplace")


def _storable_error_text(text: str) -> str:
    """Escape NUL and lone surrogates, and cut the middle: a traceback's two ends matter most."""
    data = _escaped(text)
    limit = config().max_error_bytes
    if len(data) > limit:
        half = max(limit - len(TRUNCATION_MARK), 0) // 2
        data = data[:half] + TRUNCATION_MARK.encode() + data[len(data) - half :]
    return data.decode(errors="ignore")
