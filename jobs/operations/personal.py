"""Whether a tag looks like personal data. Tags are mostly ids, so an id must rarely qualify."""

import re
import unicodedata
from enum import StrEnum
from urllib.parse import unquote


class Kind(StrEnum):
    EMAIL = "email"
    PHONE = "phone"
    CARD = "card"


# The last part excludes package@1.2.3 and logo@2x.png.
_EMAIL = re.compile(r"[\w+'-]@(?:[\w-]+\.)+(?!(?:png|jpe?g|gif|svg|webp)\b)[^\W\d_]{2,}", re.I)

# A number that touches a letter, or a longer dashed or dotted run, is part of an id or a time.
_START, _END = r"(?<![0-9a-z])(?<![0-9][-.])", r"(?![0-9a-z]|[-.:][0-9])"
_PHONE = re.compile(
    _START
    + r"""(?!\+[0-9]{1,3}\.[0-9]{1,7}(?![0-9.])) (?:            # not +37.7749295
        \+[1-9] (?:[ .()-]{0,2}[0-9]){7,14}                     # +44 (0)20 7946 0958
      | (?:1[ .-])? \([2-9][0-9]{2}\)[ ]? [0-9]{3}[ .-]?[0-9]{4} # (415) 555-0132
      | (?:1[ .-])? [2-9][0-9]{2} ([ .-]) [0-9]{3} \1 [0-9]{4}   # 415-555-0132
      | \(?0[1-9][0-9]{1,3}\)? [ /-] [0-9]{3,4} [ -]? [0-9]{3,4} # 020 7946 0958
      | 0[1-9] (?:[ .][0-9]{2}){4}                              # 06 39 98 12 34
    )"""
    + _END,
    re.I | re.X,
)
# Bare digits are an id, unless the key says otherwise.
_PHONE_KEY = re.compile(
    r"phone|mobile|msisdn|whatsapp|(?<![a-z])(?:tel|cell|fax|sms)(?![a-z])", re.I
)
_ID_KEY = re.compile(r"(?<![A-Za-z])(?:id|ID)$|[a-z]I[dD]$")
_ANY_PHONE = re.compile(r"[ (+]*(?:[0-9][ .()/-]{0,3}){7,15}")

_LONG_NUMBER = re.compile(_START + r"[0-9]{4}(?:[ .-]?[0-9]){9,15}" + _END, re.I)
# The prefixes and lengths of the card networks.
_CARD = re.compile(
    r"4.{12}(?:...){0,2}|(?:5[0-8]|2[2-7]).{14}|3[47].{13}|3[0689].{12}|(?:35|6.).{14,17}"
)


def kinds(key: str | None, value: str) -> set[Kind]:
    text, found = _plain(value), set()
    if "@" in text and _EMAIL.search(text):
        found.add(Kind.EMAIL)
    if _PHONE.search(text) or (key and _ANY_PHONE.fullmatch(text) and _names_a_phone(key)):
        found.add(Kind.PHONE)
    if any(map(_passes_luhn, card_candidates(value))):
        found.add(Kind.CARD)
    return found


def card_candidates(value: str) -> list[str]:
    """The numbers in a value that have a card's prefix and length, whatever their check digit."""
    numbers = (re.sub("[ .-]", "", number) for number in _LONG_NUMBER.findall(_plain(value)))
    return [number for number in numbers if _CARD.fullmatch(number)]


def _names_a_phone(key: str) -> bool:
    return bool(_PHONE_KEY.search(key)) and not _ID_KEY.search(key)


def _plain(value: str) -> str:
    """Without URL escapes, full-width forms, no-break spaces and typographic dashes."""
    text = unquote(value)
    return text if text.isascii() else re.sub("[‐-―]", "-", unicodedata.normalize("NFKC", text))


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number)]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
