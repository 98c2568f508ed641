"""Grouping messages that differ only in parts which vary freely.

Times, addresses and long ids are known by their form. Any other word is judged by the values that
it takes in messages that are otherwise alike: a few values are causes, and many are data.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from http import HTTPStatus

from pyroaring import BitMap64

MASK = "…"
OTHERS = "(other messages)"
FEW_VALUES = 8
# Past this many distinct messages every number is masked, and past twice as many all are OTHERS.
MAX_DISTINCT = 20_000

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_PART = re.compile(
    rf"""(
        (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?\ )?(?:\d\d?\ {_MONTH}|{_MONTH}\ +\d\d?)\b
        | (?<!\w)(?:'[^']*'|"[^"]*")(?!\w) | “[^”]*”
        | -?\w+(?:(?:[-.:@+]+|,(?=\d{{3}}\b))\w+)*
    )""",
    re.VERBOSE,
)
_FREE = re.compile(
    rf"""@\w | \d[.:,]\d | \d{{4}}-\d\d-\d\d | \d{{5}} | \b{_MONTH}\ +\d | \d\ {_MONTH}
    | 0x[0-9a-f]{{6}} | \b(?=[a-f]*\d)[0-9a-f]{{8}} | (?=[A-Za-z]*\d[A-Za-z0-9]*\d)[A-Za-z0-9]{{14}}
    | [0-9a-f]:[0-9a-f]*:[0-9a-f]""",
    re.VERBOSE,
)
_BEFORE_A_CODE = re.compile(r"(?i)\W*(?:\w+_)?(?:code|status|errno|error|http|signal|sqlstate)\W*")
_CODE = re.compile(r"\W?\w{1,6}\W?")
_DIGIT = re.compile(r"\d")
_STATUSES = {str(status.value) for status in HTTPStatus if status.value >= 400}

Parts = tuple[str, ...]
"""What stands between the words, and the words, in turn."""


def group_messages(messages: Iterable[tuple[int, str]]) -> dict[str, BitMap64]:
    """The ids under the text of each group. Each id is in one."""
    jobs: defaultdict[Parts, BitMap64] = defaultdict(BitMap64)
    for id, message in messages:
        if (parts := _parts(message)) not in jobs and len(jobs) >= MAX_DISTINCT:
            parts = tuple(MASK if _DIGIT.search(each) else each for each in parts)
            if parts not in jobs and len(jobs) >= 2 * MAX_DISTINCT:
                parts = (OTHERS,)
        jobs[parts].add(id)
    alike = defaultdict(list)
    for parts in jobs:
        alike[parts[::2]].append(parts)
    sizes, groups = (
        {parts: len(ids) for parts, ids in jobs.items()},
        defaultdict[str, BitMap64](BitMap64),
    )
    for members in (each for some in alike.values() for each in _split(some, sizes)):
        words = (
            first if {*rest} <= {first} else MASK for first, *rest in zip(*members, strict=True)
        )
        ids = groups["".join(words)]
        for parts in members:
            ids |= jobs[parts]
    return groups


def _parts(message: str) -> Parts:
    parts = _PART.split(message)
    for at in range(1, len(parts), 2):
        if not parts[at].isalpha() and _FREE.search(parts[at]) and not _is_code(parts, at):
            parts[at] = MASK
    return tuple(parts)


def _is_code(parts: Parts | list[str], at: int) -> bool:
    return at > 1 and bool(_CODE.fullmatch(parts[at]) and _BEFORE_A_CODE.fullmatch(parts[at - 2]))


def _split(members: list[Parts], sizes: dict[Parts, int]) -> Iterator[list[Parts]]:
    """By the word with the fewest values, among those that tell causes apart."""
    best: tuple[int, int, set[str]] | None = None
    for at in range(1, len(members[0]), 2) if members[1:] else ():
        counts = Counter[str]()
        for parts in members:
            counts[parts[at]] += sizes[parts]
        is_better = 1 < len(counts) < (best[0] if best else len(members) + 1)
        if is_better and (causes := _causes(counts, _is_code(members[0], at))):
            best = len(counts), at, causes
    if not best:
        yield members
        return
    _, at, causes = best
    by_cause = defaultdict(list)
    for parts in members:
        by_cause[parts[at] if parts[at] in causes else None].append(parts)
    for some in by_cause.values():
        yield from _split(some, sizes)


def _causes(counts: Counter[str], is_code: bool) -> set[str]:
    """Those of a word's values that deserve a group each."""
    jobs, words = (
        counts.total(),
        {each for each in counts if not (each == MASK or _DIGIT.search(each))},
    )
    numbers = counts.keys() - words - {MASK}
    are_codes = (is_code or numbers <= _STATUSES) and len(numbers) <= 4 * FEW_VALUES
    # With no repeats, a few numbers are as likely the first of many.
    are_few = MASK not in counts and len(numbers) <= min(
        FEW_VALUES, sum(map(counts.__getitem__, numbers)) / 3
    )
    if len(words) > FEW_VALUES:
        words = {each for each in words if counts[each] >= max(3, jobs / 50)}
    return words | (numbers if are_codes or are_few else set())
