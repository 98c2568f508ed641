"""Payloads, output, errors and logs to and from their stored form, within the configured limits."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import date, time
from typing import Any, NamedTuple

import msgspec

from jobs.codec.crypto import seal, unseal
from jobs.codec.fingerprints import naming_error
from jobs.codec.frames import Frame, exception_frames
from jobs.codec.logs import LogBuffer
from jobs.codec.tracebacks import describe_exception
from jobs.codec.value_checks import (
    ArgumentKey,
    Form,
    check_output,
    check_payload,
    describe_argument,
    is_pydantic,
    json_of_model,
    too_large,
)
from jobs.conf import config
from jobs.core.fields import MAX_ERROR_TYPE_LENGTH
from jobs.errors import InvalidPayload, UndecryptableData

TRUNCATION_MARK = "\n[cut]\n"

_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class Payload(NamedTuple):
    """A job's arguments as JSON values. The stored object leaves out the parts that are empty."""

    args: list[Any]
    kwargs: dict[str, Any]
    converted: Sequence[ArgumentKey]
    """The arguments that were not JSON, and that the handler's annotations turn back."""
    trace: Mapping[str, str]
    """Headers of the trace that enqueued the job."""
    token: str = ""
    """For a task: the part of its result's id that cannot be guessed."""


def encode_payload(
    args: Sequence[object],
    kwargs: Mapping[str, object],
    *,
    convert: Callable[[ArgumentKey, object], object] | None = None,
    converted: Sequence[ArgumentKey] = (),
    trace: Mapping[str, str] | None = None,
    token: str = "",
) -> str:
    """``convert`` gives the JSON form of an argument that is not JSON.

    ``converted`` names those that are given in that form already.
    """
    payload: dict[str, object] = {"args": args, "kwargs": kwargs}
    forms = {}
    for key, form in check_payload(args, kwargs).items():
        try:
            if convert is None:
                raise InvalidPayload(f"{describe_argument(key)} is not JSON.")
            forms[key] = convert(key, args[key] if isinstance(key, int) else kwargs[key])
        except InvalidPayload:
            if form is Form.RICH:
                raise
    if forms:
        payload = {
            "args": [forms.get(index, value) for index, value in enumerate(args)],
            "kwargs": {name: forms.get(name, value) for name, value in kwargs.items()},
        }
    if forms or converted:
        payload["converted"] = [*forms, *converted]
    if token:
        payload["token"] = token
    if trace:
        payload["trace"] = trace
    limit = config().max_payload_bytes
    return _encode_within_limit(payload, "The payload", limit, "MAX_PAYLOAD_BYTES")


def decode_payload(stored: str) -> Payload:
    payload = decode(stored)
    if isinstance(payload, dict):
        args, kwargs = payload.get("args"), payload.get("kwargs")
        if isinstance(args, list) and isinstance(kwargs, dict):
            converted, trace = payload.get("converted", ()), payload.get("trace", {})
            return Payload(args, kwargs, converted, trace, payload.get("token", ""))
    raise UndecryptableData("The stored payload holds no arguments.")


def encode_output(output: object) -> str | None:
    if output is None:
        return None
    if not check_output(output):
        output = json_form(output, "The output")
    return _encode_within_limit(output, "The output", config().max_output_bytes, "MAX_OUTPUT_BYTES")


def json_form(value: object, what: str) -> Any:
    """Turn a checked value into JSON values, as they will be read back."""
    try:
        return json.loads(_dump(msgspec.to_builtins(value, str_keys=True, enc_hook=_as_base_type)))
    except (TypeError, ValueError):
        raise InvalidPayload(
            f"{what} has no JSON form. A dict's keys must be single values, such as strings, "
            "integers or UUIDs."
        ) from None


def _as_base_type(value: object) -> object:
    """msgspec takes no subclasses, such as Django's SafeString or a frozen clock's datetime."""
    if is_pydantic(type(value)):
        return json_of_model(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, str | int | float):
        return json.loads(_dump(value))
    raise TypeError


def encode_error(message: str, trace: str = "", frames: Sequence[Frame] = ()) -> str:
    error: dict[str, object] = {
        "message": _storable_error_text(message),
        "traceback": _storable_error_text(trace),
    }
    if frames:
        error["frames"] = frames
    return seal(_dump(error).decode())


def encode_exception(error: BaseException, handler_module: str = "", advice: str = "") -> str:
    """It has the message of the error that names the failure, and the whole traceback."""
    named = naming_error(error, handler_module)
    message, trace = describe_exception(error)
    if named is not error:
        message = describe_exception(named)[0]
    return encode_error(message + advice, trace, exception_frames(error, handler_module))


def encode_log(log: LogBuffer | None, *, has_failed: bool) -> str | None:
    """``None`` unless ``CAPTURE_LOGS`` keeps it. It is ASCII, so no database can refuse it."""
    if log is None or not (has_failed or config().capture_logs == "all"):
        return None
    return seal(json.dumps(log.text()))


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
        raise too_large(what, limit, setting)
    return seal(data.decode())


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
