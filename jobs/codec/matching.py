"""Finding text in a stored value as people see it: in any letter case, and not as JSON has it."""

import json
from collections.abc import Iterator
from unicodedata import normalize

from jobs.codec.crypto import unseal
from jobs.errors import UndecryptableData

# The members of each stored object that pages show. Other values are shown whole.
_SHOWN = {"error": ("message", "traceback"), "payload": ("args", "kwargs")}


class Needle:
    def __init__(self, text: str) -> None:
        self._text = _folded(text)
        # It may have been copied from JSON as a page lays it out.
        self._may_be_json = '"' in text

    def is_in(self, stored: str, part: str) -> bool:
        """Raises ``UndecryptableData``."""
        text = unseal(stored)
        if not (self._may_be_json or "\\" in text or self._text in _folded(text)):
            return False
        try:
            value = json.loads(text)
        except ValueError:
            raise UndecryptableData("The stored value is not valid JSON.") from None
        if part in _SHOWN:
            value = [value.get(name) for name in _SHOWN[part]] if isinstance(value, dict) else []
        elif value is None:
            return False
        if self._may_be_json and self._text in _folded(json.dumps(value, ensure_ascii=False)):
            return True
        return any(self._text in _folded(each) for each in _texts(value))


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else normalize("NFC", text.casefold())


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    else:
        yield value if isinstance(value, str) else json.dumps(value)
