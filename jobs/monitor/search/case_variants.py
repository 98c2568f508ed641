"""Finding stored text in any letter case, through indexes that are sorted by code point.

Neither database can do it: SQLite folds only ASCII, and PostgreSQL's answer depends on its locale.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Literal

from django.db.models import QuerySet

from jobs.models import Tag

# Unicode has no cased letter past its first two planes.
_LAST_CASED = 0x1FFFF
_LONGEST_FOLD = 3


def stored_prefixes(
    tags: QuerySet[Tag], column: Literal["key", "value"], text: str
) -> Iterator[str]:
    """The case variants of ``text`` that some row starts with, by code point.

    It walks the tree of variants in order. Each index lookup gives the next stored text,
    which rules out every variant before it, so the cost follows the data and not the tree.
    """
    folded = text.casefold()
    ordered = tags.order_by(column).values_list(column, flat=True)
    following = ""
    stack = [("", 0)]
    while stack:
        prefix, done = stack.pop()
        if following < prefix:
            if (found := ordered.filter(**{f"{column}__gte": prefix}).first()) is None:
                return
            following = found
        if not following.startswith(prefix):
            continue
        if done == len(folded):
            yield prefix
            continue
        steps = [
            (prefix + character, end)
            for end in range(done + 1, min(done + _LONGEST_FOLD, len(folded)) + 1)
            for character in _folding_to(folded[done:end])
        ]
        stack.extend(sorted(steps, reverse=True))


def _folding_to(folded: str) -> list[str]:
    others = _unfolded().get(folded, [])
    return [folded, *others] if len(folded) == 1 else others


@cache
def _unfolded() -> dict[str, list[str]]:
    table = defaultdict(list)
    for character in map(chr, range(_LAST_CASED + 1)):
        if (folded := character.casefold()) != character:
            table[folded].append(character)
    return dict(table)
