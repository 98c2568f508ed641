"""Which values can be arguments and output, and whether they are within the limits."""

import dataclasses
import json
import math
import sys
from collections.abc import Collection, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import Model, QuerySet

from jobs.conf import config
from jobs.errors import InvalidPayload

ArgumentKey = int | str
"""A positional argument's index, or a keyword argument's name."""


class Form(IntEnum):
    """How far a value is from plain JSON."""

    JSON = 0
    ENUM = 1
    """JSON that holds a member of a StrEnum or the like. It can also arrive as the bare value."""
    RICH = 2


_JSON_CONTAINERS = (list, tuple, dict)
_RICH_SCALARS = (UUID, date, time, timedelta, Decimal, bytes)


def check_payload(
    args: Sequence[object], kwargs: Mapping[str, object], *, only_size: bool = False
) -> dict[ArgumentKey, Form]:
    """Return the arguments that are not plain JSON.

    ``only_size`` is for values that another library will convert to JSON, with no limit.
    """
    limit = room = config().max_payload_bytes
    rich: dict[ArgumentKey, Form] = {}
    given: list[tuple[ArgumentKey, object]] = [*enumerate(args), *kwargs.items()]
    for key, value in given:
        what = describe_argument(key)
        size, form = _measure(value, what, room, only_size)
        room -= size + len(str(key))
        if room < 0:
            raise too_large(what if size > limit else "The payload", limit, "MAX_PAYLOAD_BYTES")
        if form:
            rich[key] = form
    return rich


def check_output(output: object, *, only_size: bool = False) -> bool:
    """Return whether it is plain JSON."""
    limit = config().max_output_bytes
    size, form = _measure(output, "The output", limit, only_size)
    if size > limit:
        raise too_large("The output", limit, "MAX_OUTPUT_BYTES")
    return form is not Form.RICH


def describe_argument(key: ArgumentKey) -> str:
    return f"Argument {key + 1 if isinstance(key, int) else key[:100]}"


def too_large(what: str, limit: int, setting: str) -> InvalidPayload:
    return InvalidPayload(
        f'{what} is over {limit:,} bytes as JSON (BACKWAVE["{setting}"]). '
        "Store the data elsewhere and pass its id."
    )


def is_dataclass_instance(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def is_pydantic(cls: object) -> bool:
    pydantic = sys.modules.get("pydantic")
    return bool(pydantic and isinstance(cls, type) and issubclass(cls, pydantic.BaseModel))


def json_of_model(model: Any) -> Any:
    """Fields that were not set stay so, unless a default would then come out differently."""
    dump = partial(model.model_dump, mode="json", by_alias=True, round_trip=True)
    try:
        given = dump(exclude_unset=True)
        return given if dict(model_from_json(type(model), given)) == dict(model) else dump()
    except ValueError:  # Its message may quote a value.
        raise InvalidPayload(f"A {type(model).__name__} cannot be read back from JSON.") from None


def model_from_json(cls: Any, value: object) -> Any:
    """Also msgspec's hook for the types that it does not know."""
    return cls.model_validate_json(json.dumps(value)) if is_pydantic(cls) else value


def field_values(instance: Any) -> list[object]:
    return [getattr(instance, field.name, None) for field in dataclasses.fields(instance)]


def _measure(root: object, what: str, room: int, only_size: bool) -> tuple[int, Form]:
    """A lower bound of the size as JSON, and the value's form.

    It never walks past ``room``, and refuses what has no JSON form.
    """
    max_depth = config().max_json_depth
    size, form = 0, Form.JSON
    pending = [(root, 1)]
    while pending and size <= room:
        value, depth = pending.pop()
        if isinstance(value, Enum):
            form = form or Form.ENUM
        if isinstance(value, str):
            size += len(value)
            continue
        if isinstance(value, int):
            size += _count_digits(value, what)
            continue
        if value is None or isinstance(value, float):
            if value and not (only_size or math.isfinite(value)):
                raise InvalidPayload(f"{what} holds NaN or infinity, which JSON cannot express.")
            continue
        if not isinstance(value, _JSON_CONTAINERS):
            form = Form.RICH
            if isinstance(value, bytes):
                size += len(value)
                continue
            if (value := _parts(value, what, only_size)) is None:
                continue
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
                form = Form.RICH
                # As text, the keys 1 and "1" would be the same.
                if len(set(map(type, value))) > 1:
                    raise InvalidPayload(f"{what} holds a dict with keys of different types.")
            value = (*value, *value.values())
        pending.extend((item, depth + 1) for item in value)
    return size, form


def _parts(value: object, what: str, only_size: bool) -> Collection[object] | None:
    """What a value that is not JSON contains, or ``None`` for a single value."""
    if only_size:
        return value if isinstance(value, Mapping | Sequence) else None
    if isinstance(value, _RICH_SCALARS):
        return None
    if isinstance(value, set | frozenset):
        return value
    if isinstance(value, Enum):
        return [value.value]
    if is_dataclass_instance(value):
        return field_values(value)
    if is_pydantic(type(value)):
        return [json_of_model(value)]
    if isinstance(value, Model):
        advice = "Use its primary key, and load the row where it is needed."
    elif isinstance(value, QuerySet):
        advice = 'Use a list of primary keys: list(queryset.values_list("pk", flat=True)).'
    else:
        advice = (
            "Use JSON values, or UUID, date, time, datetime, timedelta, Decimal, bytes, Enum, "
            "sets, dataclasses and pydantic models."
        )
    raise InvalidPayload(
        f"{what} holds a value of type {type(value).__name__}, which cannot be stored. {advice}"
    )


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
