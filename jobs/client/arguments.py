"""Arguments that are not JSON. The handler's annotations give their types, never the payload."""

import inspect
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, get_type_hints

import msgspec

from jobs.client.registry import Handler
from jobs.codec.encoding import Payload, json_form
from jobs.codec.value_checks import (
    ArgumentKey,
    describe_argument,
    field_values,
    is_dataclass_instance,
    is_pydantic,
    model_from_json,
)
from jobs.core.signatures import signature_of
from jobs.errors import InvalidPayload

_Kind = inspect.Parameter
POSITIONAL = (_Kind.POSITIONAL_ONLY, _Kind.POSITIONAL_OR_KEYWORD)
_NAMED = (_Kind.POSITIONAL_OR_KEYWORD, _Kind.KEYWORD_ONLY)


def to_json(handler: Handler, key: ArgumentKey, value: object) -> object:
    """The JSON form of an argument, once it is sure that the handler will get it back unchanged."""
    what = f"{describe_argument(key)} of {handler.wire_name!r}"
    form = json_form(value, what)
    try:
        annotation = annotation_of(handler, key)
    except InvalidPayload as error:
        raise InvalidPayload(f"{what} ({type(value).__name__}) is not JSON, and {error}.") from None
    try:
        is_unchanged = _is_same(value, from_json(form, annotation))
    except msgspec.ValidationError:  # Its message may quote the value.
        is_unchanged = False
    if not is_unchanged:
        raise InvalidPayload(
            f"{what} ({type(value).__name__}) would not arrive as it was passed, because it is "
            f"annotated as {inspect.formatannotation(annotation)}. The annotation must name "
            "each type that is not JSON, as in dict[str, UUID]."
        )
    return form


def from_json(form: object, annotation: Any) -> Any:
    return msgspec.convert(form, annotation, str_keys=True, dec_hook=model_from_json)


def restore_arguments(handler: Handler, payload: Payload) -> tuple[list[Any], dict[str, Any]]:
    """Raises ``InvalidPayload`` if this process's annotations do not fit. It may quote a value."""
    args, kwargs = payload.args, payload.kwargs
    for key in payload.converted:
        given: Any = args if isinstance(key, int) else kwargs
        try:
            given[key] = from_json(given[key], annotation_of(handler, key))
        except Exception as error:  # A dataclass's own checks may raise anything.
            raise InvalidPayload(f"{describe_argument(key)} was not JSON, and {error}") from None
    return args, kwargs


@lru_cache(maxsize=1024)
def annotation_of(handler: Handler, key: ArgumentKey) -> Any:
    """Only this parameter's is evaluated, since the others may exist just for type checkers."""
    parameter = _parameter(handler, key)
    if parameter is None or parameter.annotation is parameter.empty:
        raise InvalidPayload(
            "its parameter has no annotation. Annotate it with its type, or pass a JSON value"
        )
    holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
    names = getattr(inspect.unwrap(handler.function), "__globals__", {})
    try:
        annotation = get_type_hints(holder, names)["value"]
        msgspec.json.Decoder(annotation)  # It refuses, for example, a union that JSON cannot tell.
    except NameError as error:
        raise InvalidPayload(
            f"its annotation cannot be evaluated ({error}). Import the type at the top of the "
            "handler's module, outside `if TYPE_CHECKING`"
        ) from None
    except TypeError as error:
        raise InvalidPayload(f"its annotation is not supported: {error}") from None
    return annotation


def _parameter(handler: Handler, key: ArgumentKey) -> inspect.Parameter | None:
    parameters = signature_of(handler.function).parameters.values()
    if isinstance(key, int):
        positional = [each for each in parameters if each.kind in POSITIONAL]
        found = positional[key + handler.takes_context :]
    else:
        found = [each for each in parameters if each.kind in _NAMED and each.name == key]
    rest = _Kind.VAR_POSITIONAL if isinstance(key, int) else _Kind.VAR_KEYWORD
    return next(iter(found or [each for each in parameters if each.kind is rest]), None)


def _is_same(passed: Any, arrived: Any) -> bool:
    """Equal, and of the same types. As in plain JSON, a tuple may arrive as a list."""
    if isinstance(passed, list | tuple):
        return (
            isinstance(arrived, list | tuple)
            and len(passed) == len(arrived)
            and all(map(_is_same, passed, arrived))
        )
    if isinstance(passed, dict):
        return isinstance(arrived, dict) and _is_same([*passed.items()], [*arrived.items()])
    if isinstance(passed, set | frozenset):
        # The JSON form has no order, and a datetime may not equal itself under a fixed offset.
        return isinstance(arrived, set | frozenset) and (
            passed == arrived or _is_same(*(sorted(each, key=str) for each in (passed, arrived)))
        )
    if is_pydantic(type(passed)):
        return type(passed) is type(arrived) and _is_same(dict(passed), dict(arrived))
    if is_dataclass_instance(passed):
        return type(passed) is type(arrived) and _is_same(*map(field_values, (passed, arrived)))
    if isinstance(passed, datetime | time | Decimal):
        # As text, because equality ignores a changed offset, and NaN does not equal itself.
        return isinstance(passed, type(arrived)) and str(passed) == str(arrived)
    return bool(passed == arrived)
