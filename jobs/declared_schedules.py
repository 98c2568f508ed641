"""The schedules in this process's code. ``schedule()`` adds them, and the Monitor lists them."""

from typing import Any, Protocol


class Declared(Protocol):
    @property
    def place(self) -> str:
        """The module and line that declare it."""

    def columns(self) -> dict[str, Any]:
        """Its part of the ``Schedule`` row. Raises ``ValueError`` or ``TypeError`` if it is bad."""


declared: dict[str, Declared] = {}
