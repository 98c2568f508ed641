"""Payloads, output and errors to and from their stored form, within the configured limits."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from jobs.conf import config
from jobs.crypto import seal, unseal
from jobs.errors import InvalidPayload, UndecryptableData
from jobs.query import MAX_ERROR_TYPE_LENGTH
from jobs.tracebacks import describe_exception

TRUNCATION_MARK = "\n[cut]\n"

_CONTAINERS = (list, tuple, dict)
_SIZED = (str, *_CONTAINERS)
_SCALARS = (str, int, float, type(None))
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode_payload(args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    limit = config().max_payload_bytes
    for name, value in (*enumerate(args, 1), *kwargs.items()):
        _check_json(value, f"Argument {name}", limit, "MAX_PAYLOAD_BYTES")
    payload = {"args": args, "kwargs": kwargs}
    return _encode_within_limit(payload, "The payload", limit, "MAX_PAYLOAD_BYTES")


def encode_output(output: object) -> str | None:
    if output is None:
        return None
    limit = config().max_output_bytes
    _check_json(output, "The output", limit, "MAX_OUTPUT_BYTES")
    return _encode_within_limit(output, "The output", limit, "MAX_OUTPUT_BYTES")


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


def _check_json(root: object, what: str, limit: int, setting: str) -> None:
    """Refuse what JSON would reject or silently change, without walking past the size limit."""
    max_depth = config().max_json_depth
    minimum_size = 0
    pending = [(root, 1)]
    while pending:
        value, depth = pending.pop()
        if isinstance(value, _SIZED):
            minimum_size += len(value)
            if minimum_size > limit:
                raise _too_large(what, limit, setting)
        if isinstance(value, _CONTAINERS):
            if depth > max_depth:
                raise InvalidPayload(
                    f"{what} is nested more than {max_depth} deep, or contains itself "
                    '(BACKWAVE["MAX_JSON_DEPTH"]).'
                )
            if isinstance(value, dict):
                if not all(isinstance(key, str) for key in value):
                    raise InvalidPayload(f"{what} holds a dict whose keys are not all strings.")
                value = value.values()
            pending.extend((item, depth + 1) for item in value)
        elif isinstance(value, float) and not math.isfinite(value):
            raise InvalidPayload(f"{what} holds NaN or infinity, which JSON cannot express.")
        elif not isinstance(value, _SCALARS):
            raise InvalidPayload(
                f"{what} holds a value of type {type(value).__name__}, which is not JSON. "
                "Use strings, numbers, booleans, None, lists and dicts."
            )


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
