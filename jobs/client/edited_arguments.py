"""Arguments that an operator gives for a dead letter, often as the JSON form of richer ones."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from jobs.client import arguments
from jobs.client.job_type import call_checker
from jobs.client.registry import Handler
from jobs.codec.encoding import Payload, encode_payload, json_form
from jobs.codec.value_checks import ArgumentKey, check_payload, describe_argument, is_pydantic
from jobs.core.signatures import signature_of
from jobs.errors import InvalidPayload

_JSON_TYPES = (
    *(msgspec.inspect.AnyType, msgspec.inspect.NoneType, msgspec.inspect.LiteralType),
    *(msgspec.inspect.BoolType, msgspec.inspect.IntType, msgspec.inspect.FloatType),
    msgspec.inspect.StrType,
)


def encode_edited(
    handler: Handler | None,
    original: Payload,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> str:
    """The new payload, or ``InvalidPayload``. Without a handler, only its limits are checked."""
    rich = check_payload(args, kwargs)
    given = {key: value for key, value in _by_key(args, kwargs).items() if key not in rich}
    encode = partial(encode_payload, args, kwargs, trace=original.trace, token=original.token)
    if handler is None:
        return encode(converted=[key for key in original.converted if key in given])
    _check_signature(handler, args, kwargs)
    before = _by_key(original.args, original.kwargs)
    for key, value in given.items():
        _check_json_type(handler, key, value, before.get(key))
    if handler.target:  # django.tasks passes only JSON.
        return encode()
    # What the handler got as plain JSON stays so, whatever its annotation. An empty value had no
    # type to show.
    filled = {k for k in given if before.get(k) in (None, [], {}) and given[k] != before.get(k)}
    converted = [
        key
        for key, value in given.items()
        if (key in original.converted or key in filled)
        and value is not None
        and _is_json_form(handler, key, value)
    ]
    return encode(convert=partial(arguments.to_json, handler), converted=converted)


def _by_key(args: Sequence[object], kwargs: Mapping[str, object]) -> dict[ArgumentKey, object]:
    return dict([*enumerate(args), *kwargs.items()])


def _check_signature(
    handler: Handler, args: Sequence[object], kwargs: Mapping[str, object]
) -> None:
    try:
        if handler.target:
            # Nothing checked this task's call before, and a decorator may add arguments of its own.
            signature = signature_of(handler.target, follow_wrapped=False)
            signature.bind(*[None] * handler.target_takes_context, *args, **kwargs)
        else:
            call_checker(handler)(len(args), *kwargs)
    except TypeError as mismatch:
        raise InvalidPayload(f"The arguments do not fit the handler ({mismatch}).") from None


def _check_json_type(handler: Handler, key: ArgumentKey, value: object, before: object) -> None:
    """A changed value must fit an annotation of JSON types, such as ``int``."""
    if handler.target:
        handler = replace(
            handler, function=handler.target, takes_context=handler.target_takes_context
        )
    try:
        annotation = arguments.annotation_of(handler, key)
    except InvalidPayload:
        return
    info = msgspec.inspect.type_info(annotation)
    if value == before or _names_rich_type(info) or "CustomType" in repr(info):
        return
    try:
        arguments.from_json(value, annotation)
    except msgspec.ValidationError:  # Its message may quote the value.
        raise _unreadable(key, annotation) from None


def _unreadable(key: ArgumentKey, annotation: object) -> InvalidPayload:
    return InvalidPayload(
        f"{describe_argument(key)} cannot be read as {inspect.formatannotation(annotation)}, "
        "which its annotation names."
    )


def _is_json_form(handler: Handler, key: ArgumentKey, value: object) -> bool:
    """Whether the annotation names a type that is not JSON. If so, the value must convert to it."""
    try:
        annotation = arguments.annotation_of(handler, key)
    except InvalidPayload:
        return False
    if not _names_rich_type(msgspec.inspect.type_info(annotation)):
        return False
    try:
        arrives = arguments.from_json(value, annotation)
    except Exception:  # Its message may quote the value.
        raise _unreadable(key, annotation) from None
    if _loses_keys(value, json_form(arrives, describe_argument(key))):
        raise InvalidPayload(
            f"{describe_argument(key)} has a key that {inspect.formatannotation(annotation)} "
            "would not keep. Check its spelling."
        )
    return True


def _loses_keys(given: object, kept: object) -> bool:
    """A conversion passes over the keys that a dataclass has no field for."""
    if isinstance(given, dict) and isinstance(kept, dict):
        return any(key not in kept or _loses_keys(given[key], kept[key]) for key in given)
    if isinstance(given, list) and isinstance(kept, list):
        return any(map(_loses_keys, given, kept))
    return False


def _names_rich_type(info: msgspec.inspect.Type) -> bool:
    types = msgspec.inspect
    match info:
        case types.UnionType(types=parts) | types.TupleType(item_types=parts):
            return any(map(_names_rich_type, parts))
        case types.ListType(item_type=part) | types.VarTupleType(item_type=part):
            return _names_rich_type(part)
        case types.DictType(key_type=key, value_type=part):
            return not isinstance(key, types.StrType | types.AnyType) or _names_rich_type(part)
        case types.CustomType(cls=cls):
            return is_pydantic(cls)
    return not isinstance(info, _JSON_TYPES)
