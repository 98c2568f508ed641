import dataclasses
import enum
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from jobs import job

if TYPE_CHECKING:
    from fractions import Fraction


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Point(NamedTuple):
    x: int
    y: int


@dataclasses.dataclass(frozen=True)
class Line:
    price: Decimal
    colour: Colour | None = None


@dataclasses.dataclass
class Order:
    id: UUID
    lines: list[Line]
    notes: dict[str, Any]


def describe(value):
    """Text that is equal only for equal values of the same types, in any process."""
    if isinstance(value, set | frozenset):
        parts = sorted(map(describe, value))
    elif isinstance(value, dict):
        parts = list(map(describe, value.items()))
    elif isinstance(value, list | tuple):
        parts = list(map(describe, value))
    elif dataclasses.is_dataclass(value):
        parts = [describe(vars(value))]
    else:
        parts = [str(value) if isinstance(value, datetime | time) else ascii(value)]
    return f"{type(value).__name__}({', '.join(parts)})"


@job
def everything(
    id: UUID | None = None,
    *days: date,
    at: datetime | None = None,
    clock: time | None = None,
    span: timedelta | None = None,
    data: bytes = b"",
    colours: frozenset[Colour] = frozenset(),
    numbers: set[int] | None = None,
    order: "Order | None" = None,
    pair: tuple[UUID, Decimal] | None = None,
    by_id: dict[UUID, list[date]] | None = None,
    plain=None,
    loose: dict[str, Any] | None = None,
    ambiguous: UUID | str = "",
    unknown: "Fraction | None" = None,
    **prices: Decimal,
):
    return {name: describe(value) for name, value in locals().items()}


@job(takes_context=True, queue="after-context")
def after_context(context, id: UUID, order: Order):
    return {"id": id, "order": order, "by_id": {1: {Colour.RED}}, "data": b"\0"}
