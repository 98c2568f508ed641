"""Numbered pages, for tables whose rows are ranked and so have no id to page by."""

from dataclasses import dataclass

from django.http import HttpRequest

from jobs.dashboard.access import bad_filter
from jobs.dashboard.links import Link


def whole_number(request: HttpRequest, name: str, default: int) -> int:
    text = request.GET.get(name, str(default)).replace(",", "")
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise bad_filter([f"{name} must be a whole number from 1 to 999,999,999."])
    return int(text)


@dataclass(frozen=True, slots=True)
class Paging:
    """What ``parts/numbered_paging.html`` shows. ``link`` is the first page."""

    link: Link
    offset: int
    size: int
    total: int

    @property
    def first(self) -> int:
        return self.offset + 1

    @property
    def last(self) -> int:
        return min(self.offset + self.size, self.total)

    @property
    def previous(self) -> Link | None:
        """From past the end, as when the table has shrunk, this is the last page."""
        if not self.offset:
            return None
        number = min(self.offset, self.total + self.size - 1) // self.size
        return self.link.set(page=number if number > 1 else None)

    @property
    def next(self) -> Link | None:
        return self.link.set(page=self.offset // self.size + 2) if self.last < self.total else None


def page_offset(request: HttpRequest, size: int) -> int:
    return (whole_number(request, "page", 1) - 1) * size
