"""How a field of a job, and each of its filters, is described."""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, StrEnum, auto
from typing import Literal

MAX_JOB_ID = 2**63 - 1


class Kind(Enum):
    TEXT = auto()
    CHOICE = auto()
    TIME = auto()
    DURATION = auto()
    """Whole milliseconds."""
    SECONDS = auto()
    INTEGER = auto()
    FLAG = auto()
    SEALED = auto()
    """Users' data, encrypted if keys are set. It is never filtered, faceted or indexed."""


@dataclass(frozen=True, slots=True, eq=False)
class Field:
    name: str
    """The column's name, if the field is a column."""
    kind: Kind
    _: KW_ONLY
    max_length: int = 0
    """For text."""
    bounds: tuple[int, int] = (0, MAX_JOB_ID)
    """For a number. Both are inclusive."""
    choices: type[StrEnum] | None = None
    """For a choice."""
    is_column: bool = True
    computed_from: tuple[str, ...] = ()
    """For a field that is no column: the columns of the job row that its value depends on."""
    changes_with_state: bool = False
    """A change of the job's state may write this column."""
    of_failure: bool = False
    """Failed attempts have this column. Once ``failed_at`` is filtered, so are theirs."""

    filtered: bool = False
    """``JobQuery`` has an attribute for each of the field's ``filters``."""
    faceted: bool = False
    """The Monitor counts jobs per value, and the sidebar has a group for it."""
    indexed: bool = False
    """The facet index has bitmaps for it. Otherwise SQL answers its filters and facet."""
    hide_single_value: bool = False
    """The sidebar leaves the group out unless it has several values or is being filtered on."""

    title: str = ""
    """What pages call the field, if that is not its name."""
    description: str = ""
    """For the command line's help and the API schema."""

    @property
    def help_text(self) -> str:
        """The description, followed by the choices if there are any."""
        choices = f"One of {', '.join(self.choices)}." if self.choices else ""
        return f"{self.description} {choices}".strip()

    @property
    def stem(self) -> str:
        """The name without a time's suffix: ``enqueued`` for ``enqueued_at``."""
        return self.name.removesuffix("_at")

    @property
    def filters(self) -> tuple["Filter", ...]:
        """A time has a half-open period, a duration two inclusive bounds, the rest one value."""
        if not self.filtered:
            return ()
        if self.kind is Kind.TIME:
            return (
                Filter(f"{self.stem}_since", self, "gte"),
                Filter(f"{self.stem}_until", self, "lt"),
            )
        if self.kind is Kind.DURATION:
            return Filter(f"min_{self.name}", self, "gte"), Filter(f"max_{self.name}", self, "lte")
        return (Filter(self.name, self, "exact"),)


@dataclass(frozen=True, slots=True, eq=False)
class Filter:
    """One comparison of a field with a given value."""

    name: str
    """The attribute of ``JobQuery``, the URL parameter and the command line option."""
    field: Field
    lookup: Literal["exact", "gte", "lt", "lte"]
    """The comparison, as Django's ORM names it."""
